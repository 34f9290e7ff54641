"""Keeps the verdict that both answers are bad, which otherwise counts as a tie."""

import logging
from copy import copy

import polars as pl

from evenhand._core.text import counted, letters
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.table import Table, first_row
from evenhand._files.votes.winners import BOTH_BAD_WORDS

log = logging.getLogger("evenhand")


def with_both_bad(
    table: Table, votes: pl.DataFrame, winner: pl.Series | None, codes: Codes
) -> pl.DataFrame:
    """Fills `both_bad` from `winner` too. Votes that never say so get no such column."""
    marked, outcome = pl.col("both_bad") == 1, pl.col("outcome")
    if "both_bad" in votes:
        votes = votes.with_columns(outcome.fill_null(pl.when(marked).then(0.5)))
        # A forced choice between two bad answers still says which is better.
        if (chose := votes.select(marked & (outcome != 0.5)).to_series().fill_null(False)).any():
            problem = "both_bad is true, but the vote is no tie"
            message = "%s. The outcome stands, and the mark does not count, in %s"
            error = table.error(first_row(votes, chose), problem)
            log.warning(message, error, counted(int(chose.sum()), "row"))
            votes = votes.with_columns(votes["both_bad"].set(chose, 0))
    if winner is not None and (said := _says_so(winner, codes) & (votes["outcome"] == 0.5)).any():
        others = pl.col("both_bad") if "both_bad" in votes else 0.0
        return votes.with_columns(both_bad=pl.when(said).then(1.0).otherwise(others))
    return votes


def _says_so(winner: pl.Series, codes: Codes) -> pl.Series:
    codes = copy(codes)  # This look must not count as a use of the codes.
    words = winner.drop_nulls().unique()
    coded = codes.meanings(lambda meaning: float(letters(meaning) in BOTH_BAD_WORDS))
    pairs = zip(words, codes.normalise(words), strict=True)
    return winner.is_in([w for w, code in pairs if coded.get(code, letters(w) in BOTH_BAD_WORDS)])
