"""The names, columns and weight of stored votes, so that a new batch is checked without them."""

from collections.abc import Collection, Iterable
from copy import copy
from typing import Any, NamedTuple, Self

from sqlalchemy import Row

from evenhand._core.errors import InputError
from evenhand._core.text import letters
from evenhand._core.votes.columns import NAME_TABLES, PROMPT_NAMES, WHEN_ABSENT, has_lengths
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.joining import check_no_new_twins
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand_server.boards.schema import pack, unpack

# Voters can be millions, and no check of a new batch needs their names.
_TABLES = ("models", *(table for table in NAME_TABLES.values() if table != "voters"))


class VoteMetadata(NamedTuple):
    catalog: Catalog
    columns: list[str]
    total_weight: float

    @classmethod
    def of(cls, catalog: Catalog, contents: Collection[str], total_weight: float) -> Self:
        """`contents` is what `contents_of` gives for the votes."""
        # Both forms of lengths give a difference, so batches of either form share that column.
        lengths = ["length_difference"] if has_lengths(contents) else []
        names = sorted({*contents, *lengths} - {PROMPT_NAMES})
        catalog = copy(catalog)
        catalog.ClearField("voters")
        return cls(catalog, names, total_weight)

    @classmethod
    def from_row(cls, row: Row[Any]) -> Self:
        return cls(unpack(Catalog, row.catalog), row.column_names, row.total_weight)

    def to_row(self) -> dict[str, Any]:
        return {
            "catalog": pack(self.catalog),
            "column_names": self.columns,
            "vote_count": self.catalog.vote_count,
            "total_weight": self.total_weight,
        }


def check_spelt_alike(board: VoteMetadata, batch: VoteMetadata) -> None:
    for table in _TABLES:
        if table != "judge_fingerprints":
            check_no_new_twins([getattr(each.catalog, table) for each in (board, batch)])


def merge_metadata(sets: Iterable[VoteMetadata]) -> VoteMetadata:
    """The metadata that these sets of votes will have once `join_sets` has joined them."""
    parts = [part for part in sets if part.catalog.vote_count]
    if len({bool(part.catalog.models) for part in parts}) > 1:
        raise InputError("a board's batches must all name their models, or all number them")
    catalog = Catalog(vote_count=sum(part.catalog.vote_count for part in parts))
    for table in _TABLES:
        names = {name for part in parts for name in getattr(part.catalog, table)}
        getattr(catalog, table).extend(sorted(names))
    numbered = max((part.catalog.num_models for part in parts), default=0)
    catalog.num_models = len(catalog.models) or numbered

    def key_of(column: str) -> str:
        return letters(column) if column.startswith(FEATURE) else column

    # A column is kept, in its first spelling, if every set has it or it has a default value.
    keys = [{*map(key_of, part.columns)} for part in parts]
    spelling = {key_of(name): name for part in reversed(parts) for name in part.columns}
    kept = [spelling[k] for k in spelling if k in WHEN_ABSENT or all(k in each for each in keys)]
    return VoteMetadata(catalog, sorted(kept), sum(part.total_weight for part in parts))
