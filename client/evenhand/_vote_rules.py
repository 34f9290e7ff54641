"""What makes columns valid votes. The SDK and the gateway both check with this."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._errors import InputError
from evenhand._wire import DTYPES, Columns
from evenhand.v1.comparisons_pb2 import Catalog, VoteColumns

PROMPT_NAMES = "prompt_names"
COLUMN_TYPES = {
    field.name: DTYPES[field.type]
    for field in VoteColumns.DESCRIPTOR.fields
    if field.name != PROMPT_NAMES
}
REQUIRED = ("model_a", "model_b", "outcome")
STYLES = ("headers", "lists", "bold")
STYLE_COLUMNS = tuple(f"{style}_{side}" for style in STYLES for side in "ab")
# Far above any real length or count, and low enough that sums of squares stay exact enough.
LARGEST = 1e12


def row_from_zero(row: int) -> str:
    return f"row {row} (from 0)"


def model_names(catalog: Catalog) -> list[str]:
    return list(catalog.models) or [str(model) for model in range(catalog.num_models)]


def has_lengths(present: Collection[str]) -> bool:
    return "length_a" in present or "length_difference" in present


def check_shape(columns: Columns) -> None:
    for name in REQUIRED:
        if name not in columns:
            raise InputError(f"the column {name} is missing; votes need {', '.join(REQUIRED)}")
    for stem in ("length", *STYLES):
        if (f"{stem}_a" in columns) != (f"{stem}_b" in columns):
            raise InputError(f"{stem}_a and {stem}_b go together; give both or neither")
    rows = len(columns["model_a"])
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"{name} has length {len(column)} but model_a has length {rows}, so row "
                f"{min(rows, len(column))} (from 0) is incomplete; give each one value a vote"
            )


def check_values(
    columns: Columns, catalog: Catalog, where: Callable[[int], str] = row_from_zero
) -> None:
    def refuse(name: str, bad: NDArray[np.bool_], wanted: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = columns[name][row]
            found = "empty" if np.isnan(value) else f"{value:.12g}"
            raise InputError(f"{where(row)}: {name} is {found}; it must be {wanted}")

    models = len(catalog.models) or catalog.num_models
    id_counts = {
        "model_a": models,
        "model_b": models,
        "judge": len(catalog.judges),
        "category": len(catalog.categories),
        "prompt_id": 2**31,
    }
    for name, column in columns.items():
        if name == "outcome":
            refuse(name, (column < 0) | (column > 1), "from 0 to 1, or empty for an abstention")
        elif name in id_counts:
            count = id_counts[name]
            wanted = f"an id from 0 to {count - 1}" if count else "an id, but none is declared"
            refuse(name, _outside(column, 0, count - 1), wanted)
        elif name == "order_known":
            refuse(name, (column != 0) & (column != 1), "true or false")
        else:
            least = -LARGEST if name == "length_difference" else 0
            wanted = f"a finite number from {least:g} to {LARGEST:g}"
            refuse(name, _outside(column, least, LARGEST), wanted)
    if "length_a" in columns and "length_difference" in columns:
        computed = np.subtract(columns["length_a"], columns["length_b"], dtype=np.float64)
        agree = np.isclose(columns["length_difference"], computed)
        refuse("length_difference", ~agree, "length_a minus length_b, or be left out")


def _outside(column: NDArray[Any], least: float, most: float) -> NDArray[np.bool_]:
    return ~((column >= least) & (column <= most))
