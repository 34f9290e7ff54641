"""The columns of a set of votes, and the checks on them that the SDK and the gateway share."""

import re
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.votes.controls import FEATURE, STYLES, check_feature_names, features_in
from evenhand._core.votes.times import LATEST_TIME
from evenhand._core.wire.chunks import DTYPES, Columns
from evenhand.v1.comparisons_pb2 import Catalog, VoteColumns

PROMPT_NAMES = "prompt_names"
# Every column but users' own controls, which `controls.FEATURE` marks.
COLUMN_TYPES = {
    field.name: DTYPES[field.type]
    for field in VoteColumns.DESCRIPTOR.fields
    if field.name not in (PROMPT_NAMES, "features")
}
REQUIRED = ("model_a", "model_b", "outcome")
# The columns of ids other than the models', each with its table of names in the `Catalog`.
NAME_TABLES = {
    "judge": "judges",
    "category": "categories",
    "judge_fingerprint": "judge_fingerprints",
    "voter": "voters",
    "criterion": "criteria",
}
# In these columns, names that differ only in letter case are different names.
CASE_MATTERS = ("judge_fingerprint", "voter")
NO_NAME = "(none)"
# The id of an unknown voter, where voters are sent without their names.
UNKNOWN_VOTER = -1
# More judges than this are a crowd of voters.
LARGEST_PANEL = 64
FLAGS = tuple(name for name, kind in COLUMN_TYPES.items() if kind == np.dtype(bool))
COMPARED_SCORES = ("compared_score_a", "compared_score_b")
# These say more about a vote without making it another one, so a check for repeats ignores them.
ANNOTATIONS = ("time", "both_bad", "both_bad_unknown")
# Not a column: `contents_of` adds this marker if every vote is mechanical.
ALL_MECHANICAL = "#all_mechanical"
# The value that fills a column which only some of the joined sets have.
WHEN_ABSENT: dict[str, float | str] = {
    "weight": 1.0,
    **dict.fromkeys(FLAGS, 0.0),
    "order_known": 1.0,
    **dict.fromkeys((*COMPARED_SCORES, "time"), np.nan),
    **dict.fromkeys(NAME_TABLES, NO_NAME),
}
_OUTCOMES = (
    "from 0 to 1, where 1 means that A wins, or empty for an abstention. A column of codes goes in "
    "as winner, with values to say what each means"
)
_TIMES = "from 1970 to 2099, or empty. A number counts seconds since 1970, not milliseconds"
# Far above any real length or count, and low enough that sums of squares stay exact enough.
LARGEST = 1e12
# The difference of two scores must stay finite.
LARGEST_SCORE = 1e300
# The most that a message's count of votes can hold.
MOST_COUNTED = 2**32 - 1


def row_from_zero(row: int) -> str:
    return f"row {row} (from 0)"


def model_count(catalog: Catalog) -> int:
    return len(catalog.models) or catalog.num_models


def model_names(catalog: Catalog) -> list[str]:
    return list(catalog.models) or [str(model) for model in range(catalog.num_models)]


def model_id(catalog: Catalog, name: str) -> int | None:
    """The model's id, or None. It avoids `model_names`, as an unchecked count can be billions."""
    if catalog.models:
        return list(catalog.models).index(name) if name in catalog.models else None
    is_id = re.fullmatch("0|[1-9][0-9]{0,9}", name) and int(name) < catalog.num_models
    return int(name) if is_id else None


def has_lengths(present: Collection[str]) -> bool:
    return "length_a" in present or "length_difference" in present


def has_judged_lengths(present: Collection[str]) -> bool:
    """Whether there are lengths, and votes that a judge's preference for length could affect."""
    return has_lengths(present) and ALL_MECHANICAL not in present


def contents_of(columns: Columns) -> set[str]:
    """The names of the columns, and `ALL_MECHANICAL` where that holds."""
    is_mechanical = "mechanical" in columns and columns["mechanical"].all()
    return {*columns, ALL_MECHANICAL} if is_mechanical else {*columns}


