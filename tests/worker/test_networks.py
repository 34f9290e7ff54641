"""Workers on silent or slow links, frozen workers, and a failover."""

import signal

import pytest

import evenhand as eh
from tests.support.cluster import eventually
from tests.support.jobs import quick, slow, votes, wait_until_running

pytestmark = pytest.mark.slow


def test_an_idle_worker_on_a_silent_link_reconnects_and_still_obeys_sigterm(cluster):
    with cluster.gateway().client() as client:
        link = cluster.behind_proxy()
        worker = cluster.worker(lease=2, fresh=True)
        assert client.run(quick(), timeout=60).converged
        link.silence()
        assert client.run(quick(), timeout=30).converged
        link.silence()
        assert worker.stop(signal.SIGTERM) == 0


def test_a_worker_on_a_slow_link_gets_there_and_one_on_a_hopeless_link_lets_go(cluster):
    with cluster.gateway().client() as client:
        link = cluster.behind_proxy()
        cluster.worker(lease=2).ready()
        link.delay = 0.04  # Time enough for one chunk in a reply, but not for four.
        assert client.run(eh.Fit(votes(300_000)), timeout=90).converged
        link.delay = 0.3
        with pytest.raises(eh.JobFailedError) as failure:
            client.run(eh.Fit(votes(300_000)), timeout=90)
        assert failure.value.reason == "WORKER_LOST"


def test_everyone_follows_a_failover(cluster):
    cluster.behind_proxy()
    cluster.worker()
    with cluster.gateway().client() as client:
        events = client.watch(states=["succeeded"])
        before = client.submit(quick())
        before.result(60)
        cluster.fail_over()
        after = client.submit(quick())
        assert after.result(30).converged
        assert before.result(30).converged
        assert [next(events).job_id, next(events).job_id] == [before.id, after.id]


def test_a_worker_that_wakes_late_cannot_fail_the_next_attempt(cluster):
    sleeper = cluster.worker(lease=1)
    with cluster.gateway().client() as client:
        wait_until_running(job := client.submit(slow(), time_limit=3))
        eventually(lambda: job.status().message.progress.stage)  # Its clock is running.
        sleeper.process.send_signal(signal.SIGSTOP)
        eventually(lambda: job.status().state == eh.JobState.QUEUED)  # With no live worker.
        successor = cluster.worker(lease=600)
        wait_until_running(job, 2)
        with successor.frozen():  # Or it would reach the time limit itself.
            # Once a later job has run past the same limit, so has the sleeper's attempt.
            cluster.worker()
            with pytest.raises(eh.JobFailedError, match="time limit"):
                client.run(slow(), time_limit=3, timeout=60)
            sleeper.process.send_signal(signal.SIGCONT)
            eventually(lambda: "Attempt stopped" in sleeper.log)
            assert "past its time limit" in sleeper.log
            assert job.status().state == eh.JobState.RUNNING


def test_a_job_ends_even_if_its_only_worker_stays_frozen(cluster):
    worker = cluster.worker(lease=1).ready()
    with cluster.gateway(queue_seconds=2).client() as client:
        wait_until_running(job := client.submit(slow()))
        with worker.frozen(), pytest.raises(eh.JobFailedError) as failure:
            job.result(30)
        assert failure.value.reason == "QUEUE_TIMEOUT"
