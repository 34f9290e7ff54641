"""Ten more votes on a board of a million with text prompt ids; a gateway's memory for a batch."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.cluster import Cluster
from tests.support.simulation import arrays

MILLION, MODELS, ROUNDS = 1_000_000, 200, 5
# Calls the gateway over and over. For each line that it reads, it prints the longest wait since
# the last. It is a process of its own, so that it waits for nothing but the gateway.
CALLER = """
import select, sys, time, evenhand as eh
with eh.Client(sys.argv[1]) as client:
    longest = 0
    while True:
        start = time.perf_counter()
        client.boards()
        longest = max(longest, time.perf_counter() - start)
        if select.select([sys.stdin], [], [], 0.02)[0]:
            if not sys.stdin.readline():
                break
            print(longest, flush=True)
            longest = 0
"""


def votes(seed, count, with_prompts=True):
    """With a length control, and a prompt a vote, whose ids are in no order."""
    a, b, y, (delta,) = arrays(seed, count, MODELS, 1)
    ids = np.random.default_rng(seed).integers(2**63, size=count).tolist()
    prompts = {"prompt_id": [f"{each:016x}" for each in ids]} if with_prompts else {}
    return eh.Comparisons(a, b, y, length_difference=delta, **prompts)


@contextmanager
def caller(gateway):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CALLER, gateway.address], **pipes) as child:

        def longest_wait():
            print(file=child.stdin, flush=True)
            return float(child.stdout.readline())

        longest_wait()
        yield longest_wait


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def ten_more_votes(card, _):
    whole = votes(0, MILLION)
    with Cluster() as cluster:
        worker = cluster.worker("--device", "cpu")
        gateway = cluster.gateway("--database", cluster.folder / "boards.sqlite")
        worker.ready()
        with gateway.client() as client, caller(gateway) as longest_wait:
            board, rounds = client.board("large"), []

            def refit(more):
                board.add(more)
                board.result()

            refit(whole)
            first_wait = longest_wait()
            for turn in range(ROUNDS):
                plain = seconds(client.run, eh.Fit(whole))
                longest_wait()
                rounds.append((plain, seconds(refit, votes(1 + turn, 10)), longest_wait()))
    plain, ours, _ = map(statistics.median, zip(*rounds, strict=True))
    figure = f"{1e3 * ours:,.0f} ms; a plain remote fit {1e3 * plain:,.0f} ms; {ours / plain:.2f}x"
    card.add("Ten more votes on 1M with text prompt ids", figure, "2x at most", ours <= 2 * plain)
    for what, wait in (
        ("those refits", max(wait for *_, wait in rounds)),
        ("the first upload and refit", first_wait),
    ):
        figure = f"{1e3 * wait:,.0f} ms; {wait / plain:.2f}x the plain fit"
        card.add(f"  Another call's longest wait, in {what}", figure, "1x at most", wait <= plain)


def batch_memory(card, _):
    """How far the gateway grows, against the batch's size on the wire (Linux)."""
    for what, count, with_prompts, most in (
        ("1M votes with text prompt ids", MILLION, True, 2.2),
        ("4M votes with no prompt ids", 4 * MILLION, False, 2.8),
    ):
        batch = votes(0, count, with_prompts)
        size = sum(column.nbytes for column in batch._set.columns.values())
        size += sum(len(name) + 3 for name in batch._set.prompt_names)
        with Cluster() as cluster:
            gateway = cluster.gateway("--database", cluster.folder / "boards.sqlite", fresh=True)
            process = Path(f"/proc/{gateway.process.pid}")
            with gateway.client() as client:
                client.board("small").add(votes(1, 10, with_prompts))
                (process / "clear_refs").write_text("5")
                before = peak_bytes(process)
                client.board("large").add(batch)
                growth = peak_bytes(process) - before
        figure = f"{growth / 1e6:,.0f} MB for {size / 1e6:,.0f} MB; {growth / size:.2f}x"
        card.add(f"A gateway's memory for {what}", figure, f"{most}x at most", growth < most * size)


def peak_bytes(process):
    return 1024 * int((process / "status").read_text().split("VmHWM:")[1].split()[0])


PARTS = (ten_more_votes, batch_memory)

if __name__ == "__main__":
    with Scorecard() as scorecard:
        for part in PARTS:
            part(scorecard, None)
