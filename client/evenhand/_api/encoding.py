"""Turns the lists, arrays and tensors that a program holds into a checked set of votes."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.columns import FLAGS, NAME_TABLES, NO_NAME, check_shape, row_from_zero
from evenhand._core.votes.controls import FEATURE, check_feature_names
from evenhand._core.votes.times import as_seconds
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog

_SURROGATE = re.compile("[\ud800-\udfff]")
_DATES = (str, date, np.datetime64)


def encode(given: Mapping[str, Any], features: Any, num_models: int | None) -> VoteSet:
    """Checks the columns and builds a `VoteSet`, with names replaced by ids into sorted tables."""
    if not hasattr(features, "items"):
        raise InputError("features must be a dict from each name to its column")
    own = dict(features.items())
    check_feature_names(own)
    columns = {name: _array(name, column) for name, column in given.items()}
    columns |= {FEATURE + name: _array(name, column) for name, column in own.items()}
    check_shape(columns)
    catalog, prompt_names = Catalog(), list[str]()
    _encode_models(columns, catalog, num_models)
    for name, table in NAME_TABLES.items():
        if name in columns:
            getattr(catalog, table).extend(_encode_names(columns, name))
    if "prompt_id" in columns and not _are_small_ids(columns["prompt_id"]):
        prompt_names = _encode_names(columns, "prompt_id")
    if "time" in columns:
        columns["time"] = _seconds(columns["time"])
    columns = {name: _numbers(name.removeprefix(FEATURE), c) for name, c in columns.items()}
    return VoteSet.checked(catalog, columns, prompt_names)


def _array(name: str, column: Any) -> NDArray[Any]:
    if hasattr(column, "detach"):  # A tensor, perhaps on a GPU or in a type that NumPy lacks.
        column = column.detach().cpu()
        column = column.double() if column.is_floating_point() else column
    if getattr(getattr(column, "dtype", None), "tz", None):  # pandas' times with a zone.
        column = column.to_numpy("datetime64[us]")
    if isinstance(column, Iterable) and not hasattr(column, "__len__"):
        column = list(column)
    try:
        # NumPy would turn the None or NaN among names into one more name.
        mixed = isinstance(column, list | tuple) and str in set(map(type, column))
        array = np.asarray(column, dtype=object if mixed else None)
    except ValueError:
        array = np.empty(())
    if array.ndim != 1:
        raise InputError(f"{name} must be a flat list, array or tensor with one value a vote")
    return array


def _are_small_ids(column: NDArray[Any]) -> bool:
    return column.dtype.kind in "iu" and not ((column < 0) | (column >= 2**31)).any()


def _encode_models(columns: Columns, catalog: Catalog, num_models: int | None) -> None:
    if num_models is not None and not (
        isinstance(num_models, int | np.integer) and 0 <= num_models < 2**31
    ):
        raise InputError(f"num_models is {num_models}; it must be a whole number from 0 up")
    sides = ("model_a", "model_b")
    named = [len(columns[side]) > 0 and isinstance(columns[side][0], str) for side in sides]
    if named[0] != named[1]:
        raise InputError("model_a and model_b must both hold names, or both hold ids")
    if named[0]:
        catalog.models.extend(_encode_names(columns, *sides))
        if num_models not in (None, len(catalog.models)):
            raise InputError(
                f"num_models is {num_models} but the votes name {len(catalog.models)}; "
                "leave it out when models are named"
            )
        return
    for side in sides:
        ids = columns[side] = _numbers(side, columns[side])
        if ids.dtype.kind == "f" and (bad := ~np.isfinite(ids) | (ids != np.floor(ids))).any():
            row = int(bad.argmax())
            raise InputError(f"{row_from_zero(row)}: {side} is {ids[row]}; it must be a whole id")
    if num_models is None:
        highest = max(int(columns[side].max()) for side in sides) if len(ids) else -1
        num_models = min(max(highest + 1, 0), 2**31 - 1)
    catalog.num_models = int(num_models)


def _encode_names(columns: Columns, *names: str) -> list[str]:
    """Replace these columns by ids into one sorted table, which is returned."""
    values = {name: columns[name].tolist() for name in names}
    spelling: dict[Any, str] = {}
    for name, column in values.items():
        for value in dict.fromkeys(column):
            is_empty = not isinstance(value, str | int | float) or value == "" or value != value
            if is_empty and name != "voter":
                row = next(row for row, other in enumerate(column) if other is value)
                raise InputError(f"{row_from_zero(row)}: {name} is empty; it must be a name")
            spelling[value] = NO_NAME if is_empty else str(value)
            if _SURROGATE.search(spelling[value]):
                raise InputError(
                    f"{row_from_zero(column.index(value))}: {name} is {quoted(value)}, which has "
                    "half of a character; decode it again from its source"
                )
    table = sorted(set(spelling.values()))
    place = {text: index for index, text in enumerate(table)}
    ids = {value: place[text] for value, text in spelling.items()}
    for name, column in values.items():
        columns[name] = np.fromiter(map(ids.__getitem__, column), np.int32, len(column))
    return table


def _numbers(name: str, column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind in "iuf" or (column.dtype == bool and name in FLAGS):
        return column
    numbers = np.empty(len(column))
    for row, value in enumerate(column.tolist()):
        try:
            numbers[row] = np.nan if value is None or str(value) == "<NA>" else float(value)
        except (TypeError, ValueError):
            message = f"{row_from_zero(row)}: {name} is {quoted(value)}; it must be a number"
            raise InputError(message) from None
    return numbers


def _seconds(column: NDArray[Any]) -> NDArray[Any]:
    """A program's numbers are always seconds. Its dates are read as those of a file are."""
    if column.dtype.kind == "M":
        return as_seconds(column)
    if column.dtype.kind in "iuf" or not any(isinstance(cell, _DATES) for cell in column):
        return _numbers("time", column).astype(np.float64)
    import polars as pl

    from evenhand._files.cells.dates import BadTimeError, read_times

    texts = [
        None if cell is None else str(cell).encode(errors="replace").decode() for cell in column
    ]
    try:
        return read_times(pl.Series(texts, dtype=pl.String)).seconds
    except BadTimeError as problem:
        raise InputError(f"{row_from_zero(problem.index)}: time {problem}") from None
