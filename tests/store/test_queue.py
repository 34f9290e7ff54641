"""Which job goes next, what there is room for, and the Redis servers that will do."""

import asyncio
import re
from contextlib import suppress

import numpy as np
import pytest

import evenhand as eh
from evenhand.v1.jobs_pb2 import Failure, Worker
from evenhand_server.store.attempts import Attempt
from evenhand_server.store.connection import connect
from tests.support import ROOT
from tests.support.cluster import Cluster, evenhand, eventually, free_port
from tests.support.jobs import quick, slow, votes, wait_until_running
from tests.support.tools import tool

pytestmark = pytest.mark.slow
WORKER = Worker(name="by hand", pool="cpu", device="cpu")


@pytest.fixture(params=["redis", "valkey", "managed"])
def cluster(request):
    """A managed Redis stands for those that forbid INFO and CLIENT."""
    program = tool("valkey-server") if request.param == "valkey" else None
    with Cluster(program=program) as running:
        if request.param == "managed":
            running.connect().execute_command("ACL SETUSER default -info -client")
        yield running


def test_small_jobs_go_first_and_large_ones_are_not_starved(cluster):
    with cluster.gateway().client() as client:
        events = client.watch(states=["running"])
        large = [client.submit(eh.Fit(votes(50_000))).id for _ in range(2)]
        small = [client.submit(quick()).id for _ in range(12)]
        cluster.worker()
        order = [next(events).job_id for _ in range(14)]
        assert order == [*small[:8], large[0], *small[8:], large[1]]


def test_a_request_whose_result_has_expired_runs_again(cluster):
    cluster.worker()
    with cluster.gateway(result_seconds=2).client() as client:
        for name, task in {"one batch": quick(), "many": eh.Fit(votes(200_000))}.items():
            (first := client.submit(task, request_id=name)).result(60)
            eventually(lambda: not cluster.connect().keys("*:result:*"))
            with pytest.raises(eh.InputError, match="other content"):
                client.submit(quick(1), request_id=name)
            again = client.submit(task, request_id=name)
            assert again.id != first.id
            assert again.result(60).converged


def test_a_job_is_accepted_only_with_room_for_its_result():
    rows = np.arange(130_000)
    sides = {"model_a": rows % 3, "model_b": 3 + rows % 2, "outcome": rows % 2}
    task = eh.Arbitrate(eh.Comparisons(**sides, prompt_id=rows, judge=["j"] * len(rows)))
    with Cluster("--maxmemory", "40mb") as cluster, cluster.gateway().client() as client:
        accepted = [client.submit(task), client.submit(task)]
        with pytest.raises(eh.ServiceError, match="Redis is full"):
            client.submit(task)
        cluster.worker()
        assert [job.result(60).summary.pairs for job in accepted] == [130_000] * 2
        assert cluster.connect().info()["used_memory"] < 40 << 20


def test_a_redis_user_needs_only_the_commands_in_the_manual(cluster):
    manual = (ROOT / "docs/reference/service.md").read_text()
    rights = re.search(r"ACL SETUSER evenhand on >PASSWORD (.*?)```", manual, re.DOTALL)[1]
    cluster.connect().execute_command("ACL", "SETUSER", "plain", "on", ">word", *rights.split())
    cluster.url = f"redis://plain:word@127.0.0.1:{cluster.port}/0"
    with cluster.gateway().client() as client:
        client.submit(quick()).cancel()
        jobs = [client.submit(task) for task in (slow(8000), *[quick()] * 9)]
        doomed = cluster.worker(lease=1)
        wait_until_running(jobs[0])
        doomed.stop()
        cluster.worker(lease=1)
        assert [job.result(60).votes for job in jobs] == [100_000] + [200] * 9
        assert client.run(eh.Fit(votes(400_000)), timeout=60).converged
        assert len(list(client.jobs())) == 12
        assert client.workers()
        assert next(client.watch(after=eh.BEGINNING)).state == eh.JobState.QUEUED
    refused = {
        entry["object"] for entry in cluster.connect().acl_log() if entry["username"] == "plain"
    }
    assert {command.split("|")[0] for command in refused} <= {"client"}


