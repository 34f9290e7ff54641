"""Reading large files of votes and answers. Times are CPU seconds unless a row says otherwise."""

import json
import logging
import multiprocessing
import tempfile
import time
from pathlib import Path

import polars as pl

import evenhand as eh
from benchmarks.common import Scorecard, extra_megabytes, interleaved
from tests.support.endpoint import prefers_good
from tests.support.simulation import simulate

COLUMNS = ["prompt_id", "model_a", "model_b", "judge", "outcome", "length_a", "length_b"]
VOTES, PROMPTS, MODELS = 300_000, 10_000, 100


def cpu_seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def in_a_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def vote_frame(count):
    frame = pl.DataFrame(simulate(0, count, 200, per_prompt=20)[0]).select(COLUMNS)
    return frame.with_columns(pl.col("length_a", "length_b").cast(pl.Int64))


def reading_megabytes(small, large):
    eh.read(small)
    return extra_megabytes(lambda: eh.read(large))


def json_lines(card, _):
    with tempfile.TemporaryDirectory() as folder:
        names = "votes.csv", "votes.jsonl", "tenth.jsonl", "million.jsonl"
        *timed, million = paths = [Path(folder, name) for name in names]
        frame = vote_frame(1_000_000)
        frame.head(VOTES).write_csv(paths[0])
        for path, count in zip(paths[1:], (VOTES, VOTES // 10, len(frame)), strict=True):
            frame.head(count).write_ndjson(path)
        assert eh.read(timed[0]) == eh.read(timed[1])
        rounds = [[cpu_seconds(lambda p=path: eh.read(p)) for path in timed] for _ in range(7)]
        as_csv, as_lines, tenth = map(min, zip(*rounds, strict=True))
        figure = f"{as_lines:.2f} s; {as_lines / as_csv:.1f}x the CSV's time"
        card.add("JSON Lines, 300,000 rows", figure, "3.7x", as_lines <= 3.7 * as_csv)
        growth = as_lines / tenth
        card.add("  against a tenth of the rows", f"{growth:.1f}x", "12x", growth <= 12)
        frame.write_csv(paths[0])
        (as_csv, as_lines), _ = interleaved(3, lambda: eh.read(paths[0]), lambda: eh.read(million))
        figure = f"{as_lines:.2f} s; {as_lines / as_csv:.1f}x the CSV's time"
        card.add("  1M rows, by the clock", figure, "3x", as_lines <= 3 * as_csv)
        ratio = in_a_new_process(reading_megabytes, timed[2], million) * 1e6
        ratio /= million.stat().st_size
        card.add("  extra memory, for 1M rows", f"{ratio:.1f}x the file", "3x", ratio < 3)


def write_answers(path):
    with path.open("w") as file:
        for p in range(PROMPTS):
            for m in range(MODELS):
                row = {"prompt_id": p, "prompt": f"Q{p}?", "model": f"m{m}", "answer": f"{p}, {m}."}
                print(json.dumps(row), file=file)


def parse_lines(path):
    with path.open() as file:
        for line in file:
            json.loads(line)


def plan(path):
    """The extra MB and the seconds that planning takes, and the seconds of a bare parse."""
    logging.getLogger("evenhand").setLevel(logging.ERROR)  # It would warn of a weak panel.
    panel = eh.Panel([eh.Judge("j", function=prefers_good)], cache_dir=path.parent)
    before, start = cpu_seconds(lambda: parse_lines(path)), time.process_time()
    megabytes = extra_megabytes(lambda: panel.plan(path, pairs_per_prompt=2))
    seconds = time.process_time() - start
    return megabytes, seconds, (before + cpu_seconds(lambda: parse_lines(path))) / 2


def planning(card, _):
    with tempfile.TemporaryDirectory() as folder:
        write_answers(path := Path(folder, "answers.jsonl"))
        megabytes, seconds, bare = in_a_new_process(plan, path)
        size = path.stat().st_size / 1e6
    figure = f"{seconds:.1f} s; {seconds / bare:.1f}x a bare json.loads pass"
    card.add("Planning the calls for 1M answers", figure, "11x", seconds <= 11 * bare)
    figure = f"{megabytes:.0f} MB, from a file of {size:.0f} MB"
    card.add("  extra memory", figure, "300 MB", megabytes < 300)


PARTS = (json_lines, planning)

if __name__ == "__main__":
    with Scorecard() as scorecard:
        for part in PARTS:
            part(scorecard, None)
