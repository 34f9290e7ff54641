"""A plain table that the terminal and the page both draw, and the ways to fill its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from evenhand._core.text import counted
from evenhand.v1 import results_pb2 as pb

ABSENT = "–"


@dataclass(frozen=True)
class TextTable:
    """`text_columns` hold names, and are set flush left; the others hold figures.

    The rest is for a page, which a terminal does without. `links` are by row and column. With
    `plot`, each row gets a picture of its interval. `by_model` lets a search for a model filter it.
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

    @classmethod
    def of_columns(
        cls,
        title: str,
        columns: Mapping[str, Sequence[str]],
        texts: Sequence[str],
        note: str = "",
        **for_page: Any,
    ) -> Self:
        """From each column's cells under its heading. `texts` are the headings of names."""
        places = [place for place, heading in enumerate(columns) if heading in texts]
        rows = list(zip(*columns.values(), strict=True))
        return cls(title, list(columns), rows, places, note, **for_page)


def figure(row: Any, name: str, form: str) -> str:
    if not row.HasField(name):
        return ABSENT
    value = getattr(row, name)
    return format(value.estimate if isinstance(value, pb.Estimate) else value, form)


def bounds(estimate: pb.Estimate, form: str) -> str:
    return (
        f"{estimate.low:{form}} to {estimate.high:{form}}" if estimate.HasField("low") else ABSENT
    )


def with_bounds(estimate: pb.Estimate, form: str) -> str:
    if not estimate.ListFields():
        return ABSENT
    return f"{estimate.estimate:{form}}" + (
        f" ({bounds(estimate, form)})" if estimate.HasField("low") else ""
    )


def side_of(estimate: pb.Estimate, mark: float) -> int:
    """1 if the whole interval is above the mark, −1 if it is below, and otherwise 0."""
    return (estimate.low > mark) - (estimate.high < mark) if estimate.HasField("low") else 0


def votes_phrase(summary: Any) -> str:
    return f"{counted(summary.votes, 'vote')} ({counted(summary.abstentions, 'abstention')})"
