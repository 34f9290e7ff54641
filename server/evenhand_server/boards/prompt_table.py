"""A sorted table of prompts' names, which takes more names without being sorted again.

Names are Python strings, and no other thread runs during a call that compares them. So each such
call is given only a few, and a gateway goes on answering meanwhile.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NAMES_AT_ONCE = 8192
# How many names are sampled for each range that `_distinct` sorts.
_SAMPLES = 16


class Merged(NamedTuple):
    """The new table, where each name of the old one is in it, and where each given name is."""

    table: NDArray[Any]
    old_places: NDArray[Any]
    places: NDArray[Any]


def merge_names(table: NDArray[Any], names: NDArray[Any]) -> Merged:
    """`table` is sorted and has no repeats. `names` may be in any order, but not empty."""
    distinct, places = _distinct(names)
    if not len(table):
        return Merged(distinct, np.empty(0, np.int32), places)
    slots = _search(table, distinct)
    is_new = table.take(slots, mode="clip") != distinct
    # Each name moves up by the number of new names before it.
    old_places = np.arange(len(table), dtype=np.int32)
    old_places += np.bincount(slots[is_new], minlength=len(table) + 1)[:-1].cumsum(dtype=np.int32)
    moved = (slots + is_new.cumsum() - is_new).astype(np.int32)
    if is_new.any():
        table = np.insert(table, slots[is_new], distinct[is_new])
    return Merged(table, old_places, moved[places])


def _distinct(names: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """What `np.unique` gives with `return_inverse`, but sorted one range of names at a time."""
    count = len(names) // NAMES_AT_ONCE * _SAMPLES
    bounds = np.sort(np.random.default_rng(0).choice(names, count))[_SAMPLES::_SAMPLES]
    ranges = _search(bounds, names)
    ends = np.bincount(ranges).cumsum()
    tables, places, size = [], np.empty(len(names), np.int32), 0
    for rows in np.split(np.argsort(ranges, kind="stable"), ends[:-1]):
        # `return_index` selects a stable sort, which is quick for names that are in order already.
        table, _, inverse = np.unique(names[rows], return_index=True, return_inverse=True)
        places[rows] = size + inverse
        tables.append(table)
        size += len(table)
    return np.concatenate(tables), places


def _search(table: NDArray[Any], names: NDArray[Any]) -> NDArray[Any]:
    starts = range(0, len(names), NAMES_AT_ONCE)
    return np.concatenate([table.searchsorted(names[i : i + NAMES_AT_ONCE]) for i in starts])
