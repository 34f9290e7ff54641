"""Reads a column of cells as times. What one cell leaves open, the whole column must settle."""

import time
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand._core.text import quoted
from evenhand._core.votes.times import LATEST_TIME, as_seconds
from evenhand._files.cells.date_texts import resemble_dates, split_dates, tidied
from evenhand._files.cells.numbers import MISSING_VALUES

DAY = 86_400
# A bare number or a year of two digits is a date only from 2000 until a year from now.
_START_OF_2000 = 946_684_800
# 26/03/04 could start with its year, but no vote is as old as 15/03/04 would then be.
_START_OF_2020 = 1_577_836_800
# A spreadsheet's number for 1 January 1970.
_SERIAL_OF_1970 = 25_569
# These need no further look, and are read many times as fast as other text.
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?"
_ISO_FORMATS = (("(Z|[-+]\\d\\d:\\d\\d)$", "%#z"), ("$", ""))
_AS_ISO = "write dates as 2026-03-04 or 2026-03-04T15:30:00Z"


class Times(NamedTuple):
    """Seconds since 1970, with NaN for an empty cell, and what had to be assumed."""

    seconds: NDArray[np.float64]
    lacks_zone: bool = False
    # Whether they are all a spreadsheet's day numbers, as a few latencies could also be.
    are_serials: bool = False


class BadTimeError(ValueError):
    """The problem with the cell at `index`. `are_dates` is false for, say, latencies."""

    def __init__(self, cells: pl.Series, index: int, problem: str, are_dates: bool = True) -> None:
        super().__init__(f"is {quoted(str(cells[index]))}, {problem}")
        self.index, self.are_dates = index, are_dates


def read_times(cells: pl.Series) -> Times:
    """Reads dates, text or numbers. A time with no zone is in UTC. Raises `BadTimeError`."""
    if cells.dtype in (pl.Date, pl.Datetime):
        times = Times(as_seconds(cells.to_numpy()), not getattr(cells.dtype, "time_zone", None))
    else:
        cells = as_text(cells)
        times = _from_plain_iso(cells) or _from_text(cells)
    if (bad := (times.seconds < 0) | (times.seconds >= LATEST_TIME)).any():
        raise BadTimeError(cells, int(bad.argmax()), "which is not from 1970 to 2099; mend it")
    return times


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells.cast(pl.String)


def _from_plain_iso(cells: pl.Series) -> Times | None:
    for ending, zone in _ISO_FORMATS:
        if cells.str.contains(_ISO + ending).all():
            spaced = cells.str.replace("T", " ", literal=True)
            moments = spaced.str.to_datetime(f"%Y-%m-%d %H:%M:%S%.f{zone}", strict=False)
            if moments.null_count() == cells.null_count():
                return Times(as_seconds(moments.to_numpy()), not zone)
    return None


def _from_text(cells: pl.Series) -> Times:
    text, numbers = cells, cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        text = tidied(cells)
        text = text.set(text.is_in([*MISSING_VALUES, "nat", "<na>"]).fill_null(False), None)
        numbers = _numbers(text)
    is_number = numbers.is_not_null().to_numpy()
    seconds, is_serial = _from_numbers(numbers.to_numpy())
    is_stray = np.isnan(seconds) & numbers.is_not_nan().fill_null(False).to_numpy()
    worded = np.flatnonzero(text.is_not_null().to_numpy() & ~is_number)
    has_dates = np.isfinite(seconds).sum() > is_stray.sum() or resemble_dates(text[worded]).any()
    if is_stray.any():
        problem = (
            "which is no date, either in seconds since 1970 or as a spreadsheet's day number; "
            f"{_AS_ISO}"
        )
        raise BadTimeError(cells, int(is_stray.argmax()), problem, has_dates)
    _refuse_rounded(cells, text, is_number)
    lacks_zone = bool(is_serial.any())
    if len(worded):
        parts = split_dates(text[worded])
        try:
            seconds[worded] = _midnights(cells[worded], parts, seconds[is_serial])
        except BadTimeError as error:
            error.index, error.are_dates = int(worded[error.index]), has_dates
            raise
        seconds[worded] += parts["seconds"].to_numpy()
        lacks_zone |= not parts["has_zone"].all()
    return Times(seconds, lacks_zone, bool((is_serial == ~np.isnan(seconds)).all()))


def _numbers(text: pl.Series) -> pl.Series:
    """With any decimal or grouping marks. 45.306 stays a decimal, as it is likely a latency."""
    for group, decimal in ((",", r"\."), (r"\.", ","), ("[ '’]", "[.,]")):
        is_grouped = text.str.contains(rf"^\d{{1,3}}({group}\d{{3}})+({decimal}\d+)?$")
        is_grouped &= ~text.str.contains(r"^\d+[.,]\d+$")
        text = text.str.replace_all(group, "").zip_with(is_grouped.fill_null(False), text)
    return text.str.replace(",", ".").cast(pl.Float64, strict=False)


