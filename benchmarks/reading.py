"""`evenhand.read` on a million-row CSV, beside a bare pass of `csv.DictReader`."""

import csv
import tempfile
from pathlib import Path

import polars as pl

import evenhand as eh
from benchmarks.common import Scorecard, interleaved
from tests.simulation import simulate

COLUMNS = ["prompt_id", "model_a", "model_b", "judge", "outcome", "length_a", "length_b"]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Scorecard() as card:
        path = Path(folder) / "votes.csv"
        frame = pl.DataFrame(simulate(0, 1_000_000, 200, per_prompt=20)[0]).select(COLUMNS)
        frame.with_columns(pl.col("length_a", "length_b").cast(pl.Int64)).write_csv(path)

        def dict_reader():
            with path.open(newline="") as file:
                return sum(1 for _ in csv.DictReader(file))

        (ours, theirs), rows = interleaved(5, lambda: len(eh.read(path)), dict_reader)
        assert rows == [1_000_000] * 2
        figure = f"{ours:.2f} s; DictReader {theirs:.2f} s; {ours / theirs:.2f} of its time"
        card.add("1M rows", figure, "a third", ours < theirs / 3)
