"""The fast path for JSON Lines of votes or scores, whose useful cells are all plain values.

It returns the same table as `json_files.read_json`. For anything unusual it returns None, and that
slower reader then reads the file or names the line at fault.
"""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl

from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import Table

# Under this many bytes, the slower reader is fast enough.
SMALLEST_FILE = 1 << 18
PIECE_BYTES = 1 << 22


def read_flat_lines(name: str, data: bytes, headers: Headers) -> Table | None:
    if len(data) < SMALLEST_FILE or not data.startswith(b"{") or b"\n{" not in data:
        return None
    try:
        first = json.loads(data[: data.index(b"\n")])
        if not headers.resolve(name, list(first)).keys() & {"model_a", "loser", "score"}:
            return None
        keys = _all_keys(data, list(first))
        ours = headers.resolve(name, keys).values()
        used = {keys[column.position] for column in ours}
        if any(c.path for c in ours) or any(isinstance(first.get(k), list | dict) for k in used):
            return None
        frame = pl.read_ndjson(data, schema=dict.fromkeys(used, pl.String))
    except (ValueError, RecursionError, InputError, pl.exceptions.PolarsError):
        return None
    # polars turns a nested value into text, which would hide it from the later checks.
    may_nest = pl.any_horizontal(pl.all().str.starts_with("[") | pl.all().str.starts_with("{"))
    places = _line_numbers(data)
    if len(places) != len(frame) or frame.select(may_nest.any()).item():
        return None
    cells = [pl.col(key) if key in used else pl.lit(None).alias(key) for key in keys]
    return Table.from_frame(name, keys, frame.select(cells), places, headers, unit="line")


def _all_keys(data: bytes, first: list[str]) -> list[str]:
    """Every key in the file. The full scan is skipped if a pattern finds only the `first` keys."""
    known = "|".join(pl.escape_regex(json.dumps(key, ensure_ascii=False)) for key in first)
    # Each string is one of those keys or, as no colon follows it, a value.
    pattern = rf'\A(?:[^"]|{known}|"(?:[^"\\]|\\.)*" *[,}}\]])*\z'
    pieces = (pl.Series([piece]).cast(pl.String) for piece in _pieces(data))
    if all(piece.str.contains(pattern).item() for piece in pieces):
        return first
    return pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()


def _line_numbers(data: bytes) -> pl.Series:
    """The numbers of the lines that start an object."""
    starts_object = []
    for piece in _pieces(data):
        codes = np.frombuffer(piece, np.uint8)
        starts = np.r_[0, np.flatnonzero(codes[:-1] == ord("\n")) + 1]
        starts_object.append(codes[starts] == ord("{"))
    return pl.Series(np.flatnonzero(np.concatenate(starts_object)) + 1)


def _pieces(data: bytes) -> Iterator[bytes]:
    """The file in runs of whole lines, so that no check needs a copy of all of it."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + PIECE_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end
