"""Finds the column that says when each vote was cast.

Most fits need no times, and a column called `time` is often a latency. So one that cannot be read
raises no error here, unless the user mapped it. The message is kept for a task that needs times.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import letters
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.times import UNREAD_TIMES
from evenhand._files.cells.date_texts import are_clocks, tidied
from evenhand._files.cells.dates import BadTimeError, Times, as_text, read_times
from evenhand._files.cells.headers import TIME_SYNONYMS
from evenhand._files.cells.table import ROW, Table
from evenhand._files.write.vote_files import FORMAT_COLUMN

log = logging.getLogger("evenhand")
# In a column called `time`, fewer numbers than this could be latencies that only look like the
# day numbers of a spreadsheet.
FEWEST_SERIALS = 10
_SAMPLE = 1000


def time_columns(table: Table) -> list[str]:
    """The table's columns that may hold the votes' times, the likeliest first."""
    if table.has("time"):
        return ["time"]
    found = {letters(name.removeprefix(FEATURE)): name for name in sorted(table.names)}
    return [found[name] for name in TIME_SYNONYMS if name in found]


def with_times(table: Table, votes: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str]]:
    """Adds the column `time`. Also returns why the table's dates are unusable, if they are."""
    if not (len(votes) and (columns := list(_cells(table, votes[ROW])))):
        return votes, {}
    is_something_else = False
    for cells in columns:
        try:
            if cells.name == "time" and "time" not in table.mapped:
                times = _read_unless_latencies(cells)
            else:
                times = _with_clock(cells, columns) or read_times(cells)
        except BadTimeError as problem:
            error = table.error(votes[ROW][problem.index], f"{cells.name} {problem}")
            if "time" in table.mapped:
                raise error from None
            if cells.name != "time" or (problem.are_dates and _clocks(cells) is None):
                log.warning("%s. Until then, its votes have no times", error)
                return votes, {UNREAD_TIMES: f"{error}. If it is not the votes' time, rename it"}
            is_something_else = True
        else:
            if table.has(FORMAT_COLUMN) or not np.isnan(times.seconds).all():
                zone = ". A time with no zone is taken as UTC" if times.lacks_zone else ""
                log.info("The column %s of %s dates the votes%s", cells.name, table.source, zone)
                return votes.with_columns(pl.Series("time", times.seconds, nan_to_null=True)), {}
    if is_something_else:
        log.info("The column time of %s holds no dates, so it does not date votes", table.source)
    return votes, {}


def _cells(table: Table, rows: pl.Series) -> Iterator[pl.Series]:
    """Each of `time_columns`, in the rows that became votes."""
    for name in time_columns(table):
        try:
            frame = table.frame([name])
        except InputError:  # It holds lists or objects.
            if name in table.mapped:
                raise
            continue
        if len(frame) != len(rows):
            frame = frame.filter(pl.col(ROW).is_in(rows.implode()))
        yield frame[name].alias(name.removeprefix(FEATURE))


def _with_clock(cells: pl.Series, columns: list[pl.Series]) -> Times | None:
    """The times, if `cells` has the day and the column `time` has the time of day."""
    is_pair = letters(cells.name) == "date" and columns[0].name == "time"
    if is_pair and (clocks := _clocks(columns[0])) is not None:
        days = as_text(cells).str.replace(r"[ T]00:00:00(\.0+)?$", "")
        with suppress(BadTimeError):
            return read_times((days + " " + clocks).fill_null(days))
    return None


def _clocks(cells: pl.Series) -> pl.Series | None:
    """The cells as text, if they hold only times of day."""
    text = tidied(as_text(cells))
    return text if are_clocks(text.filter(text != "")).all() else None


def _read_unless_latencies(cells: pl.Series) -> Times:
    step = len(cells) // _SAMPLE
    try:
        if step > 1:  # A fit should not wait for a million latencies to be tried as dates.
            read_times(cells.gather_every(step))
    except BadTimeError as in_sample:
        if not in_sample.are_dates:
            raise
    times = read_times(cells)
    known = np.flatnonzero(~np.isnan(times.seconds))
    if times.are_serials and 0 < len(known) < FEWEST_SERIALS:
        problem = "a duration or a spreadsheet's date; if a date, add --column time=time"
        raise BadTimeError(cells, int(known[0]), f"which could be {problem}")
    return times
