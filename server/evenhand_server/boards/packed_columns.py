"""Keeps a batch's columns compressed as they arrive, so that it is never in memory as a whole."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.votes.columns import COLUMN_TYPES
from evenhand._core.wire.chunks import CHUNK_BYTES, Columns, from_chunk, join, to_message
from evenhand.v1.comparisons_pb2 import VoteColumns
from evenhand_server.boards.schema import pack, unpack

# Messages are collected up to this size, since smaller pieces compress poorly.
PIECE_BYTES = CHUNK_BYTES // 2


class PackedColumns:
    """Each column is its compressed `pieces`, followed by its part of the `rest`."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.pieces: defaultdict[str, list[bytes]] = defaultdict(list)
        self._rest: list[Columns] = []
        self._rows = self._rest_bytes = 0

    def add(self, columns: Columns, size: int) -> None:
        """`size` is that of their message, in bytes."""
        self.names.update(columns)
        self._rows += len(columns.get("outcome", ()))
        self._rest.append(columns)
        self._rest_bytes += size
        if self._rest_bytes >= PIECE_BYTES:
            for name, column in self.rest().items():
                self.pieces[name].append(pack(to_message(VoteColumns, {name: column})))
            self._rest, self._rest_bytes = [], 0

    def drop(self, name: str) -> None:
        self.names.discard(name)
        self.pieces.pop(name, None)
        for columns in self._rest:
            columns.pop(name, None)

    def rest(self) -> Columns:
        return join(self._rest)

    def parts(self, name: str) -> Iterator[NDArray[Any]]:
        """One column, a part at a time. An absent column has none."""
        for piece in self.pieces.get(name, ()):
            yield from from_chunk(unpack(VoteColumns, piece)).values()
        yield from (columns[name] for columns in self._rest if name in columns)

    def column(self, name: str) -> NDArray[Any]:
        """One column of numbers, whole. Unlike `np.concatenate`, this never holds it twice."""
        whole, start = np.empty(self._rows, COLUMN_TYPES.get(name, float)), 0
        for part in self.parts(name):
            whole[start : start + len(part)] = part
            start += len(part)
        return whole
