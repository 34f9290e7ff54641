"""Gateways and Redis that are killed, slow or full."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import evenhand as eh
from benchmarks.chaos import FAULTS, chaos
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub
from tests.support.cluster import Cluster, eventually, free_port, scrape
from tests.support.jobs import assert_same_fit, quick, slow, votes, wait_until_running

pytestmark = pytest.mark.slow


def is_serving(gateway):
    with grpc.insecure_channel(gateway.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING


def is_progress(event):
    return event.state == eh.JobState.RUNNING and event.job.message.HasField("progress")


def test_everyone_rides_out_a_redis_restart(cluster):
    worker, port = cluster.worker(), free_port()
    gateway = cluster.gateway("--metrics", f"127.0.0.1:{port}")
    with gateway.client() as client, ThreadPoolExecutor() as threads:
        events, running = client.watch(states=["succeeded"]), client.submit(slow(4000))
        wait_until_running(running)
        cluster.redis.stop()
        eventually(lambda: not is_serving(gateway))
        during = threads.submit(client.run, quick())
        eventually(lambda: '{code="UNAVAILABLE",method="SubmitJob"}' in scrape(port))
        eventually(lambda: "Redis is not available" in worker.log)  # It has a result to store.
        cluster.redis.start()
        assert_same_fit(during.result(60), eh.run_local(quick()))
        assert running.result(60).summary.iterations == 4000
        assert running.status().message.attempts == 1
        assert len({next(events).job_id, next(events).job_id}) == len(list(client.jobs())) == 2
        eventually(lambda: is_serving(gateway))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_clients_ride_out_a_gateway_restart(cluster, number):
    gateway = cluster.gateway(fresh=True)
    with gateway.client() as client, ThreadPoolExecutor() as threads:
        events, job = client.watch(), client.submit(quick(), request_id="once")
        waiting, seen = threads.submit(job.result, 90), [next(events).state]
        assert gateway.stop(number) == (0 if number == signal.SIGTERM else -number)
        again = threads.submit(client.submit, quick(), request_id="once")
        cluster.worker()
        gateway.start()
        assert waiting.result().converged
        assert again.result().id == job.id
        # On a busy machine even a quick job reports progress, which changes no state.
        changes = (event.state for event in events if not is_progress(event))
        seen += [next(changes), next(changes)]
        assert seen == [eh.JobState.QUEUED, eh.JobState.RUNNING, eh.JobState.SUCCEEDED]
    assert "Traceback" not in gateway.log


def test_a_slow_watcher_holds_up_nobody_and_misses_nothing(cluster):
    with cluster.gateway().client() as client:
        idle, labels = client.watch(), {str(n): "x" * 250 for n in range(16)}
        jobs = [client.submit(quick(), labels=labels) for _ in range(700)]
        for job in jobs:
            job.cancel()
        assert [next(idle).job_id for _ in range(1400)] == 2 * [job.id for job in jobs]


def test_everything_expires_and_says_so(cluster):
    worker, redis = cluster.worker(), cluster.connect()
    gateway = cluster.gateway(result_seconds=1, job_record_seconds=4, queue_seconds=2)
    with gateway.client() as client:
        worker.ready()
        events, job = client.watch(), client.submit(quick())
        cursor = next(events).cursor
        job.result()
        eventually(lambda: not redis.keys("*:result:*") and not redis.xlen("evenhand:v1:events"))
        for expired, reason in (
            (job.result, "RESULT_EXPIRED"),
            (lambda: client.watch(after=cursor), "CURSOR_EXPIRED"),
        ):
            with pytest.raises(eh.NotFoundError) as error:
                expired()
            assert error.value.reason == reason
        worker.stop(signal.SIGTERM)
        with pytest.raises(eh.JobFailedError, match="no worker took"):
            client.run(quick(), timeout=30)
        # The last four are BullMQ's counters and settings.
        lasting = {"held", "last-event", "events", "id", "meta", "marker", "pc"}
        eventually(lambda: {key.decode().split(":")[-1] for key in redis.keys("*")} <= lasting)


def test_a_dead_gateways_upload_is_swept_away(cluster):
    doomed, redis, hold = cluster.gateway(upload_seconds=2), cluster.connect(), threading.Event()

    def stalling():
        vote = {"model_a": [0], "model_b": [0], "outcome": [1]}
        yield SubmitJobRequest(
            header={"task": {"fit": {}}, "catalog": {"vote_count": 3, "num_models": 1}}, votes=vote
        )
        yield SubmitJobRequest(votes=vote)
        hold.wait(30)

    with grpc.insecure_channel(doomed.address) as channel:
        call = EvenhandServiceStub(channel).SubmitJob.future(stalling())
        eventually(lambda: redis.keys("*input*"))
        doomed.stop()
        hold.set()
        assert call.exception()
    cluster.gateway()
    eventually(lambda: not redis.keys("*input*"))


def test_a_full_queue_refuses_new_jobs_but_not_a_repeated_request(cluster):
    task = eh.Fit(votes(100_000))
    with cluster.gateway(max_queued_bytes=3_000_000).client() as client:
        job = client.submit(task, request_id="first")
        client.submit(task)  # Each is 1.1 MB as it is stored.
        with pytest.raises(eh.ServiceError) as refusal:
            client.submit(task)
        assert refusal.value.reason == "QUEUE_FULL"
        assert client.submit(task, request_id="first").id == job.id
        job.cancel()
        assert client.submit(task).id != job.id


def test_a_full_redis_refuses_new_jobs_and_finishes_those_it_has():
    with Cluster("--maxmemory", "40mb") as cluster, cluster.gateway().client() as client:
        job = client.submit(eh.Fit(votes(1_000_000)))
        with pytest.raises(eh.ServiceError, match="Redis is full"):
            client.submit(eh.Fit(votes(1_000_000)))
        cluster.worker()
        assert job.result(60).votes == 1_000_000


def test_a_short_run_of_chaos():
    report = chaos(jobs=110, faults=len(FAULTS), seed=int(os.getenv("EVENHAND_CHAOS_SEED", "0")))
    assert set(report.faults) == set(FAULTS)
    assert (set(report.pools), report.in_a_wrong_pool) == ({"cpu", "gpu"}, 0)
    assert (report.right, report.exactly_one_final_event, report.stored) == (110, 110, 110)
