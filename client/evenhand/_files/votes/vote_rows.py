"""Reads a table that has one pair of models a row."""

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._core.votes.columns import COLUMN_TYPES, COMPARED_SCORES, NAME_TABLES, REQUIRED
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.names import read_names
from evenhand._files.cells.numbers import read_numbers
from evenhand._files.cells.table import ROW, Table, first_row
from evenhand._files.votes.both_bad import with_both_bad
from evenhand._files.votes.winners import SCORE_SIDES, read_results, result_columns
from evenhand._files.write.vote_files import FORMAT_COLUMN, FORMAT_VERSION

_NAMES = ("model_a", "model_b", *NAME_TABLES, "prompt_id")
_READ_APART = (*_NAMES, "outcome", "time")
_NUMBERS = [name for name in (*COLUMN_TYPES, FORMAT_COLUMN) if name not in _READ_APART]


def parse_votes(table: Table, codes: Codes) -> pl.DataFrame:
    """The votes as a frame: names as clean text, the rest as Float64, and abstentions as null."""
    for name in ("model_a", "model_b"):
        if not table.has(name):
            raise _no_models(table, name)
    results = result_columns(table)
    names = [*_NAMES, "winner"] if "winner" in results else _NAMES
    others = [*_NUMBERS, *(name for name in results if name != "winner")]
    frame = read_names(table, names, others, required=["model_a", "model_b", "judge", "prompt_id"])
    numbers = [name for name in ("outcome", *_NUMBERS) if name in frame]
    frame = frame.with_columns(read_numbers(table, frame.select(ROW, *numbers)))
    if FORMAT_COLUMN in frame and (newer := frame[FORMAT_COLUMN] > FORMAT_VERSION).any():
        problem = "a newer Evenhand wrote this; upgrade to read it"
        raise table.error(first_row(frame, newer), problem)
    decided = read_results(table, frame, codes)
    optional = [name for name in numbers if name not in (*REQUIRED, *COMPARED_SCORES)]
    unused = [name for name in optional if 0 < len(frame) == frame[name].null_count()]
    winner = frame.get_column("winner", default=None)
    frame = frame.drop(*results, FORMAT_COLUMN, *unused, strict=False).with_columns(decided)
    frame = with_both_bad(table, frame, winner, codes)
    if SCORE_SIDES[0] in results and "order_known" not in frame:
        return frame.with_columns(order_known=0.0)
    return frame


def _no_models(table: Table, name: str) -> InputError:
    if table.tool:
        return InputError(
            f"{table.source} does not say whose answer {table.tool} showed on the left, which is "
            "the first name in the Pairwise tag's toName. Map that model with --column "
            "model_a=data.KEY, and the other with --column model_b=data.KEY"
        )
    return InputError(
        f"{table.source} has no {name} column (it has {listed(table.given, 12) or 'none'}). For "
        f"the two sides of a vote, map it with --column {name}=NAME; for the better and the worse "
        "model, use --column winner=NAME --column loser=NAME; and for one model's score a row, "
        "--column score=NAME with prompt_id and model"
    )
