"""Keeps boards' votes joined between refits, so that a refit reads only the new batches.

A batch never changes, and SQL lists the batches for every refit. What is kept is used only if that
list starts with the same ones, so nothing needs to be told of a retraction or of another gateway.
"""

import sys
import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand._core.votes.columns import PROMPT_NAMES
from evenhand._core.votes.joining import join_sets, prompts_of
from evenhand._core.votes.vote_set import VoteSet
from evenhand_server.boards import stored_votes
from evenhand_server.boards.database import Database
from evenhand_server.boards.prompt_table import NAMES_AT_ONCE, merge_names
from evenhand_server.boards.stored_votes import ListedBatch

_NO_NAMES = np.empty(0, object)
# About what one `ListedBatch` takes.
_BATCH_BYTES = 300


class _Part(NamedTuple):
    """Votes, with their prompts' names apart. A fit needs the names only to match the ids."""

    votes: VoteSet
    prompt_names: NDArray[Any]


class _Kept(NamedTuple):
    batches: list[ListedBatch]
    # Its names are sorted, and have no repeats.
    whole: _Part
    name_bytes: int

    @property
    def size(self) -> int:
        votes = self.whole.votes
        # A parsed catalog takes a few times its size on the wire.
        tables = self.name_bytes + 4 * votes.catalog.ByteSize() + _BATCH_BYTES * len(self.batches)
        return tables + sum(column.nbytes for column in votes.columns.values())


class JoinedVotes:
    """Keeps up to `most_bytes`, and forgets first what was used longest ago."""

    def __init__(self, database: Database, most_bytes: int) -> None:
        self._database, self._most_bytes = database, most_bytes
        # By the board's id and `restores`, with the latest used last. The number is the size.
        self._kept: dict[tuple[str, bool], tuple[_Kept, int]] = {}
        self._lock = threading.Lock()

    def get(self, board_id: str, batches: list[ListedBatch], restores: bool) -> VoteSet:
        """What `join_sets` gives for these batches, but read-only and without prompts' names.

        `restores` says that the retracted batches are among them.
        """
        key = board_id, restores
        with self._lock:
            kept, _ = self._kept.get(key, (None, 0))
        # A look at an old revision must not displace what the next refit needs.
        is_older = kept is not None and batches == kept.batches[: len(batches)] != kept.batches
        if kept and kept.batches != batches[: len(kept.batches)]:
            kept = None
        if kept is None or kept.batches != batches:
            kept = self._extended(kept, board_id, batches, restores)
        if not is_older:
            self._keep(key, kept)
        return kept.whole.votes

    def keep_only(self, board_ids: Collection[str]) -> None:
        with self._lock:
            self._kept = {key: each for key, each in self._kept.items() if key[0] in board_ids}

    def _keep(self, key: tuple[str, bool], kept: _Kept) -> None:
        size = kept.size
        with self._lock:
            self._kept.pop(key, None)
            if size <= self._most_bytes:
                self._kept[key] = kept, size
            while sum(size for _, size in self._kept.values()) > self._most_bytes:
                del self._kept[next(iter(self._kept))]

    def _extended(
        self, kept: _Kept | None, board_id: str, batches: list[ListedBatch], restores: bool
    ) -> _Kept:
        parts = [kept.whole] if kept else []
        unread = batches[len(kept.batches) :] if kept else batches
        for header, columns in stored_votes.read(self._database, board_id, unread):
            names = columns.pop(PROMPT_NAMES, _NO_NAMES)
            votes = VoteSet.from_wire(header.catalog, columns, header.judges_are_guessed)
            parts.append(_Part(votes, names))
        table, name_bytes = (kept.whole.prompt_names, kept.name_bytes) if kept else (_NO_NAMES, 0)
        sets = [part.votes for part in parts]
        only_some_have_ids = len({"prompt_id" in each.columns for each in sets}) > 1
        if only_some_have_ids or any(len(part.prompt_names) for part in parts):
            table, sets, added = _with_common_ids(table, parts)
            name_bytes += _bytes_of(added)
        # A retracted batch may spell a name otherwise, and its votes would then be overlooked.
        whole = join_sets(sets, quietly=True, allow_twins=not restores)
        for column in whole.columns.values():
            column.flags.writeable = False
        return _Kept(batches, _Part(whole, table), name_bytes)


def _with_common_ids(
    table: NDArray[Any], parts: Sequence[_Part]
) -> tuple[NDArray[Any], list[VoteSet], NDArray[Any]]:
    """One table of all the prompts, the sets with ids into it, and the names that are new to it.

    `table` is either empty or that of the first part.
    """
    names, ids, first_row = [], [], 0
    for votes, own in parts:
        if len(own):
            names.append(own)
            ids.append(votes.columns["prompt_id"])
        else:
            made_up, places = prompts_of(votes, first_row)
            names.append(np.array(made_up, object))
            ids.append(places)
        first_row += votes.catalog.vote_count
    others = names[1:] if len(table) else names
    merged = merge_names(table, np.concatenate(others))
    moves = [merged.old_places] if len(table) else []
    moves += np.split(merged.places, np.cumsum([len(each) for each in others])[:-1])
    sets = [
        replace(part.votes, columns=part.votes.columns | {"prompt_id": move[old]})
        for part, move, old in zip(parts, moves, ids, strict=True)
    ]
    is_new = np.ones(len(merged.table), bool)
    is_new[merged.old_places] = False
    return merged.table, sets, merged.table[is_new]


def _bytes_of(names: NDArray[Any]) -> int:
    starts = range(0, len(names), NAMES_AT_ONCE)
    return names.nbytes + sum(sum(map(sys.getsizeof, names[i : i + NAMES_AT_ONCE])) for i in starts)
