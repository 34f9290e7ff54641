"""The fast path for JSON Lines of votes or scores, whose useful cells are all plain values.

It returns the same table as `json_files.read_json`. For anything unusual it returns None, and that
slower reader then reads the file or names the line at fault.
"""

import json
import re

import polars as pl

from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import Table, row_numbers

# Under this many bytes, the slower reader is fast enough.
SMALLEST_FILE = 1 << 18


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
    places = _line_numbers(data, frame)
    if len(places) != len(frame) or frame.select(may_nest.any()).item():
        return None
    cells = [pl.col(key) if key in used else pl.lit(None).alias(key) for key in keys]
    return Table.from_frame(name, keys, frame.select(cells), places, headers, unit="line")


def _all_keys(data: bytes, first: list[str]) -> list[str]:
    """Every key in the file. The full scan is skipped if a count shows only the `first` keys."""
    known = sum(data.count(f'"{key}":'.encode()) for key in first)
    if known == data.count(b'":') - data.count(b'\\":') and b'" :' not in data:
        return first
    return pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()


def _line_numbers(data: bytes, frame: pl.DataFrame) -> pl.Series:
    """The numbers of the lines that start an object."""
    if data.count(b"\n{") + 1 == len(frame) == data.count(b"\n", 0, -1) + 1:
        return row_numbers(1, frame)
    starts = re.finditer(rb"\n(\{)?", data)
    return pl.Series([1, *(line for line, found in enumerate(starts, 2) if found[1])])
