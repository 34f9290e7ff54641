"""Boards behind gateways: refits as jobs, faults, access and metrics."""

import asyncio
import secrets
import signal

import grpc
import pytest

import evenhand as eh
from benchmarks.board_chaos import FAULTS, chaos
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1.board_service_pb2_grpc import BoardServiceStub
from evenhand.v1.boards_pb2 import BatchHeader
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests.support.boards import assert_same, batch, fit_of, undated
from tests.support.cluster import eventually, free_port, scrape
from tests.support.jobs import quick

pytestmark = pytest.mark.slow


def test_a_refit_that_is_owed_outlives_redis_and_the_gateway(cluster, database):
    port = free_port()
    gateway = cluster.gateway("--database", database, "--metrics", f"127.0.0.1:{port}", fresh=True)
    with gateway.client() as client:
        board = client.board("chat")
        events = board.watch(kinds="result")
        for number in range(30):
            board.add(batch(number))
        with pytest.raises(eh.JobTimeoutError):
            board.result(timeout=0.5)
        jobs = list(client.jobs(labels={"board": "chat"}))
        assert len(jobs) == 1, "a burst makes one refit at a time"
        eventually(lambda: 'evenhand_board_votes{board="chat"} 6000' in scrape(port))
        assert 'evenhand_board_stale_seconds{board="chat"} 0.0\n' not in scrape(port)

        client.job(jobs[0].id).cancel()
        eventually(lambda: list(client.jobs(states="queued")))
        cluster.connect().flushall()
        eventually(lambda: list(client.jobs(states="queued")))
        assert gateway.stop(signal.SIGTERM) == 0
        cluster.connect().flushall()
        cluster.worker()
        gateway.start().ready()
        assert next(events).votes == 6000
        assert_same(board.result(), fit_of(*map(batch, range(30))))
        eventually(lambda: 'evenhand_board_stale_seconds{board="chat"} 0.0\n' in scrape(port))
        board.delete()
        eventually(lambda: "chat" not in scrape(port))


def test_without_a_database_a_gateway_runs_jobs_and_says_why_it_has_no_boards(cluster):
    with cluster.gateway().client() as client:
        assert client.submit(quick()).status().state == eh.JobState.QUEUED
        with pytest.raises(eh.ServiceError, match="--database"):
            client.board("chat").add(batch(0))


def test_a_read_only_token_reads_and_the_history_names_who_wrote(cluster, tmp_path):
    (tokens := tmp_path / "tokens").write_text(f"{'w' * 16},name=ci\n{'r' * 16},read-only\n")
    gateway = cluster.gateway("--data-dir", tmp_path, "--token-file", tokens)
    with gateway.client(token="w" * 16) as writer, gateway.client(token="r" * 16) as reader:
        writer.board("chat").add(batch(0))
        board = reader.board("chat")
        for write in (
            lambda: board.add(batch(1)),
            lambda: board.retract(1),
            lambda: board.gate("new", baseline="old"),
            lambda: board.set(baseline="old"),
            *(board.pin, board.unpin, board.delete),
        ):
            with pytest.raises(eh.ServiceError, match="read-only"):
                write()
        assert [event.submitter for event in board.history()] == ["ci"]
        assert (reader.boards()[0].votes, board.status().votes, undated(board.export())) == (
            200,
            200,
            batch(0),
        )
        # The same file, fitted here, as this service has no worker.
        eh.open_board("chat", tmp_path / "boards.sqlite").result()
        assert next(board.watch(after=eh.BEGINNING)).votes == board.result().votes == 200
        assert next(reader.watch_boards(after=eh.BEGINNING)).board == "chat"


