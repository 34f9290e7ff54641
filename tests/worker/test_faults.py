"""Real workers, really killed."""

import resource
import signal
import sys
from itertools import islice

import psutil
import pytest

import evenhand as eh
from tests.support.cluster import eventually, free_port, scrape
from tests.support.jobs import quick, slow, votes, wait_until_running

pytestmark = pytest.mark.slow


def test_a_killed_workers_job_is_redone(cluster):
    ports = free_port(), free_port()
    workers = {cluster.worker("--metrics", f"127.0.0.1:{port}", lease=1): port for port in ports}
    with cluster.gateway().client() as client:
        for worker in workers:
            worker.ready()
        job = client.submit(slow(6000))
        (doomed,) = eventually(lambda: [worker for worker in workers if job.id in worker.log])
        doomed.stop()
        assert job.result(60).summary.iterations == 6000
        assert job.status().message.attempts == 2
    (rescuer,) = workers.keys() - {doomed}
    assert "evenhand_redeliveries_total 1.0" in scrape(workers[rescuer])


def test_a_healthy_long_job_is_never_redone(cluster):
    workers = [cluster.worker(lease=1), cluster.worker(lease=1)]
    with cluster.gateway().client() as client:
        for worker in workers:
            worker.ready()
        events, job = client.watch(), client.submit(slow())
        # Progress comes at most once a second, so five reports span four leases.
        states = [event.state for event in islice(events, 7)]
        assert states == [eh.JobState.QUEUED] + [eh.JobState.RUNNING] * 6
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
    worker = cluster.worker(fresh=True)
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
