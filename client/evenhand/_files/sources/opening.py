"""Opens a file, standard input or a DataFrame as a `Table`."""

import gzip
import io
import re
import sys
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand._core.decoding import decode
from evenhand._core.errors import InputError
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import Table, row_numbers
from evenhand._files.sources.json_files import read_json
from evenhand._files.sources.json_lines import read_flat_lines
from evenhand._files.sources.logs import log_table
from evenhand._files.sources.spreadsheets import read_delimited, read_workbook
from evenhand._files.tools import open_archive

LARGEST_FILE = 8 << 30
_ZIP_MAGIC = b"PK\x03\x04"
_LFS_POINTER = b"version https://git-lfs."
_WORKBOOK_MAGIC = (_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")


def open_table(source: Any, headers: Headers) -> Table:
    if isinstance(source, list):
        places = range(len(source))
        return Table.from_records("the list (items from 0)", "item", source, places, headers)
    if not isinstance(source, str | PathLike):
        return _from_dataframe(source, headers)
    name, data = read_bytes(source)
    if data.startswith(b"PAR1"):
        try:
            frame = pl.read_parquet(data)
        except (pl.exceptions.PolarsError, OSError):
            raise InputError(f"{name} is a damaged Parquet file; copy or save it again") from None
        return Table.from_frame(name, frame.columns, frame, row_numbers(1, frame), headers)
    if data.startswith(_ZIP_MAGIC) and (found := open_archive(name, data)):
        return log_table(name, found, headers)
    if data.startswith(_WORKBOOK_MAGIC):
        return read_workbook(name, data, headers)
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{name} is a Git LFS pointer, not the data; run `git lfs pull` to get it")
    if table := read_flat_lines(name, data, headers):
        return table
    text = decode(name, data)
    del data  # It may be gigabytes, and only the text is needed now.
    if not text or text.isspace():
        raise InputError(f"{name} is empty; it needs a header, or at least one record")
    suffixes = set(Path(name.lower()).suffixes)
    looks_like_json = re.match(r"\s*[\[{]", text) and not suffixes & {".csv", ".tsv"}
    if looks_like_json or suffixes & {".json", ".jsonl"}:
        return read_json(name, text, headers)
    return read_delimited(name, text, headers)


def read_bytes(path: str | PathLike[str]) -> tuple[str, bytes]:
    """Returns a file's name for messages, and its content, gunzipped. "-" is standard input."""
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


def _from_dataframe(table: Any, headers: Headers) -> Table:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        # polars could convert pandas only with pyarrow, and then not a column of mixed types.
        if any(table.index.names):
            table = table.reset_index()
        given = list(table.columns)
        ours = {column.position for column in headers.resolve("the DataFrame", given).values()}
        unused = pl.Series(dtype=pl.Null).extend_constant(None, len(table))
        used = {index: _from_pandas(table.iloc[:, index]) for index in ours}
        frame = pl.DataFrame({str(index): used.get(index, unused) for index in range(len(given))})
    elif hasattr(table, "__arrow_c_stream__"):
        frame = pl.DataFrame(table)
        given = frame.columns
    else:
        raise InputError(f"a {type(table).__name__} cannot be read; give a path or a DataFrame")
    places = row_numbers(0, frame)
    return Table.from_frame("the DataFrame (rows from 0)", given, frame, places, headers)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind == "M":  # With a zone, this gives the times in UTC.
        moments = pl.Series(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT")))
        return moments.dt.replace_time_zone("UTC" if column.dt.tz else None)
    values = column.to_numpy()
    if values.dtype.kind in "iufb":
        return pl.Series(values, nan_to_null=True)
    cells = column.astype(object).where(column.notna(), None).tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str, int, float, bool}:
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return pl.Series(cells, dtype=pl.Object)
