"""What judging spends: calls until a decision, and memory to plan a large run on a budget."""

import json
import logging
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import evenhand as eh
from benchmarks.common import Scorecard, extra_megabytes
from tests.support.endpoint import graded, prefers_good

PROMPTS, MODELS, RUNS = 10_000, 100, 100
logging.getLogger("evenhand").setLevel(logging.ERROR)  # Every run would warn of a weak panel.
JUDGE = eh.Judge("j", function=prefers_good)


def share_of_calls(seed, folder):
    given = graded({"all": 0.7}, 1000, seed)
    panel = eh.Panel([JUDGE], cache_dir=folder)
    return (
        len(panel.judge(given, until_decided=True, candidate="new", baseline="old", seed=seed))
        / 2000
    )


def plan(path):
    panel, start = eh.Panel([JUDGE], cache_dir=path.parent), time.process_time()
    megabytes = extra_megabytes(lambda: panel.plan(path, pairs_per_prompt=2))
    return megabytes, time.process_time() - start


def write_answers(path):
    with path.open("w") as file:
        for p in range(PROMPTS):
            for m in range(MODELS):
                row = {"prompt_id": p, "prompt": f"Q{p}?", "model": f"m{m}", "answer": f"{p}, {m}."}
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Scorecard() as card:
        write_answers(path := Path(folder) / "answers.jsonl")
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            megabytes, seconds = pool.apply(plan, [path])
        figure = f"{megabytes:.0f} MB and {seconds:.0f} s, from {path.stat().st_size / 1e6:.0f} MB"
        card.add("Reading and planning 1M answers", figure, "300 MB", megabytes < 300)
        shares = [share_of_calls(seed, folder) for seed in range(RUNS)]
        figure = f"mean {statistics.mean(shares):.1%}, at most {max(shares):.1%}"
        card.add("Calls until a 70% candidate is decided", figure, "25%", max(shares) <= 0.25)
