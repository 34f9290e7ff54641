"""Reads a table's cells as names, numbers and winners, however people spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from evenhand._readers.table import ROW, Table
from evenhand._text import from_spreadsheet_safe, quoted
from evenhand._vote_files import FORMAT_COLUMN, FORMAT_VERSION
from evenhand._vote_rules import COLUMN_TYPES

NAME_COLUMNS = ("model_a", "model_b", "judge", "category", "prompt_id")
_NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
_TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_WINNERS = {
    **dict.fromkeys(["a", "modela", "answera", "responsea", "model1", "left", "first"], 1.0),
    **dict.fromkeys(["b", "modelb", "answerb", "responseb", "model2", "right", "second"], 0.0),
    **dict.fromkeys(["tie", "draw", "equal", "tiebothbad", "bothbad", "bothgood", "both"], 0.5),
}
_TOTALS = re.compile(r"(grand |sub ?)?totals?:?|sum|average|mean", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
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
    frame = frame.with_columns(_numbers(table, frame, frame.drop(ROW, *names)))
    if FORMAT_COLUMN in frame.columns and (newer := frame[FORMAT_COLUMN] > FORMAT_VERSION).any():
        raise table.error(
            _first_row(frame, newer), "a newer Evenhand wrote this; upgrade to read it"
        )
    if "winner" in names:
        given = pl.col("outcome") if table.has("outcome") else pl.lit(None, pl.Float64)
        needed = frame.with_columns(winner=pl.when(given.is_null()).then("winner"))
        frame = frame.with_columns(outcome=given.fill_null(_winners(table, needed)))

    optional = [name for name in COLUMN_TYPES if name not in ("model_a", "model_b", "outcome")]
    unused = [n for n in optional if n in frame.columns and 0 < len(frame) == frame[n].null_count()]
    frame = frame.drop("winner", FORMAT_COLUMN, *unused, strict=False)
    for name in NAME_COLUMNS:
        if name != "category" and name in frame.columns and frame[name].has_nulls():
            raise table.error(
                _first_row(frame, frame[name].is_null()),
                f"{name} is empty; fill it in or, if the row is a note or a total, remove it",
            )
    return frame


def _first_row(frame: pl.DataFrame, chosen: pl.Series) -> int:
    return int(frame[ROW].filter(chosen)[0])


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


def _numbers(table: Table, frame: pl.DataFrame, given: pl.DataFrame) -> Iterable[pl.Series]:
    plain = given.select(pl.all().cast(pl.Float64, strict=False).fill_nan(None))
    texts = [column for column in given if column.dtype == pl.String]
    unusual = [column for column in texts if plain[column.name].null_count() > column.null_count()]
    # Between semicolons, or beside decimal commas, 1.234 may well be a thousand and more.
    is_european = table.separator in (";", "\t")
    marks = _decimal_marks(texts) if unusual or is_european else set()
    if is_european or "," in marks:
        unusual += [
            column for column in texts if column.str.contains(f"^{_GROUPED.pattern}$").any()
        ]
    elif not marks:
        marks = {"."}
    for column in unusual:
        values = {}
        for text in column.drop_nulls().unique(maintain_order=True):
            try:
                values[text] = _number(text, column.name, marks)
            except ValueError as problem:
                row = _first_row(frame, column == text)
                raise table.error(row, f"{column.name} is {quoted(text)}; {problem}") from None
        read = column.replace_strict(values, default=None, return_dtype=pl.Float64)
        plain = plain.with_columns(read)
    return plain


def _decimal_marks(columns: Iterable[pl.Series]) -> set[str]:
    """The marks that some cell can only be using as a decimal mark."""
    return {
        mark
        for column in columns
        for mark in ".,"
        if column.str.contains(
            rf"^[\s\"]*[-+]?(0?\{mark}\d+|\d+\{mark}(\d{{1,2}}|\d{{4,}}))[\s\"%]*$"
        ).any()
    }


def _number(cell: str, name: str, marks: set[str]) -> float | None:
    text = (
        re.sub(r"[\s'’\"\u200b]", "", unicodedata.normalize("NFKC", cell))
        .replace("−", "-")
        .casefold()
    )
    if text in _NOTHING:
        return None
    if name in ("outcome", "order_known") and text in _TRUTH:
        return _TRUTH[text]
    scale = 100 if name == "outcome" and text.endswith("%") else 1
    text = text.removesuffix("%") if scale > 1 else text
    used = [character for character in text if character in ".,"]
    if _GROUPED.fullmatch(text) and name != "outcome":
        if len(marks) != 1:
            raise ValueError("its mark could be for decimals or thousands, so write it without one")
        decimal = next(iter(marks))
    elif re.fullmatch(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})+", text):
        decimal = "," if used[0] == "." else "."
    else:
        decimal = used[-1] if used else "."
    try:
        if "_" in text or (
            len(set(used)) > 1 and not re.match(r"[-+]?\d{1,3}([.,]\d{3})+[.,]", text)
        ):
            raise ValueError
        value = float(text.replace("," if decimal == "." else ".", "").replace(",", "."))
    except ValueError:
        hint = "; for words such as A, B and tie, name the column winner" * (name == "outcome")
        wanted = "true or false" if name == "order_known" else "a number"
        raise ValueError(f"it must be {wanted}{hint}") from None
    return None if math.isnan(value) else value / scale


def _winners(table: Table, frame: pl.DataFrame) -> pl.Series:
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
    abstained = winner.str.to_lowercase().is_in([*_NOTHING, "error", "abstain"]).fill_null(True)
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
            raise table.error(_first_row(frame, chosen), f"winner is {found}, {problem}")
    return outcome.alias("outcome")
