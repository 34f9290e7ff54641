"""Opens a watch of one board or of all, for a gateway and for local commands alike."""

from evenhand.v1 import board_service_pb2 as pb
from evenhand_server.boards.database import Database
from evenhand_server.boards.feed import FeedWatch
from evenhand_server.boards.history import Watch

WatchRequest = pb.WatchBoardRequest | pb.WatchBoardsRequest
WatchResponse = pb.WatchBoardResponse | pb.WatchBoardsResponse


def open_watch(database: Database, request: WatchRequest) -> Watch | FeedWatch:
    if isinstance(request, pb.WatchBoardsRequest):
        return FeedWatch(database, request)
    return Watch(database, request)


def watched_board(request: WatchRequest) -> str | None:
    """The board's name, or None for a watch of all."""
    return request.board if isinstance(request, pb.WatchBoardRequest) else None
