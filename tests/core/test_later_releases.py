"""What a later release could send is refused, and never answered in part."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import evenhand as eh
from evenhand._api.results import view
from evenhand._core.wire.versions import PROTOCOL, check_understood
from evenhand.v1 import board_service_pb2, results_pb2, tasks_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.service_pb2_grpc import (
    EvenhandServiceServicer,
    EvenhandServiceStub,
    add_EvenhandServiceServicer_to_server,
)
from tests.support.jobs import quick

# Field 99 holding the number 1, which no release has.
FROM_THE_FUTURE = b"\x98\x06\x01"
PLACES = ["protocol", "kind", "option", "column", "map", "list in a pin"]


def request_from_the_future(where):
    request = pb.SubmitJobRequest(
        header={"task": {"fit": {}}, "catalog": {"vote_count": 1, "num_models": 2}},
        votes={"model_a": [0], "model_b": [1], "outcome": [1]},
    )
    if where == "protocol":
        request.header.task.versioned.protocol = PROTOCOL + 1
    elif where == "map":
        request.votes.features["own"].MergeFromString(FROM_THE_FUTURE)
    elif where == "list in a pin":
        (pin := results_pb2.FitSummary()).leaderboard.add().MergeFromString(FROM_THE_FUTURE)
        request.header.task.fit.pin.Pack(pin)
    elif where == "kind":
        request.header.task.CopyFrom(tasks_pb2.Task.FromString(FROM_THE_FUTURE))
    else:
        parts = {"option": request.header.task.fit, "column": request.votes}
        parts[where].MergeFromString(FROM_THE_FUTURE)
    return request


@pytest.mark.parametrize("where", PLACES)
def test_todays_gateway_refuses_what_a_later_client_adds(service, where):
    with grpc.insecure_channel(service.address) as channel, pytest.raises(grpc.RpcError) as error:
        EvenhandServiceStub(channel).SubmitJob(iter([request_from_the_future(where)]))
    assert error.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "upgrade the service" in error.value.details()


@pytest.mark.slow
def test_todays_worker_refuses_what_a_later_gateway_adds(cluster):
    with cluster.gateway().client() as client:
        jobs, redis = [], cluster.connect()
        for where in PLACES:
            jobs.append(client.submit(eh.Fit(eh.Comparisons([0], [1], [1]))))
            later = request_from_the_future(where)
            header = JobHeader(task=later.header.task, catalog=later.header.catalog)
            redis.hset(f"evenhand:v1:job:{jobs[-1].id}", "header", header.SerializeToString())
            redis.lset(f"evenhand:v1:input:{jobs[-1].id}", 0, later.votes.SerializeToString())
        cluster.worker()
        for job in jobs:
            with pytest.raises(eh.JobFailedError, match="worker lacks; upgrade the service"):
                job.result(60)


def test_a_result_of_an_unknown_kind_is_an_error():
    with pytest.raises(eh.ServiceError, match="upgrade the client"):
        view(results_pb2.Summary.FromString(FROM_THE_FUTURE), {})


def test_a_write_to_a_board_under_a_later_protocol_is_refused():
    request = board_service_pb2.GateBoardRequest(entry={"protocol": PROTOCOL + 1})
    with pytest.raises(eh.ServiceError, match="upgrade the service"):
        check_understood(request, "gateway")


def test_a_gateway_that_finds_no_task_in_a_versioned_one_needs_an_upgrade():
    class Older(EvenhandServiceServicer):
        def SubmitJob(self, requests, context):  # noqa: N802
            assert next(requests).header.task.versioned.protocol == PROTOCOL
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "task is missing; set one of fit")

    server = grpc.server(ThreadPoolExecutor(1))
    add_EvenhandServiceServicer_to_server(Older(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with eh.Client(f"127.0.0.1:{port}") as client, pytest.raises(eh.ServiceError) as refusal:
        client.submit(quick())
    server.stop(None)
    assert refusal.value.reason == "UPGRADE_NEEDED"
