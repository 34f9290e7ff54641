"""Reads JSON and JSON Lines as a `Table` of records."""

import json
import re
from array import array
from collections.abc import Iterator
from typing import Any

from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.records import LazyRecords
from evenhand._files.cells.table import Table
from evenhand._files.sources.logs import log_table
from evenhand._files.tools import find_log

_DECODER = json.JSONDecoder()


def read_json(name: str, text: str, headers: Headers) -> Table:
    """One document that holds the records, or one record after another."""
    lines, starts, misfit, value = array("q"), array("q"), None, None
    for line, start, value in _json_values(name, text):
        lines.append(line)
        starts.append(start)
        misfit = misfit or (None if isinstance(value, dict) else line)
    records = LazyRecords(len(starts), lambda index: _DECODER.raw_decode(text, starts[index])[0])
    if found := find_log(name, [value] if len(lines) == 1 else records, lines):
        return log_table(name, found, headers)
    if len(lines) == 1 and (listed := _unwrap(value)) is not None:
        misfit = next((n for n, each in enumerate(listed, 1) if not isinstance(each, dict)), None)
        _check_objects(name, "record", misfit)
        return Table.of_records(name, "record", listed, range(1, len(listed) + 1), headers)
    _check_objects(name, "line", misfit)
    return Table.of_records(name, "line", records, lines, headers)


def _check_objects(name: str, unit: str, misfit: int | None) -> None:
    if misfit:
        raise InputError(
            f"{name}, {unit} {misfit}: each {unit} must be an object with named fields"
        )


def _json_values(name: str, text: str) -> Iterator[tuple[int, int, Any]]:
    """Each top-level value after the line and the offset at which it starts."""
    between = re.compile(r"[^\s,\ufeff]")
    line, start, end = 1, 0, 0
    while found := between.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, why = getattr(error, "lineno", line), getattr(error, "msg", "too long or deep")
            begun = f" in the record that starts on line {line}" if where != line else ""
            raise InputError(
                f"{name}, line {where}: the JSON is broken{begun} ({why}); mend or remove it"
            ) from None
        yield line, start, value


def _unwrap(document: Any) -> list[Any] | None:
    """The records of an array, of an object around one array, or of an object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    parts = list(document.values())
    if len(parts) > 1 and all(isinstance(part, list | dict) for part in parts):
        columns = [list(part.values()) if isinstance(part, dict) else part for part in parts]
        if len(set(map(len, columns))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    if document.keys() & {"model", "model_a", "model_id", "winner"}:
        return None
    arrays = [
        part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)
    ]
    return arrays[0] if len(arrays) == 1 else None
