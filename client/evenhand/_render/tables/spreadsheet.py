"""A page's table as CSV, with each number in a column of its own."""

import csv
import io
import math
import re
from collections.abc import Mapping

from evenhand._core.text import printable, spreadsheet_safe
from evenhand._render.tables.table import ABSENT, Figure, TextTable

Value = float | str | None
DIGITS = 6
_LONE_NUMBER = re.compile(r"([-+]?[0-9][0-9,]*(?:\.[0-9]+)?)(%?)")


def as_csv(table: TextTable) -> str:
    """A percentage is written as a share, and an unknown figure is left empty."""
    columns: list[list[Value]] = []
    for place, heading in enumerate(table.header):
        cells = [_parts(row[place], place in table.text_columns) for row in table.rows]
        names = dict.fromkeys(name for cell in cells for name in cell) or {"": None}
        for name in sorted(names, key=lambda name: (name != "", name == "note")):
            title = f"{heading} {name}" if name else heading
            columns.append([title, *(cell.get(name) for cell in cells)])
    with io.StringIO() as buffer:
        # All text is quoted, or a spreadsheet that splits at ";" could find a formula inside it.
        writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_field, row) for row in zip(*columns, strict=True))
        return buffer.getvalue()


def _parts(cell: str, is_text: bool) -> Mapping[str, Value]:
    if isinstance(cell, Figure):
        return cell.parts
    if is_text:
        return {"": cell}
    # A cell that was not made by `number` has only the digits that it shows.
    if lone := _LONE_NUMBER.fullmatch(cell):
        return {"": float(lone[1].replace(",", "")) / (100 if lone[2] else 1)}
    return {} if cell in (ABSENT, "") else {"": cell}


def _field(value: Value) -> Value:
    if isinstance(value, str):
        return spreadsheet_safe(printable(value))
    if value is None or not math.isfinite(value):
        return None
    return int(value) if value == int(value) else float(f"{value:.{DIGITS}g}")
