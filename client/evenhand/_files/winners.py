"""Reads who won from the words that people write for it."""

import polars as pl

from evenhand._core.text import quoted
from evenhand._files.numbers import NOTHING
from evenhand._files.table import Table, first_row

_WINNERS = {
    **dict.fromkeys(["a", "modela", "answera", "responsea", "model1", "left", "first"], 1.0),
    **dict.fromkeys(["b", "modelb", "answerb", "responseb", "model2", "right", "second"], 0.0),
    **dict.fromkeys(["tie", "draw", "equal", "tiebothbad", "bothbad", "bothgood", "both"], 0.5),
}


def read_winners(table: Table, frame: pl.DataFrame) -> pl.Series:
    """A side's usual spellings, or the winning model's own name."""
    winner = frame["winner"]
    spelled = winner.str.to_lowercase().str.replace_all(r"[\W_]", "")
    by_side = spelled.replace_strict(_WINNERS, default=None, return_dtype=pl.Float64)
    is_a, is_b = (
        pl.col("winner").str.to_lowercase() == pl.col(side).str.to_lowercase()
        for side in ("model_a", "model_b")
    )
    named = pl.when(is_a & ~is_b).then(1.0).when(is_b & ~is_a).then(0.0)
    by_name = frame.select(named).to_series()
    outcome = by_side.fill_null(by_name)
    abstained = winner.str.to_lowercase().is_in([*NOTHING, "error", "abstain"]).fill_null(True)
    for chosen, problem in (
        (
            by_side != by_name,
            "which could mean a side or the model of that name; use outcome instead",
        ),
        (
            outcome.is_null() & ~abstained,
            "not model_a, model_b, tie, a model's name or empty; mend it",
        ),
    ):
        if chosen.any():
            found = quoted(winner.filter(chosen)[0])
            raise table.error(first_row(frame, chosen), f"winner is {found}, {problem}")
    return outcome.alias("outcome")