def test_a_cluster_is_refused_and_an_evicting_policy_is_named():
    with Cluster("--cluster-enabled", "yes", "--cluster-port", free_port()) as cluster:
        done = evenhand("serve", "--workers", 0, "--redis", cluster.url, "--listen", "127.0.0.1:0")
        assert "Redis is a cluster" in done.stderr
    with Cluster("--maxmemory", "40mb", "--maxmemory-policy", "allkeys-lru") as cluster:
        assert "allkeys-lru; set it to noeviction" in cluster.gateway().log


def test_many_judges_and_families_hold_nothing_up(client):
    judges = [f"vendor{n % 500}-judge{n}" for n in range(50_000)]
    rows = np.arange(len(judges))
    many = eh.Comparisons(rows % 2, 1 - rows % 2, rows % 2, prompt_id=rows, judge=judges)
    families = {f"vendor{n}-*": f"family {n}" for n in range(500)}
    job = client.submit(eh.Arbitrate(many, families=families))
    eventually(lambda: job.status().state != eh.JobState.QUEUED)
    job.cancel()
    assert client.run(quick(), time_limit=1, timeout=60).converged


def test_a_job_ends_under_the_longest_retention_allowed(cluster):
    with cluster.gateway(job_record_seconds=9e14).client() as client:
        events = client.watch(states=["cancelled"])
        assert client.submit(quick()).cancel().id == next(events).job_id


def delivered(cluster, connection, job, claim):
    """An attempt that holds the job's lock, as if BullMQ had just delivered it."""
    cluster.connect().set(connection.queue.key_patterns[1] % ("cpu", job.id), claim)
    return Attempt(connection, job.id, claim, WORKER)


def test_only_the_latest_attempt_can_start_or_fail_a_job(cluster):
    async def fail_in_turn(job):
        async with connect(cluster.url, "evenhand") as connection:
            await (late := delivered(cluster, connection, job, "late")).start()
            latest = delivered(cluster, connection, job, "latest")
            assert ((await latest.start()).job.attempts, await late.start()) == (2, None)
            return [await each.fail(Failure(reason="INTERNAL")) for each in (late, latest)]

    with cluster.gateway().client() as client:
        assert asyncio.run(fail_in_turn(client.submit(quick()))) == [False, True]


def test_a_job_that_is_in_no_queue_is_put_back_and_a_cancelled_one_leaves_it(cluster):
    redis = cluster.connect()
    with cluster.gateway().client() as client:
        lost, cancelled = client.submit(quick()), client.submit(quick())
        cancelled.cancel()
        assert redis.zrange("evenhand:v1:bull:cpu:prioritized", 0, -1) == [lost.id.encode()]
        redis.delete(*redis.keys("*:bull:*"))
        cluster.worker()
        assert lost.result(60).converged


def test_a_full_redis_refuses_jobs_but_runs_those_that_wait(cluster):
    with cluster.gateway().client() as client:
        job = client.submit(quick(), request_id="first")
        cluster.connect().config_set("maxmemory", 1)
        with pytest.raises(eh.ServiceError, match="Redis is full"):
            client.submit(quick())
        assert client.submit(quick(), request_id="first").id == job.id
        cluster.worker()
        assert job.result(60).converged


@pytest.mark.parametrize("fault", ["full", "wiped", "write lost"])
def test_a_result_is_stored_whole_or_not_at_all(cluster, fault, monkeypatch):
    redis, chunks = cluster.connect(), [bytes([n]) * 1000 for n in range(5)]

    async def store():
        async with connect(cluster.url, "evenhand") as connection:
            attempt, command, faults = (
                delivered(cluster, connection, job, "w"),
                connection.command,
                [fault],
            )

            async def faulty(name, key, index, chunk):
                now = faults.pop() if faults and index == 2 else None
                if now == "full":
                    redis.config_set("maxmemory", 1)
                elif now == "wiped":
                    redis.delete(connection.prefix + key)
                return None if now == "write lost" else await command(name, key, index, chunk)

            assert await attempt.start()
            monkeypatch.setattr(connection, "command", faulty)
            for tries in range(1, 5):
                with suppress(eh.UnavailableError):
                    return await attempt.succeed(b"", chunks), tries
        return None

    with cluster.gateway().client() as client:
        job = client.submit(quick())
        assert asyncio.run(store()) == (True, {"full": 1, "write lost": 2, "wiped": 3}[fault])
    assert redis.lrange(f"evenhand:v1:result:{job.id}", 1, -1) == chunks
