"""A table of text that both the terminal and the page draw, and formatters for its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from evenhand._core.text import counted
from evenhand.v1 import results_pb2 as pb

ABSENT = "–"


@dataclass(frozen=True)
class TextTable:
    """`text_columns` are the indexes of the left-aligned columns; the others hold figures.

    Only pages use these four fields. `links` maps (row, column) to a URL. `plot` has an interval
    to draw in each row, with a line at `plot_mark`. `by_model` lets the search box filter the rows.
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


def figure(row: Any, name: str, form: str) -> str:
    if not row.HasField(name):
        return ABSENT
    value = getattr(row, name)
    return format(value.estimate if isinstance(value, pb.Estimate) else value, form)


def bounds(estimate: pb.Estimate, form: str) -> str:
    if not estimate.HasField("low"):
        return ABSENT
    return f"{estimate.low:{form}} to {estimate.high:{form}}"


def with_bounds(estimate: pb.Estimate, form: str) -> str:
    if not estimate.ListFields():
        return ABSENT
    interval = f" ({bounds(estimate, form)})" if estimate.HasField("low") else ""
    return f"{estimate.estimate:{form}}{interval}"


def side_of(estimate: pb.Estimate, mark: float) -> int:
    """1 if the whole interval is above the mark, −1 if it is below, and otherwise 0."""
    return (estimate.low > mark) - (estimate.high < mark) if estimate.HasField("low") else 0


def votes_phrase(summary: Any) -> str:
    return f"{counted(summary.votes, 'vote')} ({counted(summary.abstentions, 'abstention')})"
