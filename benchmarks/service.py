"""The service's scaling, capacity, memory and reaction times, on loopback."""

import asyncio
import signal
import statistics
import threading
import time

import psutil

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.cluster import Cluster, eventually
from tests.support.jobs import quick, slow, votes, wait_until_running
from tests.support.simulation import arrays


def scaling(card):
    with Cluster() as cluster, cluster.gateway().client() as client:
        task, ratios = slow(8000), []

        def batch():
            start = time.perf_counter()
            for job in [client.submit(task) for _ in range(4)]:
                job.result()
            return time.perf_counter() - start

        cluster.worker().ready()
        for _ in range(5):
            alone = batch()
            second = cluster.worker().ready()
            ratios.append(alone / batch())
            second.stop(signal.SIGTERM)
    ratio = statistics.median(ratios)
    card.add("Two workers against one", f"{ratio:.2f}x", "1.8x", ratio >= 1.8)


def crowd(card, watchers=200, submits=300):
    async def watch(address):
        async with eh.AsyncClient(address, retry_for=0) as client:
            seen = set()
            async for event in client.watch(after=eh.BEGINNING, states=["succeeded"]):
                seen.add(event.job_id)
                if len(seen) == submits:
                    return

    async def run(address):
        async with asyncio.timeout(180), eh.AsyncClient(address, retry_for=0) as client:
            watching = [asyncio.create_task(watch(address)) for _ in range(watchers)]
            await asyncio.sleep(2)
            running = [client.run(quick(seed)) for seed in range(submits)]
            return await asyncio.gather(*watching, *running, return_exceptions=True)

    with Cluster() as cluster:
        cluster.worker()
        errors = [
            e for e in asyncio.run(run(cluster.gateway().address)) if isinstance(e, BaseException)
        ]
    card.add(
        f"{watchers} watchers, {submits} submits, no retries",
        f"{len(errors)} errors",
        "none",
        not errors,
    )


def upload_memory(card):
    with Cluster() as cluster:
        gateway = cluster.gateway()
        process, peaks = psutil.Process(gateway.process.pid), []
        with gateway.client() as client:
            for count in (10**6, 10**7):
                upload = threading.Thread(target=client.submit, args=[eh.Fit(votes(count))])
                upload.start()
                peaks.append(0)
                while upload.is_alive():
                    peaks[-1] = max(peaks[-1], process.memory_info().rss / 1e6)
                    time.sleep(0.005)
            assert len(list(client.jobs())) == 2
    figure = f"{peaks[0]:.0f} MB for 1M votes, {peaks[1]:.0f} MB for 10M (a 240 MB upload)"
    card.add("Gateway's peak memory", figure, "within 25%", peaks[1] < 1.25 * peaks[0])


def expiry(card):
    with Cluster() as cluster:
        cluster.worker().ready()
        redis = cluster.connect()

        def size_after(jobs):
            for _ in range(jobs):  # One at a time, so that none expires before it is read.
                client.run(eh.Fit(votes(50_000)))
            busy = redis.info("memory")["used_memory"]
            eventually(lambda: not redis.exists("evenhand:v1:jobs"))
            time.sleep(5)  # Redis trims idle clients' buffers every few seconds.
            return busy / 1e6, redis.info("memory")["used_memory"] / 1e6

        with cluster.gateway(result_seconds=10, job_record_seconds=10).client() as client:
            (_, idle), (busy, after) = size_after(1), size_after(200)
    figure = f"{idle:.1f} MB idle, {busy:.1f} MB after 200 jobs, {after:.1f} MB after expiry"
    card.add("Redis", figure, "back within 0.5 MB", after - idle < 0.5)


def crowded_categories(count=200_000, models=5_000, categories=200):
    a, b, y, columns = arrays(0, count, models, 1)
    category = [f"c{row % categories}" for row in range(count)]
    battles = eh.Comparisons(
        a, b, y, length_difference=columns[0], category=category, num_models=models
    )
    return eh.Fit(battles, baseline=0, by_category=True)


def wait_after_cancelling(client, task, delay):
    job = client.submit(task)
    wait_until_running(job)
    time.sleep(delay)
    start = time.perf_counter()
    job.cancel()
    client.run(quick())
    return time.perf_counter() - start


def reactions(card, lease=4):
    with Cluster() as cluster, cluster.gateway().client() as client:
        worker = cluster.worker(lease=lease).ready()
        descent = eh.Fit(votes(10**6), steps=100_000, learning_rate=0.1)
        bootstrap = eh.Fit(votes(5 * 10**6, 200), bootstrap=1000)
        for name, task, delays, most in (
            ("a descent of 1M votes", descent, [2], 1),
            ("a bootstrap of 5M votes", bootstrap, [2], 1),
            # At several moments, as this job has many stages.
            ("5,000 models in 200 categories", crowded_categories(), [3, 6, 12, 24], 5),
        ):
            seconds = max(wait_after_cancelling(client, task, delay) for delay in delays)
            card.add(
                f"From cancelling {name} to the next result",
                f"{seconds:.2f} s",
                f"{most} s",
                seconds < most,
            )
        job = client.submit(slow())
        wait_until_running(job)
        cluster.worker(lease=lease).ready()
        worker.stop()
        start = time.perf_counter()
        wait_until_running(job, attempt=2)
        leases = (time.perf_counter() - start) / lease
        card.add(
            "From a worker's death to the next attempt",
            f"{leases:.2f} leases",
            "about 1",
            leases < 1.5,
        )


if __name__ == "__main__":
    with Scorecard() as card:
        for benchmark in (scaling, crowd, upload_memory, expiry, reactions):
            benchmark(card)