def _from_numbers(numbers: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each number in the one unit that makes it a date, or NaN. Also which are serial numbers."""
    seconds = np.full(len(numbers), np.nan)
    with np.errstate(all="ignore"):
        by_serial = ((numbers - _SERIAL_OF_1970) * DAY).round(3)
    for reading in (by_serial, *(numbers / 1000**power for power in range(4))):
        np.copyto(seconds, reading, where=_is_likely(reading))
    for digits, form in ((8, "%Y%m%d%H%M"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        unit = 10 ** (digits - 2)  # As in 20260304, or with the time of day too.
        rows = np.flatnonzero((numbers >= 20 * unit) & (numbers < 21 * unit))
        rows = rows[numbers[rows] % 1 == 0]
        text = pl.Series(numbers[rows].astype(np.int64)).cast(pl.String).str.pad_end(12, "0")
        reading = as_seconds(text.str.to_datetime(form, strict=False).to_numpy())
        seconds[rows] = np.where(_is_likely(reading), reading, np.nan)
    return seconds, _is_likely(by_serial)


def _is_likely(seconds: NDArray[Any], earliest: float = _START_OF_2000) -> NDArray[np.bool_]:
    return (seconds >= earliest) & (seconds < time.time() + 366 * DAY)


def _refuse_rounded(cells: pl.Series, text: pl.Series, is_number: NDArray[np.bool_]) -> None:
    """A spreadsheet saves 1772638200000 as 1.77264E+12, which is half an hour off."""
    is_short = text.str.contains(r"^\d([.,]\d{1,6})?[eE]\+?\d+$").fill_null(False).to_numpy()
    # One such cell among many may well be a round number.
    if 2 * is_short.sum() > is_number.sum():
        problem = "so a spreadsheet has rounded it; export it again, with all of its digits"
        raise BadTimeError(cells, int(is_short.argmax()), problem)


def _midnights(cells: pl.Series, parts: pl.DataFrame, serials: NDArray[Any]) -> NDArray[Any]:
    """The start of each cell's day. `serials` are the times of the column's serial numbers."""
    year_first = parts["starts_with_year"].to_numpy()
    is_short = parts["has_short_year"].to_numpy() & ~year_first
    is_open = ~year_first & ~parts["is_named"].to_numpy()
    first, middle, last = (
        parts[name].fill_null(0).to_numpy() for name in ("first", "middle", "last")
    )
    century = 2000 * is_short
    fixed = np.where(year_first, _day(first, middle, last), _day(last + century, middle, first))
    readings = [
        fixed,
        np.where(is_open, _day(last + century, first, middle), fixed),
        np.where(is_open, _day(first + 2000, middle, last), fixed),
    ]
    for reading in readings:
        reading[is_short & ~_is_likely(reading) | parts["seconds"].is_null().to_numpy()] = np.nan
    readings[2][is_open & ~(is_short & _is_likely(readings[2], _START_OF_2020))] = np.nan
    fails = np.isnan(readings)
    if (unread := fails.all(axis=0)).any():
        problem = (
            f"which is no whole date, or has a zone that is no offset such as +01:00; {_AS_ISO}"
        )
        raise BadTimeError(cells, int(unread.argmax()), problem)
    possible = [reading for reading, bad in zip(readings, fails, strict=True) if not bad.any()]
    if not possible:
        one, other = sorted(int(bad.argmax()) for bad in fails[:2])
        problem = f"with day and month in another order than in {quoted(cells[one])}; {_AS_ISO}"
        raise BadTimeError(cells, other, problem)
    for rival in possible[1:]:
        if (differ := rival != possible[0]).any():
            at = int(differ.argmax())
            both = " or ".join(
                str(np.datetime64(int(r[at]) // DAY, "D")) for r in (possible[0], rival)
            )
            problem = (
                f"which could be {both}, and no other row shows the order of day, month and year"
            )
            raise BadTimeError(cells, at, f"{problem}; {_AS_ISO}")
    if is_open.any() and (np.maximum(first, middle)[is_open] > 12).all():
        _refuse_half_converted(cells, int(is_open.argmax()), np.r_[fixed[~is_open], serials])
    return possible[0]


def _day(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> NDArray[np.float64]:
    """The start of each day, or NaN if there is no such day."""
    months = (12 * (year.astype(np.int64) - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    exists = (dates.astype("datetime64[M]") == months) & (month >= 1) & (month <= 12) & (year > 999)
    return np.where(exists, dates.view(np.int64) * float(DAY), np.nan)


def _refuse_half_converted(cells: pl.Series, index: int, converted: NDArray[Any]) -> None:
    """A spreadsheet that expects the other order swaps what it can, and leaves the rest as text."""
    dates = pl.Series(converted.astype(np.int64).astype("datetime64[s]").astype("datetime64[D]")).dt
    if ((dates.day() <= 12) & (dates.day() != dates.month())).any():
        raise BadTimeError(
            cells,
            index,
            "while dates early in a month have another form. A spreadsheet has likely converted "
            "only those, with day and month swapped; import the original column again as text",
        )
