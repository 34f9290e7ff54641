"""`evenhand.read` on a CSV of a million votes, beside a bare `csv.DictReader`."""

import csv
import tempfile
from pathlib import Path

import evenhand as eh
from benchmarks.common import Scorecard, interleaved
from benchmarks.inputs import vote_frame

MILLION = 1_000_000


def dict_reader(path):
    with path.open(newline="") as file:
        return sum(1 for _ in csv.DictReader(file))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Scorecard() as card:
        vote_frame(MILLION).write_csv(path := Path(folder) / "votes.csv")
        (as_csv, bare), rows = interleaved(5, lambda: len(eh.read(path)), lambda: dict_reader(path))
        assert rows == [MILLION] * 2
        figure = f"{as_csv:.2f} s; {as_csv / bare:.2f} of DictReader's time"
        card.add("CSV", figure, "a third", as_csv < bare / 3)
