"""Turns scores of single answers into comparisons: on one prompt, the higher score wins."""

from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import letters, quoted
from evenhand._core.votes.columns import LARGEST_SCORE
from evenhand._core.votes.controls import FEATURE
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.numbers import read_numbers
from evenhand._files.cells.table import ROW, Table, first_row

_WORDS = {
    **dict.fromkeys(["pass", "passed", "correct", "success", "right"], 1.0),
    **dict.fromkeys(["fail", "failed", "incorrect", "failure", "wrong"], 0.0),
    **dict.fromkeys(["error", "skipped", "abstain"], None),
}


def read_scores(table: Table, frame: pl.DataFrame, codes: Codes) -> list[pl.Series]:
    """Parses each column but `ROW` as scores: numbers, words such as pass, or the user's codes."""
    meanings = _WORDS | codes.meanings(_score_of_meaning)
    cells = frame.rename(lambda name: name.removeprefix(FEATURE))
    coded = {}
    for column in cells.drop(ROW):
        spelled = codes.normalise(column)
        coded[column.name] = spelled.replace_strict(meanings, default=None, return_dtype=pl.Float64)
        cells = cells.with_columns(column.set(spelled.is_in(list(meanings)).fill_null(False), None))
    scores = [column.fill_null(coded[column.name]) for column in read_numbers(table, cells)]
    for column in scores:
        if (is_bad := column.abs() > LARGEST_SCORE).any():
            raise table.error(
                first_row(cells, is_bad),
                f"{column.name} is {column.filter(is_bad)[0]}; it must be a finite number, or "
                "empty where there is no score",
            )
    return scores


def outcome_of(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """1 if a > b, 0 if a < b, and 0.5 if they differ only by rounding. Null if either is null."""
    return pl.when(a.is_close(b, rel_tol=1e-12)).then(0.5).otherwise((a > b).cast(pl.Float64))


def _score_of_meaning(meaning: Any) -> float | None:
    if meaning is None or letters(meaning) in _WORDS:
        return _WORDS.get(letters(meaning))
    try:
        return float(meaning)
    except (TypeError, ValueError):
        raise InputError(
            f"values gives a score the meaning {quoted(meaning)}; it must be a number, or abstain"
        ) from None
