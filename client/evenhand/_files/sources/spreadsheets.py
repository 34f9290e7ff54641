"""Finds the header in delimited text or a workbook, and reads the rows under it."""

import csv
import io
import re
from itertools import islice
from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._files.cells.headers import Headers
from evenhand._files.cells.table import Table, row_numbers

SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 50
# Extra columns to parse, which allow trailing separators and reveal a row with too many cells.
SPARE_COLUMNS = 2


def read_delimited(name: str, text: str, headers: Headers) -> Table:
    """Reads CSV or the like. The header is the early line with the most known column names."""
    line_end = "\n" if "\n" in text else "\r"
    lines = list(islice(re.finditer(f"([^{line_end}]*){line_end}?", text), HEADER_SEARCH_ROWS))
    candidates = [
        (number, separator, _split_line(line[1][:100_000], separator))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    number, separator, header = max(
        candidates, key=lambda found: (headers.count_known(found[2]), len(found[2]) > 1, -found[0])
    )
    body = text[lines[number].end() :]
    first_row = number + 2
    width = len(header) + SPARE_COLUMNS
    try:
        frame = pl.read_csv(
            (separator * (width - 1) + line_end + body).encode(),
            has_header=False,
            separator=separator,
            eol_char=line_end,
            infer_schema=False,
        )[1:]
    except pl.exceptions.PolarsError:
        raise _malformed_error(name, body, separator, first_row, len(header)) from None
    spare = frame.select(pl.any_horizontal(pl.nth(range(len(header), width)).str.contains(r"\S")))
    if spare.to_series().any():
        raise _malformed_error(name, body, separator, first_row, len(header))
    return Table.from_frame(name, header, frame, row_numbers(first_row, frame), headers, separator)


def _split_line(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True)
    return next(reader, [])


def _malformed_error(
    name: str, body: str, separator: str, first_row: int, width: int
) -> InputError:
    """The error for a malformed file. It finds the row at fault, which polars does not report."""
    remedy = f'put "..." around any cell that holds {separator!r} or a quote, and double its quotes'
    row, suspect = first_row - 1, None
    try:
        reader = csv.reader(io.StringIO(body, newline=""), delimiter=separator, strict=True)
        for row, cells in enumerate(reader, first_row):
            if any(cell.strip() for cell in cells[width:]) or len(cells) > width + SPARE_COLUMNS:
                found = f"it has {len(cells)} cells, and the header has {width}"
                return InputError(f"{name}, row {row}: {found}; {remedy}")
            if suspect is None and any(cell.count('"') % 2 for cell in cells):
                suspect = row
    except csv.Error:
        suspect = row + 1
    return InputError(f"{name}, row {suspect or first_row}: a quote is out of place; {remedy}")


def read_workbook(name: str, data: bytes, headers: Headers) -> Table:
    import fastexcel

    found = []
    try:
        book = fastexcel.read_excel(data)
        for sheet in book.sheet_names:
            frame = _sheet_as_text(book, sheet)
            scores = list(map(headers.count_known, frame.head(HEADER_SEARCH_ROWS).iter_rows()))
            if scores:
                found.append((max(scores), sheet, frame, scores.index(max(scores))))
    except fastexcel.FastExcelError:
        raise InputError(f"{name} is not a readable workbook; save it again as .xlsx") from None
    if not found:
        raise InputError(f"{name} is empty; it needs a header row")
    sheets = [sheet for score, sheet, *_ in found if score >= 3]
    if len(sheets) > 1:
        problem = f"{name} has data on the sheets {listed(sheets)}; save each as its own file"
        raise InputError(problem)
    _, _, frame, header = max(found, key=lambda candidate: candidate[0])
    body = frame[header + 1 :]
    return Table.from_frame(name, frame.row(header), body, row_numbers(header + 2, body), headers)


def _sheet_as_text(book: Any, sheet: str) -> pl.DataFrame:
    """A sheet's cells as text, with the digits that fastexcel drops past nine decimal places."""
    texts, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        was_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(was_rounded, text).alias(text.name))
    return pl.DataFrame(columns)
