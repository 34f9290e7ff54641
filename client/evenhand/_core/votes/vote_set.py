"""A set of votes in the form that the wire carries: numbers, and tables of names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from evenhand._core.votes.columns import (
    COLUMN_TYPES,
    NAME_TABLES,
    PROMPT_NAMES,
    check_shape,
    check_values,
    model_names,
    row_from_zero,
)
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.times import as_datetimes
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog

# A sheet's verdicts are votes of this judge. The fingerprint marks them once they are saved.
LABELLER, SHEET_FINGERPRINT = "human", "evenhand-sheet"
# Label Studio's annotators have only numbers, so a fingerprint marks them as people too.
LABEL_STUDIO_FINGERPRINT = "label-studio"
PEOPLES_FINGERPRINTS = {SHEET_FINGERPRINT, LABEL_STUDIO_FINGERPRINT}


@dataclass(frozen=True)
class VoteSet:
    catalog: Catalog
    columns: Columns
    # By prompt id; empty where the ids are the prompts' only names.
    prompt_names: Sequence[str] = ()
    # The controls that only some votes have columns for, each with the error to give if it is used.
    # Dates that could not be read are here too, under `UNREAD_TIMES`.
    unusable: Mapping[str, str] = field(default_factory=dict)
    # Whether some judges are only named after their files, and so may well be one and the same.
    judges_are_guessed: bool = False
    # The gold judge, if a sheet of labels was read, even an empty one.
    gold: str | None = None

    @classmethod
    def checked(
        cls,
        catalog: Catalog,
        columns: Columns,
        prompt_names: Sequence[str] = (),
        unusable: Mapping[str, str] | None = None,
        where: Callable[[int], str] = row_from_zero,
    ) -> Self:
        """A valid set with its own copy of each column. `where` names a row in an error."""
        check_shape(columns)
        catalog.vote_count = len(columns["outcome"])
        catalog.num_models = len(catalog.models) or catalog.num_models
        check_values(columns, catalog, where)
        names = [name for name in COLUMN_TYPES if name in columns]
        names += [name for name in columns if name.startswith(FEATURE)]
        own = {name: np.array(columns[name], COLUMN_TYPES.get(name, float)) for name in names}
        if "time" in own:  # A file holds microseconds, and must give back the same votes.
            own["time"].round(6, out=own["time"])
        return cls(catalog, own, prompt_names, unusable or {})

    @classmethod
    def from_wire(cls, catalog: Catalog, columns: Columns, judges_are_guessed: bool) -> Self:
        """The inverse of `wire_columns`. It does not check the votes again."""
        numbers = {name: column for name, column in columns.items() if name != PROMPT_NAMES}
        names = columns[PROMPT_NAMES].tolist() if PROMPT_NAMES in columns else ()
        return cls(catalog, numbers, names, judges_are_guessed=judges_are_guessed)

    def table(self, column: str) -> Sequence[str]:
        """The names that a column's ids stand for; empty for a column of plain numbers."""
        if column in ("model_a", "model_b"):
            return model_names(self.catalog)
        if column == "prompt_id":
            return self.prompt_names
        return list(getattr(self.catalog, NAME_TABLES[column])) if column in NAME_TABLES else ()

    def with_order_unknown(self) -> Self:
        """A copy in which A is not known to have been shown first in any vote."""
        unknown = np.zeros(self.catalog.vote_count, bool)
        return replace(self, columns=self.columns | {"order_known": unknown})

    def sheet_judge(self) -> str | None:
        """The judge whose votes came from a sheet of labels, now or before they were saved."""
        return LABELLER if SHEET_FINGERPRINT in self.catalog.judge_fingerprints else self.gold

    def wire_columns(self, with_prompt_names: bool = True) -> Columns:
        """The columns as an upload has them, with the table of prompts as one more."""
        if not (with_prompt_names and self.prompt_names):
            return self.columns
        return self.columns | {PROMPT_NAMES: np.array(self.prompt_names, object)}

    def named_columns(self) -> Columns:
        """The columns as a file has them, with names in place of ids, and dates for times."""
        named = {}
        for name, column in self.columns.items():
            title = f"{name.removeprefix(FEATURE)}_difference" if name.startswith(FEATURE) else name
            table = self.table(name)
            named[title] = np.array(table, object)[column] if table else column
        if "time" in named:
            named["time"] = as_datetimes(named["time"])
        return named
