"""Reads JSON and JSON Lines as a `Table` of records."""

import json
import re
from array import array
from collections.abc import Iterator
from typing import Any

from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import LazyRecords, Table
from evenhand._files.sources.logs import log_table
from evenhand._files.tools import find_log

_DECODER = json.JSONDecoder()


def read_json(name: str, text: str, headers: Headers) -> Table:
    """Reads a tool's log, one JSON document that holds the records, or a sequence of records."""
    lines, starts = array("q"), array("q")
    layouts: dict[tuple[str, ...], int] = {}
    bad_line = value = None
    for line, start, value in _json_values(name, text):
        lines.append(line)
        starts.append(start)
        if isinstance(value, dict):
            layouts.setdefault(tuple(value), line)
        elif bad_line is None:
            bad_line = line
    records = LazyRecords(len(starts), lambda index: _DECODER.raw_decode(text, starts[index])[0])
    if found := find_log(name, [value] if len(lines) == 1 else records, lines):
        return log_table(name, found, headers)
    if len(lines) == 1 and (items := _records_in(value)) is not None:
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                raise _not_an_object(name, "record", number)
        return Table.from_records(name, "record", items, range(1, len(items) + 1), headers)
    if bad_line:
        raise _not_an_object(name, "line", bad_line)
    return Table.from_records(name, "line", records, lines, headers, layouts)


def _not_an_object(name: str, unit: str, number: int) -> InputError:
    return InputError(f"{name}, {unit} {number}: each {unit} must be an object with named fields")


def _json_values(name: str, text: str) -> Iterator[tuple[int, int, Any]]:
    """Yields the line number, the offset and the value of each top-level JSON value."""
    between = re.compile(r"[^\s,\ufeff]")
    line, start, end = 1, 0, 0
    while True:
        previous = start
        if text.startswith("\n{", end):  # As in JSON Lines; the search takes longer.
            start = end + 1
        elif found := between.search(text, end):
            start = found.start()
        else:
            return
        line += text.count("\n", previous, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, why = getattr(error, "lineno", line), getattr(error, "msg", "too long or deep")
            begun = f" in the record that starts on line {line}" if where != line else ""
            raise InputError(
                f"{name}, line {where}: the JSON is broken{begun} ({why}); mend or remove it"
            ) from None
        yield line, start, value


def _records_in(document: Any) -> list[Any] | None:
    """The records in an array, an object of columns or an object around one array; else None."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    parts = list(document.values())
    if len(parts) > 1 and all(isinstance(part, list | dict) for part in parts):
        columns = [list(part.values()) if isinstance(part, dict) else part for part in parts]
        if len(set(map(len, columns))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    if document.keys() & {"model", "model_a", "model_id", "winner"}:
        return None
    arrays = [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict)]
    return arrays[0] if len(arrays) == 1 else None
