"""The two kinds of chart, as positions for `charts.html` to draw.

A position across a chart is a percentage of its width, so that it fits any screen while its text
keeps its size. Plotting libraries draw at a fixed size, or need scripts.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rich.cells import cell_len

from evenhand._core.text import printable
from evenhand.v1.results_pb2 import Estimate

# The percentage of a chart's width kept free at each end, for a dot and half of a label.
MARGIN = 6.0
MOST_TICKS = 5
# How many lower-case letters fit across a phone's screen.
LINE_WIDTH = 46


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: Callable[[float], str] = "{:,g}".format
    start: float = MARGIN  # The position of `low`.

    @classmethod
    def over(cls, values: Iterable[float], label: Callable[[float], str] = "{:,g}".format) -> Self:
        ends = list(values) or [0]
        room = 0 if max(ends) - min(ends) > 1e-6 else 0.5
        return cls(min(ends) - room, max(ends) + room, label)

    @classmethod
    def around(
        cls,
        estimates: Sequence[Estimate],
        also: Iterable[float | None],
        label: Callable[[float], str] = "{:,g}".format,
    ) -> Self:
        """An axis that spans the intervals and `also`.

        A bound that only the ridge holds can be very far off, so an interval over 8 times the
        median width is allowed to run off the axis.
        """
        bounded = sorted((e for e in estimates if e.HasField("low")), key=lambda e: e.high - e.low)
        usual = bounded[len(bounded) // 2].high - bounded[len(bounded) // 2].low if bounded else 0
        shown = [e for e in bounded if e.high - e.low <= 8 * usual or not usual]
        values = [end for e in shown for end in (e.low, e.high)]
        values += [] if shown else [e.estimate for e in estimates]
        return cls.over([*values, *(value for value in also if value is not None)], label)

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(min(max(self.start + share * (100 - MARGIN - self.start), 1), 99), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The positions and labels of a few round values."""
        least = (self.high - self.low) / MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(n * step), self.label(n * step)) for n in numbers]


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _width(text: str) -> float:
    """About how many lower-case letters wide the text is drawn."""
    extra = (0.6 if each in "mwMW@%" else 0.25 * each.isupper() for each in text)
    return cell_len(text) + sum(extra)


def wrapped(name: str, width: float = LINE_WIDTH) -> list[str]:
    """A name in lines that fit a phone. It is never cut, as two names may differ anywhere."""
    lines = [""]
    for word in re.split(r"(?<=[-_/ :,])", printable(name)):
        for piece in [word] if _width(word) <= width else word:
            if _width(lines[-1] + piece) > width:
                lines.append("")
            lines[-1] += piece
    return lines


class Row(NamedTuple):
    label: str
    figure: str
    estimate: Estimate
    raw: float | None = None

    @property
    def lines(self) -> list[str]:
        """The label's lines. The last has room for the figure."""
        lines = wrapped(self.label)
        return lines if _width(f"{lines[-1]}  {self.figure}") <= LINE_WIDTH else [*lines, ""]


@dataclass(frozen=True)
class IntervalChart:
    """A dot and an interval a row, with a ring for any raw rate, and a dashed line at `mark`.

    `mark_name` is what the key calls that line.
    """

    title: str
    note: str
    rows: Sequence[Row]
    axis: Axis
    mark: float | None = None
    mark_name: str = ""


class Series(NamedTuple):
    """Points as (x, y), joined by a line unless they have `sizes`."""

    name: str
    points: Sequence[tuple[float, float]]
    sizes: Sequence[float] = ()


@dataclass(frozen=True)
class LineChart:
    title: str
    note: str
    series: Sequence[Series]
    x: Axis
    y: Axis
    x_title: str
