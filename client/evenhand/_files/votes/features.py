"""Reads the columns that could be users' own controls: NAME_a with NAME_b, or NAME_difference.

Most such columns are never used, and many hold text. So a bad one raises no error here. Its message
is kept, and raised only if a task names that control.
"""

from collections.abc import Iterable

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import LARGEST
from evenhand._core.votes.controls import FEATURE, features_in, is_feature_name
from evenhand._files.cells.numbers import read_numbers
from evenhand._files.cells.table import ROW, Table, first_row

_ENDINGS = ("a", "b", "difference")


def with_features(table: Table, votes: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str]]:
    """Adds A's value minus B's for each usable feature. Also returns why others are unusable."""
    unusable = {}
    parts = (column.rpartition("_") for column in features_in(table.names))
    for name in sorted({stem for stem, _, end in parts if stem and end in _ENDINGS}):
        try:
            votes = votes.with_columns(_difference(table, name, votes[ROW]).alias(FEATURE + name))
        except InputError as problem:
            unusable[name] = str(problem)
    return votes, unusable


def _difference(table: Table, name: str, rows: pl.Series) -> pl.Series:
    a, b, difference = (f"{name}_{part}" for part in _ENDINGS)
    found = [column for column in (a, b, difference) if table.has(FEATURE + column)]
    if (a in found) != (b in found):
        raise InputError(f"{table.source}: {a} and {b} go together; give both, or {difference}")
    cells = table.frame(FEATURE + column for column in found)
    cells = cells.rename(lambda column: column.removeprefix(FEATURE))
    if len(cells) != len(rows):
        cells = cells.filter(pl.col(ROW).is_in(rows.implode()))
    for column in cells.drop(ROW):
        if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Null)):
            raise InputError(f"{table.source}: {column.name} must hold one number a row")
    others = ["outcome", "length_a", "length_b"] if table.separator else []
    values = read_numbers(table, cells, beside=table.frame(others))
    for column in values:
        if (bad := (column.abs() > LARGEST / 2).fill_null(True)).any():
            value = column.filter(bad)[0]
            raise table.error(
                first_row(cells, bad),
                f"{column.name} is {'empty' if value is None else value}; to control for {name}, "
                f"every vote needs a finite number within ±{LARGEST / 2:g}",
            )
    if a not in found:
        return values[difference]
    computed = values[a] - values[b]
    if difference in found and (bad := ~computed.is_close(values[difference], abs_tol=1e-9)).any():
        raise table.error(first_row(cells, bad), f"{difference} is not {a} minus {b}; remove one")
    return computed


def numeric_columns(table: Table, names: Iterable[str]) -> dict[str, pl.Series]:
    """The named columns that hold only numbers, parsed. The table has one row for each answer."""
    found = {}
    for name in sorted(filter(is_feature_name, names)):
        try:
            column = name if table.has(name) else FEATURE + name
            (values,) = read_numbers(table, table.frame([column]))
        except (InputError, pl.exceptions.PolarsError):
            continue
        if values.is_finite().any():
            found[name] = values
    return found
