"""A plain table that the terminal and the page both draw, and the ways to fill its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from evenhand._core.text import counted
from evenhand.v1 import results_pb2 as pb

ABSENT = "–"


@dataclass(frozen=True)
class Sheet:
    """`text_columns` hold names, and are set flush left; the others hold figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    note: str = ""

    @classmethod
    def of_columns(
        cls, title: str, columns: Mapping[str, Sequence[str]], texts: Sequence[str], note: str = ""
    ) -> Self:
        """From each column's cells under its heading. `texts` are the headings of names."""
        places = [place for place, heading in enumerate(columns) if heading in texts]
        return cls(title, list(columns), list(zip(*columns.values(), strict=True)), places, note)


def figure(row: Any, name: str, form: str) -> str:
    if not row.HasField(name):
        return ABSENT
    value = getattr(row, name)
    return format(value.estimate if isinstance(value, pb.Estimate) else value, form)


def bounds(estimate: pb.Estimate, form: str) -> str:
    return (
        f"{estimate.low:{form}} to {estimate.high:{form}}" if estimate.HasField("low") else ABSENT
    )


def votes_phrase(summary: Any) -> str:
    return f"{counted(summary.votes, 'vote')} ({counted(summary.abstentions, 'abstention')})"
