"""Real processes, really killed."""

import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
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


def test_a_killed_workers_job_is_redone(cluster):
    doomed, port = cluster.worker(lease=1), free_port()
    with cluster.gateway().client() as client:
        rescuer = cluster.worker("--metrics", f"127.0.0.1:{port}", lease=1).ready()
        rescuer.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # Its last request for work runs out.
        job = client.submit(slow(6000))
        wait_until_running(job)
        doomed.stop()
        rescuer.process.send_signal(signal.SIGCONT)
        assert job.result(60).summary.iterations == 6000
        assert job.status().message.attempts == 2
        assert "evenhand_redeliveries_total 1.0" in scrape(port)


def test_a_healthy_long_job_is_never_redone(cluster):
    workers = [cluster.worker(lease=1), cluster.worker(lease=1)]
    with cluster.gateway().client() as client:
        for worker in workers:
            worker.ready()
        job = client.submit(slow())
        with pytest.raises(TimeoutError):
            job.result(timeout=4)
        assert job.status().message.attempts == 1


def test_a_job_that_kills_its_workers_fails_after_three_attempts(cluster):
    with cluster.gateway().client() as client:
        job = client.submit(slow())
        for attempt in (1, 2, 3):
            worker = cluster.worker(lease=1)
            wait_until_running(job, attempt)
            worker.stop()
        cluster.worker(lease=1)
        with pytest.raises(eh.JobFailedError, match="each of 3 attempts") as failure:
            job.result(60)
        assert failure.value.reason == "WORKER_LOST"
        assert client.run(quick()).converged


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_running_out_of_memory_fails_that_job_alone(cluster):
    worker = cluster.worker("--device", "cpu")
    with cluster.gateway().client() as client:
        client.run(quick())
        room = psutil.Process(worker.process.pid).memory_info().vms + (300 << 20)
        resource.prlimit(worker.process.pid, resource.RLIMIT_AS, (room, room))
        with pytest.raises(eh.JobFailedError) as failure:
            client.run(eh.Fit(votes(20_000, 5000), baseline=0), timeout=60)
        assert failure.value.reason == "OUT_OF_MEMORY"
        assert client.run(quick(), timeout=60).converged


def test_sigterm_finishes_the_job_in_hand_and_takes_no_other(cluster):
    worker = cluster.worker()
    with cluster.gateway().client() as client:
        wait_until_running(job := client.submit(slow(6000)))
        waiting = client.submit(quick())
        assert worker.stop(signal.SIGTERM) == 0
        assert (job.status().state, waiting.status().state) == (
            eh.JobState.SUCCEEDED,
            eh.JobState.QUEUED,
        )
        assert client.workers() == []


def test_cancelling_and_the_time_limit_stop_the_solver(cluster):
    cluster.worker()
    endless = eh.Fit(votes(1_000_000), steps=100_000, learning_rate=0.1)
    with cluster.gateway().client() as client:
        job = client.submit(endless)
        wait_until_running(job)
        job.cancel()
        # The one solver thread would be busy for minutes if either job went on.
        with pytest.raises(eh.JobFailedError) as failure:
            client.run(endless, time_limit=0.5, timeout=30)
        assert failure.value.reason == "TIME_LIMIT"
        assert client.run(quick(), timeout=30).converged


def test_everyone_rides_out_a_redis_restart(cluster):
    cluster.worker()
    gateway = cluster.gateway()
    with gateway.client() as client, ThreadPoolExecutor() as threads:
        events, running = client.watch(states=["succeeded"]), client.submit(slow(4000))
        wait_until_running(running)
        cluster.redis.stop()
        eventually(lambda: not is_serving(gateway))
        during = threads.submit(client.run, quick())
        time.sleep(2)
        cluster.redis.start()
        assert_same_fit(during.result(60), eh.run_local(quick()))
        assert running.result(60).summary.iterations == 4000
        assert running.status().message.attempts == 1
        assert len({next(events).job_id, next(events).job_id}) == len(list(client.jobs())) == 2
        eventually(lambda: is_serving(gateway))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_clients_ride_out_a_gateway_restart(cluster, number):
    gateway = cluster.gateway()
    with gateway.client() as client, ThreadPoolExecutor() as threads:
        events, job = client.watch(), client.submit(quick(), request_id="once")
        waiting, seen = threads.submit(job.result, 90), [next(events).state]
        assert gateway.stop(number) == (0 if number == signal.SIGTERM else -number)
        again = threads.submit(client.submit, quick(), request_id="once")
        cluster.worker()
        gateway.start()
        assert waiting.result().converged
        assert again.result().id == job.id
        seen += [next(events).state, next(events).state]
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
        lasting = {"held", "last-event", "events"}
        eventually(
            lambda: (
                {key.decode().removeprefix("evenhand:v1:") for key in redis.keys("*")} <= lasting
            )
        )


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
        with pytest.raises(eh.ServiceError) as refusal:
            client.submit(task)
        assert refusal.value.reason == "QUEUE_FULL"
        assert client.submit(task, request_id="first").id == job.id
        job.cancel()
        assert client.submit(task).id != job.id


def test_a_full_redis_refuses_new_jobs_and_finishes_those_it_has():
    with Cluster("--maxmemory", "40mb") as cluster, cluster.gateway().client() as client:
        job = client.submit(eh.Fit(votes(700_000)))
        with pytest.raises(eh.ServiceError, match="Redis is full"):
            client.submit(eh.Fit(votes(700_000)))
        cluster.worker()
        assert job.result(60).votes == 700_000


def test_a_short_run_of_chaos():
    report = chaos(jobs=110, faults=len(FAULTS), seed=int(os.getenv("EVENHAND_CHAOS_SEED", "0")))
    assert set(report.faults) == set(FAULTS)
    assert (report.right, report.exactly_one_final_event, report.stored) == (110, 110, 110)
