"""Refits that nobody needs or that find no room, and a database that stops answering."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import evenhand as eh
from evenhand_server.boards.database import Database
from evenhand_server.boards.fits import FitRequest, FitStore
from evenhand_server.boards.locking import find_board
from evenhand_server.limits import Limits
from tests.support.boards import assert_same, batch, fit_of
from tests.support.cluster import eventually, free_port
from tests.support.command import command
from tests.support.jobs import quick
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow


def refits(client, state):
    """The revisions of the jobs in this state."""
    return sorted(int(job.labels["revision"]) for job in client.jobs(states=state))


def board_row(database):
    with Database(database).reading() as sql:
        return find_board(sql, "chat")


def is_serving(gateway, service="evenhand.v1.BoardService"):
    with grpc.insecure_channel(gateway.address) as channel:
        answer = HealthStub(channel).Check(HealthCheckRequest(service=service), timeout=30)
    return answer.status == HealthCheckResponse.SERVING


def test_a_refit_whose_settings_were_undone_is_cancelled_and_its_callers_get_the_next(
    cluster, postgres
):
    database = postgres.new_database()
    first, second = (cluster.gateway("--database", database) for _ in range(2))
    with ThreadPoolExecutor() as threads, first.client() as client, second.client() as other:
        board = client.board("chat")
        board.set(ridge=5)
        board.add(batch(0))
        waiting = [threads.submit(c.board("chat").result, timeout=60) for c in (client, other)]
        as_it_was = threads.submit(board.result, revision=2, timeout=60)
        eventually(lambda: refits(client, "queued") == [2, 2])
        board.set(ridge=None)
        eventually(lambda: refits(client, "queued") == [2, 3])
        assert refits(client, "cancelled") == [2]
        cluster.worker()
        for each in waiting:
            assert_same(each.result(), fit_of(batch(0)))
        assert_same(as_it_was.result(), fit_of(batch(0), ridge=5))
        assert board.history(kinds="failure") == []


def test_a_refit_that_a_stopped_gateway_left_is_cancelled_and_so_is_a_deleted_boards(
    cluster, tmp_path
):
    gateway = cluster.gateway("--data-dir", tmp_path)
    board = eh.open_board("chat", tmp_path / "boards.sqlite")
    board.add(batch(0))
    with gateway.client() as client:
        eventually(lambda: refits(client, "queued") == [1])
        gateway.stop()
        board.add(batch(1))
        board.set(ridge=5)
        gateway.start().ready()
        eventually(lambda: refits(client, "queued") == [3])
        board.delete()
        eventually(lambda: refits(client, "cancelled") == [1, 3])


def test_only_other_settings_or_a_deletion_make_a_refit_obsolete(database):
    board, fits = eh.open_board("chat", database), FitStore(Database(database), Limits())
    board.set(baseline="old")
    board.add(batch(0))
    plan, exact = (
        fits.look_up(FitRequest("chat", board_row(database).id, 2, exact))
        for exact in (False, True)
    )
    board.add(batch(1))
    board.set(baseline="old", at_least=0.6)
    assert not fits.is_obsolete(plan)
    assert fits.obsolete_keys(fits.look_up(plan.request)) == []
    board.set(ridge=5)
    assert (fits.is_obsolete(plan), fits.is_obsolete(exact)) == (True, False)
    board.delete()
    board.add(batch(0))
    assert fits.is_obsolete(exact)


@pytest.mark.parametrize("reason", ["STORE_FULL", "QUEUE_FULL"])
def test_a_refit_that_finds_no_room_is_a_failure_that_is_tried_again(cluster, tmp_path, reason):
    database, redis = tmp_path / "boards.sqlite", cluster.connect()
    with cluster.gateway("--database", database, max_queued_bytes=60_000).client() as client:
        if reason == "STORE_FULL":
            redis.config_set("maxmemory", 1)
        else:
            with pytest.raises(eh.ServiceError, match="queue is full"):
                [client.submit(eh.Fit(batch(0))) for _ in range(100)]
        board = client.board("chat")
        board.add(batch(0, prompts=150))
        (failure,) = eventually(lambda: board.history(kinds="failure"))
        assert failure.failure.reason == reason
        row = eventually(lambda: (row := board_row(database)).failures > 1 and row)
        assert row.retry_at >= failure.time.ToMicroseconds() / 1e6 + 2
        redis.config_set("maxmemory", 0)
        cluster.worker()
        eventually(lambda: board.history(kinds="result"))
        assert board.history(kinds="failure") == [failure]


def test_a_gateway_without_a_database_does_not_claim_to_serve_boards(cluster):
    gateway = cluster.gateway()
    assert (is_serving(gateway), is_serving(gateway, "")) == (False, True)


def test_a_frozen_database_shows_in_health_and_holds_up_neither_callers_nor_the_exit(cluster):
    with Postgres("-c", "fsync=off") as postgres:
        flags = "--database", postgres.new_database(), "--http", f"127.0.0.1:{free_port()}"
        gateway = cluster.gateway(*flags, fresh=True)
        with gateway.client() as client, ThreadPoolExecutor(20) as threads:
            board = client.board("chat")
            board.add(batch(0))
            assert is_serving(gateway)
            calls = [board.status, board.result, board.history, board.export, client.boards]
            calls += [board.pin, board.unpin, partial(board.retract, 9), client.board("b").delete]
            calls += [partial(board.add, batch(1)), partial(board.set, ridge=1)]
            calls += [partial(board.gate, "new", baseline="old")]
            with postgres.frozen():
                for call in [threads.submit(call, timeout=0.2) for call in calls]:
                    assert isinstance(call.exception(60), eh.JobTimeoutError)
                for words in (["list"], ["history", "chat"], ["delete", "b", "--yes"]):
                    ended = command("board", *words, "--server", gateway.address, "--timeout", 0)
                    assert "had not answered" in ended.stderr
                eventually(lambda: not is_serving(gateway))
                assert is_serving(gateway, "")
                assert client.submit(quick()).status().state == eh.JobState.QUEUED
            eventually(lambda: is_serving(gateway))
            assert board.status(timeout=60).name == "chat"
            with postgres.frozen():
                with pytest.raises(eh.JobTimeoutError):
                    board.status(timeout=0.2)
                assert gateway.stop(signal.SIGTERM) == 0
        assert "Traceback" not in gateway.log
