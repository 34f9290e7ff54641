"""Draws tables in a terminal. Users' text is never read as markup or escape codes."""

import io
import sys
from typing import IO

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from evenhand._core.text import printable
from evenhand._render.tables.results import (
    AnySummary,
    finding,
    headline,
    tables_after_finding,
    warnings,
)
from evenhand._render.tables.table import TextTable

# A pipe has no width, and a wrapped row would break grep.
PIPE_WIDTH = 10_000


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def console_for(stream: IO[str] | None = None) -> Console:
    stream = stream or sys.stdout
    return Console(file=stream, width=None if stream.isatty() else PIPE_WIDTH, highlight=False)


def print_table(console: Console, table: TextTable) -> None:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        is_text = index in table.text_columns
        is_short = all(len(row[index]) <= 12 for row in table.rows)
        side: JustifyMethod = "left" if is_text else "right"
        no_wrap = is_short or not is_text
        drawn.add_column(plain(name), justify=side, overflow="fold", no_wrap=no_wrap)
    for row in table.rows:
        drawn.add_row(*map(plain, row))
    if table.title:
        console.print(plain(table.title, "bold"))
    if table.to_copy:
        for line in (table.header, *table.rows):
            console.print(plain(" ".join(line)), soft_wrap=True)
    else:
        console.print(drawn)
    if table.note:
        console.print(plain(table.note, "dim"), width=min(console.width, 100))


def print_summary(console: Console, summary: AnySummary) -> None:
    console.print(plain(headline(summary)))
    for sentence in finding(summary):
        console.print(plain(sentence), width=min(console.width, 100))
    for table in tables_after_finding(summary):
        console.print()
        print_table(console, table)


def as_text(summary: AnySummary) -> str:
    with io.StringIO() as buffer:
        print_summary(console_for(buffer), summary)
        notes = [printable(f"{code}: {message}") for code, message in warnings(summary)]
        return "\n".join([buffer.getvalue(), *notes]).rstrip()
