"""Runs jobs on two pools and two gateways through kills, pauses, bad links and a failover.

The arguments are the numbers of jobs and of faults.
"""

import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.cluster import Cluster, eventually
from tests.support.jobs import votes
from tests.support.proxy import Proxy

CLIENTS, VARIANTS, LEASE, SILENCE_SECONDS = 12, 40, 2, 6
FAULTS = (
    *(
        f"{harm} {victim}"
        for harm in ("kill", "pause")
        for victim in ("worker", "gateway", "redis")
    ),
    *("silence redis", "silence gateway", "slow links", "failover", "full store"),
    *("lose gpu", "lose cpu"),
)
# The GPU pool's workers only declare it, so that this runs anywhere.
POOLS = ("cpu", "cpu", "gpu")
DEVICES = ("auto", "cuda", "auto", "cpu", "auto", "auto", "auto")


@dataclass
class Report:
    faults: Counter
    right: int
    redone: int
    stored: int
    exactly_one_final_event: int
    live_workers: int
    pools: Counter
    in_a_wrong_pool: int


class Service:
    """The processes, with a proxy in front of Redis and of each gateway."""

    def __init__(self, cluster, dice):
        self.cluster, self.dice, self.to_redis = cluster, dice, cluster.behind_proxy()
        self.workers = [cluster.worker("--pool", pool, lease=LEASE) for pool in POOLS]
        self.gateways = [cluster.gateway(), cluster.gateway()]
        self.to_gateways = [Proxy(gateway.port) for gateway in self.gateways]
        for worker in self.workers:
            worker.ready()

    def suffer(self, fault):
        victims = {"worker": self.workers, "gateway": self.gateways, "redis": [self.cluster.redis]}
        match fault.split():
            case ["kill", kind]:
                (victim := self.dice.choice(victims[kind])).stop()
                time.sleep(self.dice.uniform(0, 0.5))
                victim.start().ready()
            case ["pause", kind]:
                with self.dice.choice(victims[kind]).frozen():
                    time.sleep(1.5 * LEASE)
            case ["silence", kind]:
                for link in [self.to_redis] if kind == "redis" else self.to_gateways:
                    link.silence()
            case ["slow", "links"]:
                for delay, seconds in ((0.1, 2), (0, 0)):
                    for link in (self.to_redis, *self.to_gateways):
                        link.delay = delay
                    time.sleep(seconds)
            case ["lose", pool]:
                lost = [self.workers[n] for n in range(len(POOLS)) if POOLS[n] == pool]
                for worker in lost:
                    worker.stop()
                time.sleep(SILENCE_SECONDS + 1)  # Its jobs move to the other pool, if they may.
                for worker in [worker.start() for worker in lost]:
                    worker.ready()
            case ["failover"]:
                old = self.cluster.fail_over()
                time.sleep(1)  # Connections to it are refused their writes, and must move.
                old.stop()
            case ["full", "store"]:
                redis = self.cluster.connect()
                redis.config_set("maxmemory", redis.info("memory")["used_memory"] // 2)
                time.sleep(1)
                redis.config_set("maxmemory", 0)


def submit_when_there_is_room(client, task, number):
    def accepted():
        try:
            return client.submit(
                task, request_id=str(number), device=DEVICES[number % len(DEVICES)]
            )
        except eh.ServiceError as error:
            if error.reason != "STORE_FULL":
                raise

    return eventually(accepted)


def task_number(number):
    """Mostly arbitrations, which take a millisecond, so that the time goes to the queue."""
    if number % 5 == 0:
        return eh.Fit(votes(3000, seed=number), bootstrap=None if number else 40)
    rows, outcomes = np.arange(90), np.random.default_rng(number).integers(2, size=90)
    prompts = rows // 3
    ballots = eh.Comparisons(
        prompts % 2, 2 + prompts % 3, outcomes, prompt_id=prompts, judge=rows % 3
    )
    return eh.Arbitrate(ballots)


def figures(result):
    if isinstance(result, eh.FitResult):
        return result.debiased_probabilities
    return result.comparisons._set.columns["outcome"]


def chaos(jobs, faults, seed=0):
    tasks = [task_number(number) for number in range(VARIANTS)]
    expected = [figures(eh.run_local(task)) for task in tasks]
    dice, suffered, finals = random.Random(seed), Counter(), Counter()
    allowed = threading.Semaphore(0)

    with Cluster() as cluster, ThreadPoolExecutor(CLIENTS + 1) as threads:
        service = Service(cluster, dice)
        first, second = service.to_gateways
        with first, second, eh.Client(f"ipv4:{first.address},{second.address}") as client:
            events = client.watch()
            threads.submit(lambda: [finals.update([e.job_id]) for e in events if e.state.is_final])

            def run(number):
                assert allowed.acquire(timeout=120)
                job = submit_when_there_is_room(client, tasks[number % VARIANTS], number)
                found = figures(job.result(120))
                return job.id, np.allclose(found, expected[number % VARIANTS], rtol=0, atol=1e-12)

            running = [threads.submit(run, number) for number in range(jobs)]
            for fault, share in zip(cycle(FAULTS), np.array_split(running, faults)):
                # Jobs are let go a share at a time, so that every fault lands among running jobs.
                allowed.release(len(share))
                share[0].result()
                service.suffer(fault)
                suffered[fault] += 1
            answers = dict(future.result() for future in running)
            # One more job's end shows that the watcher has read all that came before it.
            last = client.submit(tasks[0])
            eventually(lambda: last.id in finals)
            stored = [job.message for job in client.jobs() if job.id != last.id]
            live_workers = len(client.workers())
    return Report(
        suffered,
        right=sum(answers.values()),
        redone=sum(job.attempts > 1 for job in stored),
        stored=len(stored),
        exactly_one_final_event=sum(finals[job_id] == 1 for job_id in answers),
        live_workers=live_workers,
        pools=Counter(job.pool for job in stored),
        in_a_wrong_pool=sum(
            (DEVICES[int(job.request_id) % len(DEVICES)], job.pool)
            in {("cuda", "cpu"), ("cpu", "gpu")}
            for job in stored
        ),
    )


def main(jobs=100_000, faults=52):
    torch.set_num_threads(1)
    report = chaos(jobs, faults)
    with Scorecard() as card:
        card.add("Faults", dict(report.faults))
        card.add("Jobs redone", report.redone)
        card.add("Jobs by pool", dict(report.pools))
        card.add("Jobs in a wrong pool", report.in_a_wrong_pool, "0", not report.in_a_wrong_pool)
        card.add("Workers live at the end", report.live_workers, "3", report.live_workers == 3)
        for what in ("right", "stored", "exactly_one_final_event"):
            card.add(what, getattr(report, what), jobs, getattr(report, what) == jobs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
