"""A table of text that both the terminal and the page draw, and formatters for its cells."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from evenhand._core.text import counted
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.shares_pb2 import Share

ABSENT = "–"


class Figure(str):
    """A cell's text, with the numbers that it was made from. A CSV has a column for each part.

    The part named "" is the cell's main figure. Text that is added to the end, such as a mark,
    becomes the part named "note".
    """

    __slots__ = ("parts",)
    parts: Mapping[str, float | str | None]

    def __new__(cls, text: str, parts: Mapping[str, float | str | None] | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.parts = parts or {}
        return cell

    def __add__(self, mark: str) -> "Figure":
        note = f"{self.parts.get('note') or ''}{mark}".strip(" ,")
        return Figure(f"{self}{mark}", {**self.parts, "note": note} if note else self.parts)


@dataclass(frozen=True)
class TextTable:
    """`text_columns` are the indexes of the left-aligned columns; the others hold figures.

    Only pages use these five fields. `links` maps (row, column) to a URL. `plot` has an interval
    to draw in each row, with a line at `plot_mark`. `by_model` lets the search box filter the rows.
    `flagged` are the rows that must stand out.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    note: str = ""
    links: Mapping[tuple[int, int], str] = field(default_factory=dict)
    plot: Sequence[pb.Estimate] = ()
    plot_mark: float | None = None
    by_model: bool = False
    flagged: Collection[int] = ()
    # Whether its cells are for a command line, so that a terminal must not break them.
    to_copy: bool = False

    @classmethod
    def of_columns(
        cls,
        title: str,
        columns: Mapping[str, Sequence[str]],
        texts: Sequence[str],
        note: str = "",
        **for_page: Any,
    ) -> Self:
        """Builds a table from each heading's cells. `texts` are the headings to align left."""
        places = [place for place, heading in enumerate(columns) if heading in texts]
        rows = list(zip(*columns.values(), strict=True))
        return cls(title, list(columns), rows, places, note, **for_page)


def number(value: float, form: str) -> str:
    return Figure(format(value, form), {"": value})


def figure(row: Any, name: str, form: str) -> str:
    if not row.HasField(name):
        return ABSENT
    value = getattr(row, name)
    return number(value.estimate if isinstance(value, pb.Estimate) else value, form)


def bounds(estimate: pb.Estimate | Share, form: str) -> str:
    if not estimate.HasField("low"):
        return Figure(ABSENT, {"low": None, "high": None})
    low, high = estimate.low, estimate.high
    return Figure(f"{low:{form}} to {high:{form}}", {"low": low, "high": high})


def with_bounds(estimate: pb.Estimate | Share, form: str) -> str:
    if not estimate.ListFields():
        return Figure(ABSENT, dict.fromkeys(("", "low", "high")))
    text, low, high = format(estimate.estimate, form), None, None
    if estimate.HasField("low"):
        text, low, high = f"{text} ({bounds(estimate, form)})", estimate.low, estimate.high
    return Figure(text, {"": estimate.estimate, "low": low, "high": high})


def rank_with_range(row: pb.Standing) -> str:
    """The rank and, where the intervals allow others, the best and the worst of those."""
    text = figure(row, "rank", "d")
    if row.rank_best != row.rank_worst:
        text = f"{text} ({row.rank_best}–{row.rank_worst})"
    ranks = {"": row.rank, "best": row.rank_best, "worst": row.rank_worst}
    return Figure(text, {part: rank or None for part, rank in ranks.items()})


def side_of(estimate: pb.Estimate, mark: float) -> int:
    """1 if the whole interval is above the mark, −1 if it is below, and otherwise 0."""
    return (estimate.low > mark) - (estimate.high < mark) if estimate.HasField("low") else 0


def votes_phrase(summary: Any) -> str:
    return f"{counted(summary.votes, 'vote')} ({counted(summary.abstentions, 'abstention')})"
