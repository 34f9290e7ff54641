"""A window with exclusions on a board of a million votes, 20,000 voters and six months."""

import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.arenas import SELECTION, arena, figures_of, kept_by_hand, rows_of
from tests.support.boards import assert_same
from tests.support.postgres import Postgres

VOTES, MODELS, VOTERS, DAYS, ROUNDS = 1_000_000, 100, 20_000, 181, 3


def measure(card, name, database, columns):
    board, seeds = eh.open_board("arena", database), count(1)
    for rows in np.array_split(np.arange(VOTES), DAYS):
        board.add(rows_of(columns, rows))

    def refit(**settings):
        board.set(**dict.fromkeys(SELECTION) | settings, seed=next(seeds))
        start = time.perf_counter()
        board.result()
        return time.perf_counter() - start

    refit()  # Imports torch, and reads the votes from SQL.
    # With a baseline, a second fit puts the votes back for the gate. Here that is all of them.
    for what, baseline in (("no baseline", None), ("a baseline", "m0")):
        rounds = [
            (refit(baseline=baseline), refit(baseline=baseline, **SELECTION)) for _ in range(ROUNDS)
        ]
        result = board.result()
        options = {"baseline": baseline, "seed": result.summary.settings.seed}
        by_hand = eh.run_local(eh.Fit(rows_of(columns, kept_by_hand(columns)), **options))
        assert_same(figures_of(result), figures_of(by_hand))
        whole, ours = map(statistics.median, zip(*rounds, strict=True))
        figure = f"{ours:.2f} s; the whole board {whole:.2f} s; {ours / whole:.2f}x"
        figure += f"; the same as its {result.votes:,} votes filtered by hand"
        what = f"{name}, a window with exclusions and {what}"
        card.add(what, figure, "2x at most", ours <= 2 * whole)


if __name__ == "__main__":
    votes = arena(VOTES, MODELS, VOTERS)
    with Scorecard() as scorecard, tempfile.TemporaryDirectory() as folder, Postgres() as server:
        measure(scorecard, "SQLite", Path(folder) / "boards.sqlite", votes)
        measure(scorecard, "PostgreSQL", server.new_database(), votes)
