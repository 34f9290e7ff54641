"""The fast path for JSON Lines of votes or scores, whose useful cells are all plain values.

It returns the same table as `json_files.read_json`. For anything unusual it returns None, and that
slower reader then reads the file or names the line at fault.
"""

import json
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import Table, row_numbers

# Under this many bytes, the slower reader is fast enough.
SMALLEST_FILE = 1 << 18
PIECE_BYTES = 1 << 20

_CHARACTER = r'(?:[^"\\\n]|\\.)'
# A number, true, false, null, or a string that does not start with a bracket.
_PLAIN_VALUE = rf'(?:[-+.0-9A-Za-z]+|""|"(?:[^"\\\n\[{{]|\\.){_CHARACTER}*")'
_VALUE_WITHOUT_KEYS = rf'(?:"{_CHARACTER}*"|[^"{{}}:\n])+'


def read_flat_lines(name: str, data: bytes, headers: Headers) -> Table | None:
    if len(data) < SMALLEST_FILE or not data.startswith(b"{") or b"\n{" not in data:
        return None
    try:
        first = json.loads(data[: data.index(b"\n")])
        keys = list(first)
        ours = headers.resolve(name, keys)
        if not ours.keys() & {"model_a", "loser", "score"}:
            return None
        is_regular = _is_regular(data, keys, {keys[column.position] for column in ours.values()})
        if not is_regular:
            keys = pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()
        columns = headers.resolve(name, keys).values()
        used = {keys[column.position] for column in columns}
        if any(c.path for c in columns) or any(isinstance(first.get(k), list | dict) for k in used):
            return None
        frame = pl.read_ndjson(data, schema=dict.fromkeys(used, pl.String))
    except (ValueError, RecursionError, InputError, pl.exceptions.PolarsError):
        return None
    places = row_numbers(1, frame) if is_regular else _line_numbers(data)
    if not is_regular and (len(places) != len(frame) or _may_nest(frame)):
        return None
    cells = [pl.col(key) if key in used else pl.lit(None).alias(key) for key in keys]
    return Table.from_frame(name, keys, frame.select(cells), places, headers, unit="line")


def _is_regular(data: bytes, keys: Sequence[str], used: Collection[str]) -> bool:
    """Whether every line is one object with no key but `keys`, and no `used` value that may nest.

    One pass of a pattern shows this. Whether the JSON is valid is left to the parser.
    """
    fields = "|".join(
        pl.escape_regex(json.dumps(key, ensure_ascii=False))
        + f" *: *{_PLAIN_VALUE if key in used else _VALUE_WITHOUT_KEYS} *"
        for key in keys
    )
    pattern = rf"\A(?:\{{ *(?:(?:{fields}),? *)+\}}[ \r]*(?:\n|\z))*\z"
    pieces = (pl.Series([piece]).cast(pl.String) for piece in _pieces(data))
    return all(piece.str.contains(pattern).item() for piece in pieces)


def _pieces(data: bytes) -> Iterator[bytes]:
    """The file in runs of whole lines, so that it is never copied whole."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + PIECE_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end


def _may_nest(frame: pl.DataFrame) -> bool:
    """polars turns a nested value into text, which would hide it from the later checks."""
    opens = pl.all().str.starts_with("[") | pl.all().str.starts_with("{")
    return bool(frame.select(pl.any_horizontal(opens).any()).item())


def _line_numbers(data: bytes) -> pl.Series:
    """The numbers of the lines that start an object."""
    starts_object = []
    for piece in _pieces(data):
        codes = np.frombuffer(piece, np.uint8)
        starts = np.r_[0, np.flatnonzero(codes[:-1] == ord("\n")) + 1]
        starts_object.append(codes[starts] == ord("{"))
    return pl.Series(np.flatnonzero(np.concatenate(starts_object)) + 1)
