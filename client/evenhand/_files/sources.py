"""Opens a file, standard input or a DataFrame as a `Table`."""

import gzip
import io
import json
import logging
import re
import sys
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from bs4 import UnicodeDammit

from evenhand._core.errors import InputError
from evenhand._files.grids import read_delimited, read_workbook
from evenhand._files.table import ROW, Headers, Record, Table

log = logging.getLogger("evenhand")
LARGEST_FILE = 8 << 30
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(source: Any, headers: Headers) -> Table:
    if isinstance(source, list):
        records = [{**record, ROW: row} for row, record in enumerate(source)]
        return Table.of_records("the list (items from 0)", "item", records, headers)
    if not isinstance(source, str | PathLike):
        return _of_dataframe(source, headers)
    name, data = read_bytes(source)
    if data.startswith(b"PAR1"):
        try:
            frame = pl.read_parquet(data)
        except (pl.exceptions.PolarsError, OSError):
            raise InputError(f"{name} is a damaged Parquet file; copy or save it again") from None
        return Table.of_frame(name, frame.columns, frame, 1, headers)
    if data.startswith(_WORKBOOK_MAGIC):
        return read_workbook(name, data, headers)
    text = decode(name, data)
    if not text or text.isspace():
        raise InputError(f"{name} is empty; it needs a header, or at least one record")
    suffixes = set(Path(name.lower()).suffixes)
    looks_like_json = re.match(r"\s*[\[{]", text) and not suffixes & {".csv", ".tsv"}
    if looks_like_json or suffixes & {".json", ".jsonl"}:
        return _of_json(name, text, headers)
    return read_delimited(name, text, headers)


def read_bytes(path: str | PathLike[str]) -> tuple[str, bytes]:
    """The name to call it by, and its content, unzipped."""
    name = "standard input" if path == "-" else str(path)
    try:
        if path != "-":
            _check_size(name, Path(path).stat().st_size)
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as packed, io.BytesIO() as unpacked:
                while unpacked.write(packed.read(1 << 24)):
                    _check_size(name, unpacked.tell())
                data = unpacked.getvalue()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged gzip file; copy or compress it again") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}; check the path") from None
    return name, data


def _check_size(name: str, size: int) -> None:
    if size > LARGEST_FILE:
        message = f"{name} holds over {LARGEST_FILE >> 30} GiB; split it, or save it as Parquet"
        raise InputError(message, "LIMIT_EXCEEDED")


def decode(name: str, data: bytes) -> str:
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    encoding = decoded.original_encoding or "utf-8"
    if not encoding.startswith("utf"):
        log.warning("%s is not Unicode, so it was read as %s; check its names", name, encoding)
    return decoded.unicode_markup or ""


def _of_dataframe(table: Any, headers: Headers) -> Table:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        # polars could convert pandas only with pyarrow, and then not a column of mixed types.
        if any(table.index.names):
            table = table.reset_index()
        given = list(table.columns)
        ours = headers.resolve("the DataFrame", given)
        columns = [
            _of_pandas(table.iloc[:, i] if i in ours else None, len(table))
            for i in range(len(given))
        ]
        frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    elif hasattr(table, "__arrow_c_stream__"):
        frame = pl.DataFrame(table)
        given = frame.columns
    else:
        raise InputError(f"a {type(table).__name__} cannot be read; give a path or a DataFrame")
    return Table.of_frame("the DataFrame (rows from 0)", given, frame, 0, headers)


def _of_pandas(column: Any, rows: int) -> pl.Series:
    if column is None:
        return pl.Series(dtype=pl.Null).extend_constant(None, rows)
    values = column.to_numpy()
    if values.dtype.kind in "iufb":
        return pl.Series(values, nan_to_null=True)
    cells = column.astype(object).where(column.notna(), None).tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str, int, float, bool}:
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return pl.Series(cells, dtype=pl.Object)


def _of_json(name: str, text: str, headers: Headers) -> Table:
    values, unit = list(_json_values(name, text)), "line"
    if len(values) == 1 and (listed := _unwrap(values[0][1])) is not None:
        values, unit = list(enumerate(listed, 1)), "record"
    records: list[Record] = []
    for row, value in values:
        if not isinstance(value, dict):
            raise InputError(
                f"{name}, {unit} {row}: each {unit} must be an object with named fields"
            )
        value[ROW] = row
        records.append(value)
    return Table.of_records(name, unit, records, headers)


def _json_values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with the line that it starts on."""
    decoder, between = json.JSONDecoder(), re.compile(r"[^\s,\ufeff]")
    line, start, end = 1, 0, 0
    while found := between.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, why = getattr(error, "lineno", line), getattr(error, "msg", "too long or deep")
            begun = f" in the record that starts on line {line}" if where != line else ""
            raise InputError(
                f"{name}, line {where}: the JSON is broken{begun} ({why}); mend or remove it"
            ) from None
        yield line, value


def _unwrap(document: Any) -> list[Any] | None:
    """The records of an array, of an object around one array, or of an object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    parts = list(document.values())
    if len(parts) > 1 and all(isinstance(part, list | dict) for part in parts):
        columns = [list(part.values()) if isinstance(part, dict) else part for part in parts]
        if len(set(map(len, columns))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    if document.keys() & {"model", "model_a", "model_id"}:
        return None
    arrays = [
        part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)
    ]
    return arrays[0] if len(arrays) == 1 else None
