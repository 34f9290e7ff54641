"""Reads a table's rows as votes, with each cell as a clean name or a number."""

import re
import unicodedata

import polars as pl

from evenhand._core.columns import COLUMN_TYPES, NAME_TABLES
from evenhand._core.text import from_spreadsheet_safe, quoted
from evenhand._files.numbers import read_numbers
from evenhand._files.table import ROW, Table, first_row
from evenhand._files.winners import read_winners
from evenhand._files.writing import FORMAT_COLUMN, FORMAT_VERSION

NAME_COLUMNS = ("model_a", "model_b", *NAME_TABLES, "prompt_id")
_TOTALS = re.compile(r"(grand |sub ?)?totals?:?|sum|average|mean", re.IGNORECASE)
_INVISIBLE = " \t\r\n\u00a0\u200b\u2009\u202f\u3000\ufeff"


def typed_votes(table: Table) -> pl.DataFrame:
    """Names as clean text and the rest as Float64, with null for an abstention."""
    for name in ("model_a", "model_b"):
        if not table.has(name):
            raise table.missing(name)
    if not table.has("outcome") and not table.has("winner"):
        raise table.missing("outcome")
    frame = table.frame([*COLUMN_TYPES, FORMAT_COLUMN, "winner"])
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise table.error(frame[ROW][0], f"{column.name} must hold one name or number a row")
    names = [name for name in (*NAME_COLUMNS, "winner") if name in frame.columns]
    frame = frame.with_columns(_names(table, frame[name]) for name in names)
    frame = _without_empty_rows(frame)
    _refuse_totals(table, frame)
    frame = frame.with_columns(read_numbers(table, frame.drop(names)))
    if FORMAT_COLUMN in frame.columns and (newer := frame[FORMAT_COLUMN] > FORMAT_VERSION).any():
        raise table.error(
            first_row(frame, newer), "a newer Evenhand wrote this; upgrade to read it"
        )
    if "winner" in names:
        given = pl.col("outcome") if table.has("outcome") else pl.lit(None, pl.Float64)
        needed = frame.with_columns(winner=pl.when(given.is_null()).then("winner"))
        frame = frame.with_columns(outcome=given.fill_null(read_winners(table, needed)))

    optional = [name for name in COLUMN_TYPES if name not in ("model_a", "model_b", "outcome")]
    unused = [n for n in optional if n in frame.columns and 0 < len(frame) == frame[n].null_count()]
    frame = frame.drop("winner", FORMAT_COLUMN, *unused, strict=False)
    for name in ("model_a", "model_b", "judge", "prompt_id"):
        if name in frame.columns and frame[name].has_nulls():
            raise table.error(
                first_row(frame, frame[name].is_null()),
                f"{name} is empty; fill it in or, if the row is a note or a total, remove it",
            )
    return frame


def clean_name(table: Table, text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip(_INVISIBLE)
    if table.separator is None:
        return name
    if text.startswith(" ") and re.fullmatch(r'".*"', name):  # A space after the separator.
        name = name[1:-1].replace('""', '"')
    return from_spreadsheet_safe(name)


def _names(table: Table, column: pl.Series) -> pl.Series:
    column = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    distinct = column.drop_nulls().unique()
    if column.name == "prompt_id" and distinct.str.contains(r"^\d+(\.0)?$").all():
        return column.str.strip_suffix(".0")  # Ids that have been through a column of floats.
    unusual = distinct.filter(~distinct.str.contains(r"^[0-9A-Za-z]([ -~]*[!-~])?$"))
    changed = {
        text: name or None
        for text in unusual
        if (name := clean_name(table, text)) != text or not name
    }
    return column.replace(changed) if changed else column


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if not frame["model_a"].has_nulls():
        return frame
    filled = pl.exclude(ROW).cast(pl.String).str.contains(r"\S").fill_null(False)
    return frame.filter(pl.any_horizontal(filled))


def _refuse_totals(table: Table, frame: pl.DataFrame) -> None:
    for last in frame.tail(1).iter_rows(named=True):
        for name in NAME_COLUMNS:
            text = last.get(name)
            if (
                text
                and _TOTALS.fullmatch(text)
                and len(frame) > 2
                and (frame[name] == text).sum() == 1
            ):
                problem = f"{name} is {quoted(text)}, so this looks like a totals row; remove it"
                raise table.error(last[ROW], problem)
