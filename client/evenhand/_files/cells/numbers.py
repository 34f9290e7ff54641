"""Reads cells as numbers, however people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from evenhand._core.text import quoted
from evenhand._core.votes.columns import COLUMN_TYPES, FLAGS
from evenhand._files.cells.table import ROW, Table, first_row

MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
_BOOLEANS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_MAY_BE_PERCENT = ("outcome", "score", "score_a", "score_b")
_SCORE_HINT = ", pass or fail; or say what it is worth with --values CODE=NUMBER"
_HINTS = {
    "outcome": "; for words such as A, B and tie, name the column winner",
    **dict.fromkeys(["score", "score_a", "score_b"], _SCORE_HINT),
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(
    table: Table, frame: pl.DataFrame, beside: Iterable[pl.Series] = ()
) -> pl.DataFrame:
    """Parses each column but `ROW` as Float64. The columns `beside` help find the decimal mark."""
    given = frame.drop(ROW)
    plain = given.select(pl.all().cast(pl.Float64, strict=False).fill_nan(None))
    texts = [column for column in given if column.dtype == pl.String]
    unusual = [column for column in texts if plain[column.name].null_count() > column.null_count()]
    # In a file with semicolons, tabs or decimal commas, 1.234 may mean 1234.
    is_european = table.separator in (";", "\t")
    marks = _decimal_marks([*texts, *beside]) if unusual or is_european else set()
    if is_european or "," in marks:
        unusual += [each for each in texts if each.str.contains(f"^{_AMBIGUOUS.pattern}$").any()]
    elif not marks:
        marks = {"."}
    for column in unusual:
        values = {}
        for text in column.drop_nulls().unique(maintain_order=True):
            try:
                values[text] = _parse_number(text, column.name, marks)
            except ValueError as problem:
                row = first_row(frame, column == text)
                raise table.error(row, f"{column.name} is {quoted(text)}; {problem}") from None
        read = column.replace_strict(values, default=None, return_dtype=pl.Float64)
        plain = plain.with_columns(read)
    return plain


def _decimal_marks(columns: Iterable[pl.Series]) -> set[str]:
    """Which of "." and "," some cell uses unambiguously as a decimal mark, as in 0,5 or 1.25."""
    marks = set()
    for column in columns:
        for mark in ".,":
            pattern = rf"^[\s\"]*[-+]?(0?\{mark}\d+|\d+\{mark}(\d{{1,2}}|\d{{4,}}))[\s\"%]*$"
            if column.dtype == pl.String and column.str.contains(pattern).any():
                marks.add(mark)
    return marks


def _parse_number(cell: str, name: str, marks: set[str]) -> float | None:
    """Parses a cell of the column `name`. `marks` are the decimal marks that the file uses."""
    text = re.sub(r"[\s'’\"\u200b]", "", unicodedata.normalize("NFKC", cell))
    text = text.replace("−", "-").casefold()
    if text in MISSING_VALUES:
        return None
    is_own_control = name not in COLUMN_TYPES
    if text in _BOOLEANS and (is_own_control or name in ("outcome", *FLAGS)):
        return _BOOLEANS[text]
    scale = 100 if name in _MAY_BE_PERCENT and text.endswith("%") else 1
    text = text.removesuffix("%") if scale > 1 else text
    used = [character for character in text if character in ".,"]
    if _AMBIGUOUS.fullmatch(text) and name != "outcome":
        if len(marks) != 1:
            raise ValueError("its mark could be for decimals or thousands, so write it without one")
        decimal = next(iter(marks))
    elif re.fullmatch(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})+", text):
        decimal = "," if used[0] == "." else "."
    else:
        decimal = used[-1] if used else "."
    is_misgrouped = len(set(used)) > 1 and not re.match(r"[-+]?\d{1,3}([.,]\d{3})+[.,]", text)
    try:
        if "_" in text or is_misgrouped:
            raise ValueError
        value = float(text.replace("," if decimal == "." else ".", "").replace(",", "."))
    except ValueError:
        wanted = "true or false" if name in (*FLAGS, "grader_failed") else "a number"
        raise ValueError(f"it must be {wanted}{_HINTS.get(name, '')}") from None
    return None if math.isnan(value) else value / scale
