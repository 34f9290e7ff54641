"""The names and columns of a board's votes, by which a batch is judged without reading them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from sqlalchemy import Row

from evenhand._core.errors import InputError
from evenhand._core.text import letters
from evenhand._core.votes.columns import (
    NAME_TABLES,
    PROMPT_NAMES,
    WHEN_ABSENT,
    contents_of,
    has_lengths,
    total_weight,
)
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.joining import without_twins
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand_server.boards.schema import pack, unpack


class Shape(NamedTuple):
    catalog: Catalog
    columns: list[str]
    total_weight: float

    @classmethod
    def of(cls, catalog: Catalog, columns: Columns) -> Self:
        """Lengths in either form count as a difference, which is what they have in common."""
        lengths = ["length_difference"] if has_lengths(columns) else []
        return cls(
            catalog,
            sorted({*contents_of(columns), *lengths} - {PROMPT_NAMES}),
            total_weight(columns),
        )

    @classmethod
    def stored_in(cls, row: Row[Any]) -> Self:
        return cls(unpack(Catalog, row.catalog), row.column_names, row.total_weight)

    def as_stored(self) -> dict[str, Any]:
        return {
            "catalog": pack(self.catalog),
            "column_names": self.columns,
            "vote_count": self.catalog.vote_count,
            "total_weight": self.total_weight,
        }


def joined(shapes: Iterable[Shape]) -> Shape:
    """The shape of these sets of votes once `join_sets` has joined them."""
    parts = [shape for shape in shapes if shape.catalog.vote_count]
    if len({bool(part.catalog.models) for part in parts}) > 1:
        raise InputError("a board's batches must all name their models, or all number them")
    catalog = Catalog(vote_count=sum(part.catalog.vote_count for part in parts))
    for table in ("models", *NAME_TABLES.values()):
        tables = [getattr(part.catalog, table) for part in parts]
        names = sorted({name for names in tables for name in names})
        is_exact = table == "judge_fingerprints"
        getattr(catalog, table).extend(names if is_exact else without_twins(names, tables))
    numbered = max((part.catalog.num_models for part in parts), default=0)
    catalog.num_models = len(catalog.models) or numbered

    def alike(name: str) -> str:
        return letters(name) if name.startswith(FEATURE) else name

    have = [{*map(alike, part.columns)} for part in parts]
    every = {alike(name): name for part in reversed(parts) for name in part.columns}
    kept = (
        name for key, name in every.items() if key in WHEN_ABSENT or all(key in h for h in have)
    )
    return Shape(catalog, sorted(kept), sum(part.total_weight for part in parts))
