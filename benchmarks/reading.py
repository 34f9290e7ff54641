"""`evenhand.read` on a million votes: as CSV beside a bare `csv.DictReader`, and as JSON Lines."""

import csv
import multiprocessing
import tempfile
from pathlib import Path

import polars as pl

import evenhand as eh
from benchmarks.common import Scorecard, extra_megabytes, interleaved
from tests.support.simulation import simulate

COLUMNS = ["prompt_id", "model_a", "model_b", "judge", "outcome", "length_a", "length_b"]
MILLION = 1_000_000


def write_files(folder):
    frame = pl.DataFrame(simulate(0, MILLION, 200, per_prompt=20)[0]).select(COLUMNS)
    frame = frame.with_columns(pl.col("length_a", "length_b").cast(pl.Int64))
    frame.write_csv(folder / "votes.csv")
    frame.write_ndjson(folder / "votes.jsonl")
    frame.head(MILLION // 10).write_ndjson(folder / "tenth.jsonl")


def memory(folder):
    eh.read(folder / "tenth.jsonl")
    return extra_megabytes(lambda: eh.read(folder / "votes.jsonl"))


def dict_reader(path):
    with path.open(newline="") as file:
        return sum(1 for _ in csv.DictReader(file))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Scorecard() as card:
        write_files(folder := Path(name))
        (as_csv, bare, as_lines, tenth), rows = interleaved(
            5,
            lambda: len(eh.read(folder / "votes.csv")),
            lambda: dict_reader(folder / "votes.csv"),
            lambda: len(eh.read(folder / "votes.jsonl")),
            lambda: len(eh.read(folder / "tenth.jsonl")),
        )
        assert rows == [MILLION] * 3 + [MILLION // 10]
        figure = f"{as_csv:.2f} s; {as_csv / bare:.2f} of DictReader's time"
        card.add("CSV", figure, "a third", as_csv < bare / 3)
        figure = f"{as_lines:.2f} s; {as_lines / as_csv:.1f}x the CSV's time"
        card.add("JSON Lines", figure, "3x", as_lines <= 3 * as_csv)
        card.add(
            "  against a tenth of the rows",
            f"{as_lines / tenth:.1f}x",
            "12x",
            as_lines <= 12 * tenth,
        )
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            ratio = pool.apply(memory, [folder]) * 1e6 / (folder / "votes.jsonl").stat().st_size
        card.add("  extra memory", f"{ratio:.1f}x the file", "3x", ratio < 3)
