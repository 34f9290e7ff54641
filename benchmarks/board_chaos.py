"""Adds batches through two gateways while they, the workers, Redis and PostgreSQL are killed.

The arguments are the numbers of batches and of faults.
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
from tests.support.boards import batch, undated
from tests.support.cluster import Cluster, eventually
from tests.support.postgres import Postgres

CLIENTS, LEASE, GATE_EVERY = 4, 2, 10
FAULTS = ("kill gateway", "kill worker", "kill redis", "kill postgres", "wipe redis")


@dataclass
class Report:
    faults: Counter
    on_board: int
    votes_match: bool
    fit_matches: bool
    stale_answers: int
    events: Counter
    missed_by_watcher: int


def suffer(fault, victims, cluster, dice):
    if fault == "wipe redis":
        cluster.connect().flushall()
        return
    victim = dice.choice(victims[fault.removeprefix("kill ")])
    victim.kill() if isinstance(victim, Postgres) else victim.stop()
    time.sleep(dice.uniform(0, 0.5))
    victim.start().ready()


def chaos(batches, faults, seed=0):
    dice, suffered, seen, allowed = random.Random(seed), Counter(), [], threading.Semaphore(0)
    parts = [batch(n, prompts=5, candidate=f"m{n % 7}") for n in range(batches)]

    with Postgres() as postgres, Cluster() as cluster, ThreadPoolExecutor(CLIENTS + 1) as threads:
        url, workers = postgres.new_database(), [cluster.worker(lease=LEASE) for _ in range(2)]
        gateways = [cluster.gateway("--database", url) for _ in range(2)]
        victims = {
            "gateway": gateways,
            "worker": workers,
            "redis": [cluster.redis],
            "postgres": [postgres],
        }
        addresses = [gateway.address for gateway in gateways]
        with (
            eh.Client(f"ipv4:{','.join(addresses)}") as client,
            eh.Client(f"ipv4:{','.join(addresses[::-1])}") as other,
        ):
            board = client.board("chaos")
            events = other.board("chaos").watch(kinds=["batch", "result", "failure", "decision"])
            threads.submit(lambda: [seen.append(event) for event in events])

            def add(number):
                """Whether an answer that followed the batch left it out."""
                assert allowed.acquire(timeout=240)
                mine, theirs = (client, other) if number % 2 else (other, client)
                added = mine.board("chaos").add(parts[number], request_id=str(number))
                if number % GATE_EVERY:
                    return False
                theirs.board("chaos").gate(f"m{number % 7}", baseline="old", timeout=120)
                return theirs.board("chaos").result(timeout=120).votes < added.number * added.votes

            running = [threads.submit(add, number) for number in range(batches)]
            for fault, share in zip(cycle(FAULTS), np.array_split(running, faults)):
                # Batches are let go a share at a time, so that every fault lands among them.
                allowed.release(len(share))
                share[0].result()
                suffer(fault, victims, cluster, dice)
                suffered[fault] += 1
            stale = sum(future.result() for future in running)
            # The last refit is owed, and nobody asks for it.
            eventually(lambda: not board.status().stale_seconds)
            history, result, exported = board.history(), board.result(), undated(board.export())
            eventually(lambda: history[-1] in seen)

    order = [int(event.batch.request_id) for event in history if event.kind == "batch"]
    expected = eh.run_local(eh.Fit(eh.Comparisons.concat(parts))).model_win_rates
    return Report(
        suffered,
        on_board=len(order) if sorted(order) == list(range(batches)) else -1,
        votes_match=exported == eh.Comparisons.concat(parts[number] for number in order),
        fit_matches=np.allclose(result.model_win_rates, expected, rtol=0, atol=1e-8),
        stale_answers=stale,
        events=Counter(event.kind for event in history),
        missed_by_watcher=abs(len(seen) - len(history))
        + sum(map(lambda a, b: a != b, seen, history)),
    )


def main(batches=1000, faults=25):
    torch.set_num_threads(1)
    report = chaos(batches, faults)
    with Scorecard() as card:
        card.add("Faults", dict(report.faults))
        card.add("Events", dict(report.events))
        decisions = report.events["decision"]
        for what, found, wanted in (
            ("Batches on the board, each once", report.on_board, batches),
            ("The export is the votes added", report.votes_match, True),
            ("The result is their fit", report.fit_matches, True),
            ("Decisions recorded", decisions, len(range(0, batches, GATE_EVERY))),
            ("Stale answers", report.stale_answers, 0),
            ("Events that the watcher missed or saw twice", report.missed_by_watcher, 0),
        ):
            card.add(what, found, str(wanted), found == wanted)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
