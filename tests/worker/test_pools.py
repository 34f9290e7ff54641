"""Routing between the pools. With no GPU here, a CPU worker declares itself to be in that pool."""

import signal

import pytest

import evenhand as eh
from evenhand_server.pools import LEAST_GPU_WORK
from evenhand_server.serve import devices
from tests.support.cluster import evenhand, eventually, free_port, scrape
from tests.support.jobs import quick, slow, votes, wait_until_running

pytestmark = pytest.mark.slow


def large(**options):
    return eh.Fit(votes(LEAST_GPU_WORK), **options)


def pool_of(client, task, device="auto"):
    (job := client.submit(task, device=device)).result(60)
    status = job.status().message
    assert status.pool == {w.name: w.pool for w in client.workers()}[status.worker]
    return status.pool


def test_each_job_runs_in_its_pool_and_says_so(cluster):
    workers = [cluster.worker("--device", "cpu", *flags) for flags in ([], ["--pool", "gpu"])]
    gateway = cluster.gateway()
    with gateway.client() as client:
        for worker in workers:
            worker.ready()
        assert [pool_of(client, task) for task in (quick(), large())] == ["cpu", "gpu"]
        events = client.watch(states=["succeeded"])
        assert (pool_of(client, quick(), "cuda"), pool_of(client, large(), "cpu")) == ("gpu", "cpu")
        first = next(events).job.message
        assert (first.pool, first.device) == ("gpu", "cpu")
    listed = evenhand("jobs", "--server", gateway.address, "--format", "csv").stdout.splitlines()
    assert listed[0].endswith("pool,device")
    assert [line.split(",")[-2] for line in listed[1:]] == ["cpu", "gpu", "gpu", "cpu"]


def test_gpu_workers_alone_run_small_jobs_but_not_those_for_the_cpu(cluster):
    port = free_port()
    with cluster.gateway("--metrics", f"127.0.0.1:{port}").client() as client:
        early, for_the_cpu = client.submit(quick()), client.submit(quick(), device="cpu")
        cluster.worker("--pool", "gpu")
        assert early.result(60).converged
        assert pool_of(client, quick()) == "gpu"
        with pytest.raises(eh.JobTimeoutError, match="no CPU worker is running"):
            for_the_cpu.result(0.1)
        eventually(lambda: 'evenhand_queue_depth{pool="gpu"} 0.0' in scrape(port))
        eventually(lambda: 'evenhand_queue_depth{pool="cpu"} 1.0' in scrape(port))
        eventually(lambda: 'evenhand_live_workers{pool="gpu"} 1.0' in scrape(port))
        cluster.worker("--pool", "cpu")
        assert for_the_cpu.result(60).converged
        assert not for_the_cpu.status().message.pool_has_no_worker


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_losing_the_gpu_pool_strands_only_the_jobs_that_asked_for_it(cluster, number):
    gpu, cpu = cluster.worker("--pool", "gpu", lease=1), cluster.worker("--pool", "cpu")
    with cluster.gateway().client() as client:
        gpu.ready(), cpu.ready()
        wait_until_running(running := client.submit(large(steps=4000, learning_rate=0.1)))
        waiting, insisting = client.submit(large()), client.submit(slow(), device="cuda")
        assert {job.status().message.pool for job in (running, waiting, insisting)} == {"gpu"}
        gpu.stop(number)
        assert running.result(60).summary.iterations == 4000
        assert waiting.result(60).converged
        eventually(lambda: insisting.status().message.pool_has_no_worker)
        assert insisting.status().message.attempts == 0


def test_a_device_that_the_service_cannot_promise_is_refused(service, client):
    with pytest.raises(eh.InputError, match="cuda:1"):
        client.submit(quick(), device="cuda:1")
    flags = "--server", service.address, "--device", "cuda", "--timeout", 1, "--request-id", "gpu"
    assert "no GPU worker is running" in evenhand("fit", "examples/votes.csv", *flags).stderr
    for job in client.jobs(states=["queued"]):
        client.job(job.id).cancel()


def test_serve_gives_each_worker_a_gpu_of_its_own(monkeypatch):
    with pytest.raises(eh.InputError, match="needs 256 GPUs"):
        devices.worker_devices("cuda", 256)
    monkeypatch.setattr(devices, "_count_gpus", lambda: 3)
    assert devices.worker_devices("cuda:1", 2) == ["cuda:1", "cuda:2"]
    assert devices.worker_devices("auto", 2) == ["auto:0", "auto:1"]