def total_weight(columns: Columns) -> float:
    if "weight" in columns:
        return float(columns["weight"].sum())
    return len(columns.get("outcome", ()))


def as_count(weight: float) -> int:
    """Rounds a total weight to a number of votes. Any weight above 0 counts as at least 1."""
    return min(max(round(weight), int(weight > 0)), MOST_COUNTED)


def check_shape(columns: Columns) -> None:
    """Refuses columns that are missing, are given for only one side, or differ in length."""
    check_feature_names(features_in(columns))
    for name in REQUIRED:
        if name not in columns:
            raise InputError(f"the column {name} is missing; votes need {', '.join(REQUIRED)}")
    for stem in ("length", *STYLES, "compared_score", "grader_failed"):
        if (f"{stem}_a" in columns) != (f"{stem}_b" in columns):
            raise InputError(f"{stem}_a and {stem}_b go together; give both or neither")
    rows = len(columns["model_a"])
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"{name.removeprefix(FEATURE)} has length {len(column)} but model_a has length "
                f"{rows}, so row {min(rows, len(column))} (from 0) is incomplete; give each "
                "one value a vote"
            )


def check_values(
    columns: Columns, catalog: Catalog, where: Callable[[int], str] = row_from_zero
) -> None:
    """Refuses the first value that is out of range. `where` names its row in the error."""

    def refuse(name: str, bad: NDArray[np.bool_], wanted: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = columns[name][row]
            found = "empty" if np.isnan(value) else f"{value:.12g}"
            title = name.removeprefix(FEATURE)
            raise InputError(f"{where(row)}: {title} is {found}; it must be {wanted}")

    def keep_within(name: str, least: float, most: float, wanted: str) -> None:
        column = columns[name]
        # The extremes are far quicker to find than the row, and a NaN spoils them both.
        if len(column) and not least <= column.min() <= column.max() <= most:
            refuse(name, ~((column >= least) & (column <= most)), wanted)

    models = model_count(catalog)
    id_counts = {"model_a": models, "model_b": models, "prompt_id": 2**31}
    id_counts |= {name: len(getattr(catalog, table)) for name, table in NAME_TABLES.items()}
    for name, column in columns.items():
        if name == "outcome":
            if len(column) and not 0 <= column.min() <= column.max() <= 1:
                refuse(name, (column < 0) | (column > 1), _OUTCOMES)
        elif name == "voter" and not catalog.voters:
            keep_within(name, UNKNOWN_VOTER, 2**31 - 1, "an id from 0, or -1 if it is unknown")
        elif name in id_counts:
            count = id_counts[name]
            wanted = f"an id from 0 to {count - 1}" if count else "an id, but none is declared"
            keep_within(name, 0, count - 1, wanted)
        elif name in FLAGS:
            refuse(name, (column != 0) & (column != 1), "true or false")
        elif name == "time":
            refuse(name, (column < 0) | (column >= LATEST_TIME), _TIMES)
        elif name in COMPARED_SCORES:
            refuse(name, np.abs(column) > LARGEST_SCORE, "a finite number, or empty")
        else:
            is_difference = name == "length_difference" or name.startswith(FEATURE)
            least = -LARGEST if is_difference else 0
            keep_within(name, least, LARGEST, f"a finite number from {least:g} to {LARGEST:g}")
    if "both_bad" in columns:
        is_no_tie = (columns["both_bad"] != 0) & (columns["outcome"] != 0.5)
        refuse("outcome", is_no_tie, "0.5, a tie, where both_bad is true")
    if "length_a" in columns and "length_difference" in columns:
        computed = np.subtract(columns["length_a"], columns["length_b"], dtype=np.float64)
        agree = np.isclose(columns["length_difference"], computed)
        refuse("length_difference", ~agree, "length_a minus length_b, or be left out")
