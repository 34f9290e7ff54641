"""Runs jobs on three workers and two gateways while killing them, and Redis, with SIGKILL."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.cluster import Cluster, eventually
from tests.service.jobs import votes

CLIENTS, VARIANTS = 4, 20


@dataclass
class Report:
    kills: Counter
    right: int
    redone: int
    stored: int
    exactly_one_final_event: int


def chaos(jobs, kills, seed=0):
    tasks = [eh.Fit(votes(3000, seed=n), bootstrap=40) for n in range(VARIANTS)]
    expected = [eh.run_local(task).debiased_probabilities for task in tasks]
    dice, killed, finals = random.Random(seed), Counter(), Counter()
    allowed = threading.Semaphore(0)

    with Cluster() as cluster, ThreadPoolExecutor(CLIENTS + 1) as threads:
        workers = [cluster.worker(lease=2) for _ in range(3)]
        gateways = [cluster.gateway(), cluster.gateway()]
        targets = {"worker": workers, "gateway": gateways, "redis": [cluster.redis]}
        for worker in workers:
            worker.ready()
        with eh.Client("ipv4:" + ",".join(gateway.address for gateway in gateways)) as client:
            events = client.watch()
            threads.submit(lambda: [finals.update([e.job_id]) for e in events if e.state.is_final])

            def run(number):
                assert allowed.acquire(timeout=120)
                job = client.submit(tasks[number % VARIANTS])
                found = job.result(120).debiased_probabilities
                return job.id, np.allclose(found, expected[number % VARIANTS], rtol=0, atol=1e-12)

            running = [threads.submit(run, number) for number in range(jobs)]
            for turn, share in enumerate(np.array_split(running, kills)):
                # Jobs are let go a share at a time, so that every kill lands among running jobs.
                allowed.release(len(share))
                share[0].result()
                time.sleep(dice.uniform(0, 0.1))
                kind = list(targets)[turn % 3]
                victim = dice.choice(targets[kind])
                victim.stop()
                killed[kind] += 1
                time.sleep(dice.uniform(0, 0.5))
                victim.start().ready()
            answers = dict(future.result() for future in running)
            # One more job's end shows that the watcher has read all that came before it.
            last = client.submit(tasks[0])
            eventually(lambda: last.id in finals)
            stored = [job.message for job in client.jobs() if job.id != last.id]
    return Report(
        killed,
        right=sum(answers.values()),
        redone=sum(job.attempts > 1 for job in stored),
        stored=len(stored),
        exactly_one_final_event=sum(finals[job_id] == 1 for job_id in answers),
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    report = chaos(jobs=1000, kills=36)
    with Scorecard() as card:
        card.add("Kills", dict(report.kills))
        card.add("Jobs redone", report.redone)
        for what in ("right", "stored", "exactly_one_final_event"):
            card.add(what, getattr(report, what), "1000", getattr(report, what) == 1000)
