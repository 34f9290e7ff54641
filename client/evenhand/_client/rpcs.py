"""Finds an RPC by the type of its response, which no two RPCs share."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from google.protobuf.message import Message

from evenhand.v1 import board_service_pb2, service_pb2

Response = TypeVar("Response", bound=Message)
# The responses of a watch. Each has a `cursor`, and most have an `event`.
Watched = TypeVar(
    "Watched",
    service_pb2.WatchJobsResponse,
    board_service_pb2.WatchBoardResponse,
    board_service_pb2.WatchBoardsResponse,
)
WatchRequest = (
    service_pb2.WatchJobsRequest
    | board_service_pb2.WatchBoardRequest
    | board_service_pb2.WatchBoardsRequest
)

_PATHS = {
    method.output_type: f"/{service.full_name}/{method.name}"
    for protos in (service_pb2, board_service_pb2)
    for service in protos.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Rpc(NamedTuple, Generic[Response]):
    """What a gRPC channel needs in order to make a call."""

    path: str
    serialize: Callable[[Message], bytes]
    parse: Callable[[bytes], Response]


def rpc_for(response: type[Response]) -> Rpc[Response]:
    return Rpc(
        _PATHS[response.DESCRIPTOR], lambda sent: sent.SerializeToString(), response.FromString
    )
