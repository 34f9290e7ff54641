"""A set of votes."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand._errors import InputError
from evenhand._text import quoted
from evenhand._vote_rules import (
    COLUMN_TYPES,
    check_shape,
    check_values,
    model_names,
    row_from_zero,
)
from evenhand._wire import Columns
from evenhand.v1.comparisons_pb2 import Catalog

if TYPE_CHECKING:
    import pandas as pd

# A list, a NumPy array, a tensor on any device, or a column of a DataFrame.
Column = Iterable[Any]


class Comparisons:
    """Votes, one entry a vote in each column. They are checked here, once.

    Models are names, indexed in sorted order, or ids from 0 to `num_models` − 1. `model_a` was
    shown first. `outcome` is the probability that A wins; None or NaN is an abstention.
    """

    def __init__(
        self,
        model_a: Column,
        model_b: Column,
        outcome: Column,
        *,
        length_difference: Column | None = None,
        length_a: Column | None = None,
        length_b: Column | None = None,
        prompt_id: Column | None = None,
        judge: Column | None = None,
        weight: Column | None = None,
        category: Column | None = None,
        headers_a: Column | None = None,
        headers_b: Column | None = None,
        lists_a: Column | None = None,
        lists_b: Column | None = None,
        bold_a: Column | None = None,
        bold_b: Column | None = None,
        order_known: Column | None = None,
        num_models: int | None = None,
    ) -> None:
        given = locals()
        columns = {n: _array(n, given[n]) for n in COLUMN_TYPES if given[n] is not None}
        check_shape(columns)
        catalog, prompt_names = Catalog(), list[str]()
        _encode_models(columns, catalog, num_models)
        for name, table in (("judge", catalog.judges), ("category", catalog.categories)):
            if name in columns:
                table.extend(_encode_names(columns, name))
        if "prompt_id" in columns and not _are_small_ids(columns["prompt_id"]):
            prompt_names = _encode_names(columns, "prompt_id")
        columns = {name: _numbers(name, column) for name, column in columns.items()}
        self._adopt(catalog, columns, prompt_names, row_from_zero)

    @classmethod
    def _from_encoded(
        cls,
        catalog: Catalog,
        columns: Columns,
        prompt_names: Sequence[str],
        where: Callable[[int], str] = row_from_zero,
    ) -> Self:
        votes = cls.__new__(cls)
        check_shape(columns)
        votes._adopt(catalog, columns, prompt_names, where)
        return votes

    def _adopt(
        self,
        catalog: Catalog,
        columns: Columns,
        prompt_names: Sequence[str],
        where: Callable[[int], str],
    ) -> None:
        catalog.vote_count = len(columns["outcome"])
        catalog.num_models = len(catalog.models) or catalog.num_models
        check_values(columns, catalog, where)
        self._catalog, self._prompt_names = catalog, prompt_names
        self._columns = {
            name: np.ascontiguousarray(columns[name], dtype)
            for name, dtype in COLUMN_TYPES.items()
            if name in columns
        }

    def __len__(self) -> int:
        return self._catalog.vote_count

    def __repr__(self) -> str:
        return f"<Comparisons: {len(self):,} votes, {self._catalog.num_models:,} models>"

    @property
    def models(self) -> list[str]:
        """Names in the order of their ids."""
        return model_names(self._catalog)

    @property
    def abstentions(self) -> int:
        return int(np.isnan(self._columns["outcome"]).sum())

    def to_pandas(self) -> "pd.DataFrame":
        from evenhand._tables import to_pandas

        return to_pandas(self._named_columns())

    def write(self, path: str | PathLike[str]) -> None:
        """Save as .csv, .tsv, .jsonl or .parquet, in the form that `read` takes."""
        from evenhand._vote_files import write_votes

        write_votes(self._named_columns(), path)

    def _named_columns(self) -> Columns:
        tables = {
            "model_a": self.models,
            "model_b": self.models,
            "judge": self._catalog.judges,
            "category": self._catalog.categories,
            "prompt_id": self._prompt_names,
        }
        return {
            name: np.array(list(tables[name]), object)[column] if tables.get(name) else column
            for name, column in self._columns.items()
        }


def _array(name: str, column: Any) -> NDArray[Any]:
    if hasattr(column, "detach"):  # A tensor, perhaps on a GPU or in a type that NumPy lacks.
        column = column.detach().cpu()
        column = column.double() if column.is_floating_point() else column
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
            if not isinstance(value, str | int | float) or value == "" or value != value:
                row = next(row for row, other in enumerate(column) if other is value)
                raise InputError(f"{row_from_zero(row)}: {name} is empty; it must be a name")
            spelling[value] = str(value)
    table = sorted(set(spelling.values()))
    place = {text: index for index, text in enumerate(table)}
    ids = {value: place[text] for value, text in spelling.items()}
    for name, column in values.items():
        columns[name] = np.fromiter(map(ids.__getitem__, column), np.int32, len(column))
    return table


def _numbers(name: str, column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind in "iuf" or (column.dtype == bool and name == "order_known"):
        return column
    numbers = np.empty(len(column))
    for row, value in enumerate(column.tolist()):
        try:
            numbers[row] = np.nan if value is None or str(value) == "<NA>" else float(value)
        except (TypeError, ValueError):
            message = f"{row_from_zero(row)}: {name} is {quoted(value)}; it must be a number"
            raise InputError(message) from None
    return numbers