def test_an_upload_that_is_cut_short_or_bad_adds_nothing(service, client):
    header = BatchHeader(entry={"board": "raw"}, catalog={"vote_count": 2, "models": ["a", "b"]})
    good, bad = ({"model_a": [0], "model_b": [1], "outcome": [y]} for y in (1, 7))
    with grpc.insecure_channel(service.address) as channel:
        stub, first = BoardServiceStub(channel), pb.AddBatchRequest(header=header, votes=good)
        for rest in ([], [pb.AddBatchRequest(votes=bad)]):
            with pytest.raises(grpc.RpcError) as refusal:
                stub.AddBatch(iter([first, *rest]))
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "raw" not in [board.name for board in client.boards()]
        assert stub.AddBatch(iter([first, pb.AddBatchRequest(votes=good)])).event.votes == 2

        gate = pb.GateBoardRequest(
            entry={"board": "raw", "request_id": "1"}, candidate="a", baseline="b"
        )
        assert stub.GateBoard(gate) == stub.GateBoard(gate)
        gate.at_least = 0.9
        with pytest.raises(grpc.RpcError) as refusal:
            stub.GateBoard(gate)
        assert refusal.value.code() == grpc.StatusCode.ALREADY_EXISTS


@pytest.mark.parametrize(
    ("catalog", "votes"),
    [
        ({}, {"prompt_names": ["p"]}),
        ({}, {"prompt_names": ["p", "q"]}),
        ({}, {"prompt_names": ["p", "q", "r"]}),
        ({}, {"prompt_names": ["p"], "prompt_id": [0, 1]}),
        ({}, {"prompt_names": ["p", "p"], "prompt_id": [0, 1]}),
        ({"judges": ["j"], "categories": ["c"], "voters": ["v"], "criteria": ["k"]}, {}),
    ],
)
def test_a_board_treats_names_that_match_no_votes_as_a_job_does(service, client, catalog, votes):
    def status_of(call, request):
        try:
            call(iter([request]))
        except grpc.RpcError as refusal:
            return refusal.code()
        return grpc.StatusCode.OK

    name = secrets.token_hex(4)
    catalog = {"vote_count": 2, "models": ["a", "b"], **catalog}
    votes = {"model_a": [0, 0], "model_b": [1, 1], "outcome": [1, 0], **votes}
    job = SubmitJobRequest(header={"catalog": catalog, "task": {"fit": {}}}, votes=votes)
    added = pb.AddBatchRequest(header={"catalog": catalog, "entry": {"board": name}}, votes=votes)
    with grpc.insecure_channel(service.address) as channel:
        status = status_of(EvenhandServiceStub(channel).SubmitJob, job)
        assert status in (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT)
        assert status_of(BoardServiceStub(channel).AddBatch, added) == status
    if status == grpc.StatusCode.OK:
        board = client.board(name)
        assert board.result(timeout=60).votes == len(board.export()) == 2


def test_the_async_client_has_the_same_board(service):
    def public(kind):
        return [name for name in dir(kind) if not name.startswith("_")]

    async def live():
        async with eh.AsyncClient(service.address) as client:
            board = client.board("async")
            events = board.watch(kinds=["batch", "decision"])
            await board.add(batch(0))
            await board.set(baseline="old")
            await board.add(batch(1), request_id="oops")
            await board.retract("oops")
            await board.pin()
            await board.unpin()
            decision = await board.gate("new")
            assert [(await anext(events)).kind for _ in range(2)] == ["batch", "batch"]
            assert (await anext(events)).decision.reason == decision.reason
            assert_same(await board.result(), fit_of(batch(0), baseline="old"))
            assert (undated(await board.export()), (await board.status()).revision) == (batch(0), 6)
            assert len(await board.history(kinds="pin")) == 1
            await board.delete()
            assert "async" not in [each.name for each in await client.boards()]

    assert public(eh.AsyncBoard) == public(eh.Board)
    asyncio.run(live())


def test_a_little_chaos_loses_and_doubles_nothing():
    report = chaos(batches=40, faults=len(FAULTS))
    assert (report.on_board, report.votes_match, report.fit_matches) == (40, True, True)
    assert (report.missed_by_watcher, report.stale_answers, report.events["decision"]) == (0, 0, 4)
