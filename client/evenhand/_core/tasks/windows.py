"""The window of a fit: from `since` and `until`, as users write them, to two instants."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand.v1.tasks_pb2 import FitTask

EDGES = ("since", "until")
_UNIT_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,20})?)([hdw])")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_AGE = 1000 * 365 * 86_400


class Window(NamedTuple):
    """Seconds since 1970, with both ends included. An open end is infinite."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def of(cls, fit: FitTask, now: float) -> Self:
        """The task's window, with any age counted back from `now`."""
        given = (edge for edge in EDGES if fit.HasField(edge))  # type: ignore[arg-type]
        return cls(**{edge: instant(edge, getattr(fit, edge), now) for edge in given})

    def holds(self, times: NDArray[Any]) -> NDArray[Any]:
        return (times >= self.since) & (times <= self.until)

    def write_to(self, fit: FitTask) -> None:
        """Puts the instants in place of the task's dates and ages."""
        for edge, seconds in zip(EDGES, self, strict=True):
            if math.isfinite(seconds):
                written = (_EPOCH + timedelta(seconds=seconds)).isoformat()
                setattr(fit, edge, written.replace("+00:00", "Z"))


def has_window(fit: FitTask) -> bool:
    return fit.HasField("since") or fit.HasField("until")


def age_of(text: str) -> float | None:
    """The seconds in an age such as "30d", or None if the text is no age."""
    found = _AGE.fullmatch(text.strip().lower())
    return float(found[1]) * _UNIT_SECONDS[found[2]] if found else None


def instant(edge: str, text: str, now: float) -> float:
    """Seconds since 1970. A time with no zone is in UTC, and a date is the whole of that day."""
    if (age := age_of(text)) is not None and age <= _LONGEST_AGE:
        return math.floor(now) - age
    # Python would also read 20260131, and some counts of seconds look just like that.
    if _DATE.match(plain := text.strip().upper()):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(plain)
            if edge == "until" and _DATE.fullmatch(plain):
                moment = datetime.combine(moment, time.max)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            # Further off, a float cannot hold the last instant of a day.
            if moment.year >= 9999:
                moment = moment.replace(microsecond=0)
            return (moment - _EPOCH).total_seconds()
    raise InputError(
        f"{edge} is {quoted(text)}; it must be a date such as 2026-01-31, a time such as "
        "2026-01-31T18:00Z, or an age in hours, days or weeks such as 12h, 30d or 2w"
    )


def as_edge(value: Any) -> Any:
    """A date, a time or a duration as the text that `since` and `until` take."""
    if isinstance(value, timedelta):
        days = value / timedelta(days=1)
        return (
            f"{days:.0f}d" if days.is_integer() else f"{24 * days:f}".rstrip("0").rstrip(".") + "h"
        )
    return value.isoformat() if isinstance(value, date) else value


def edge_phrase(text: str) -> str:
    """An instant as a date, where it is the first or the last of its day."""
    return re.sub(r"T(00:00:00|23:59:59\.999999)Z$", "", text)
