"""Reads a table's cells as names, however people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from evenhand._core.text import from_spreadsheet_safe, quoted
from evenhand._files.cells.table import ROW, Table, first_row

_TOTALS = re.compile(r"(grand |sub ?)?totals?:?|sum|average|mean", re.IGNORECASE)
_INVISIBLE = " \t\r\n\u00a0\u200b\u2009\u202f\u3000\ufeff"


def read_names(
    table: Table, names: Sequence[str], others: Sequence[str], required: Sequence[str]
) -> pl.DataFrame:
    """A frame of the `names` columns as clean text and `others` unchanged, without empty rows.

    Columns that the table lacks are left out, and so are optional name columns that are wholly
    empty. A `required` column that remains must be filled in every row.
    """
    frame = table.frame([*names, *others])
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise table.error(frame[ROW][0], f"{column.name} must hold one name or number a row")
    names = [name for name in names if name in frame]
    frame = frame.with_columns(_clean_names(table, frame[name]) for name in names)
    frame = _without_empty_rows(frame, names[0])
    _refuse_totals(table, frame, [name for name in names if name != "winner"])
    optional = (name for name in names if name not in ("model_a", "model_b", "winner", "loser"))
    frame = frame.drop([name for name in optional if 0 < len(frame) == frame[name].null_count()])
    for name in required:
        if name in frame and frame[name].has_nulls():
            problem = f"{name} is empty; fill it in or, if the row is a note or a total, remove it"
            raise table.error(first_row(frame, frame[name].is_null()), problem)
    return frame


def clean_name(table: Table, text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip(_INVISIBLE)
    if table.separator is None:
        return name
    if text.startswith(" ") and re.fullmatch(r'".*"', name):  # A space after the separator.
        name = name[1:-1].replace('""', '"')
    return from_spreadsheet_safe(name)


def _clean_names(table: Table, column: pl.Series) -> pl.Series:
    column = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    distinct = column.drop_nulls().unique()
    if column.name in ("prompt_id", "voter") and distinct.str.contains(r"^\d+(\.0)?$").all():
        return column.str.strip_suffix(".0")  # Ids that have been through a column of floats.
    unusual = distinct.filter(~distinct.str.contains(r"^[0-9A-Za-z]([ -~]*[!-~])?$"))
    cleaned = {text: clean_name(table, text) or None for text in unusual}
    changed = {text: name for text, name in cleaned.items() if name != text}
    return column.replace(changed) if changed else column


def _without_empty_rows(frame: pl.DataFrame, any_name: str) -> pl.DataFrame:
    if not frame[any_name].has_nulls():
        return frame
    filled = pl.exclude(ROW).cast(pl.String).str.contains(r"\S").fill_null(False)
    return frame.filter(pl.any_horizontal(filled))


def _refuse_totals(table: Table, frame: pl.DataFrame, names: Sequence[str]) -> None:
    """Raises if the last row has a name such as "Total" that no other row has."""
    if len(frame) <= 2:
        return
    for name in names:
        text = frame[name][-1]
        if text and _TOTALS.fullmatch(text) and (frame[name] == text).sum() == 1:
            problem = f"{name} is {quoted(text)}, so this looks like a totals row; remove it"
            raise table.error(frame[ROW][-1], problem)
