"""An arbitration's verdicts as plain values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import REQUIRED
from evenhand._core.votes.controls import FEATURE
from evenhand._core.wire.chunks import Columns


@dataclass(frozen=True)
class Ballot:
    """A judge's mean outcome for A over the orders asked; None is an abstention."""

    judge: str
    outcome: float | None
    weight: float


@dataclass(frozen=True)
class Verdict:
    """The panel's verdict on one pair. `outcome` is 1 for A, 0 for B, 0.5 for a tie, or None."""

    prompt_id: str | int
    model_a: str
    model_b: str
    outcome: float | None
    total_a: float
    total_b: float
    total_tie: float
    ballots: tuple[Ballot, ...]

    @property
    def winner(self) -> str | None:
        """The winning model; None for a tie or no verdict."""
        return self.model_a if self.outcome == 1 else self.model_b if self.outcome == 0 else None


def each_verdict(pairs: Columns, columns: Columns, judges: Sequence[str]) -> Iterator[Verdict]:
    """Builds verdicts from `pairs`, one vote each, and the totals and ballots in `columns`."""
    fields = (columns[f"ballot_{part}"].tolist() for part in ("judge", "outcome", "weight"))
    ballots = [
        Ballot(judges[judge], _none_if_nan(outcome), weight)
        for judge, outcome, weight in zip(*fields, strict=True)
    ]
    starts = np.searchsorted(columns["ballot_pair"], np.arange(len(pairs["outcome"]) + 1))
    rows = zip(
        *(pairs[name].tolist() for name in ("prompt_id", *REQUIRED)),
        *(columns[f"total_{side}"].tolist() for side in ("a", "b", "tie")),
        strict=True,
    )
    for pair, (prompt, a, b, outcome, for_a, for_b, for_tie) in enumerate(rows):
        own = tuple(ballots[starts[pair] : starts[pair + 1]])
        yield Verdict(prompt, a, b, _none_if_nan(outcome), for_a, for_b, for_tie, own)


def in_order_shown(pairs: Columns, only_order: NDArray[Any]) -> Columns:
    """The pairs as votes, with each that was only ever shown in one order written in that order.

    Merging such a pair's votes removed no taste for a position, so a gate must still see the order.
    `only_order` is 1 where A was always first, −1 where B was, and otherwise 0.
    """

    def turned(name: str) -> NDArray[Any]:
        if name.startswith(FEATURE) or name == "length_difference":
            return -pairs[name]
        if name.endswith(("_a", "_b")):
            return pairs[name[:-1] + ("b" if name.endswith("a") else "a")]
        return 1 - pairs[name] if name == "outcome" else pairs[name]

    shown = {name: np.where(only_order < 0, turned(name), each) for name, each in pairs.items()}
    return shown | {"order_known": only_order != 0}


def verdicts_from_json(entries: Sequence[Mapping[str, Any]]) -> list[Verdict]:
    """Loads the verdicts that `evenhand arbitrate --format json` prints."""
    try:
        return [
            Verdict(**{**entry, "ballots": tuple(Ballot(**each) for each in entry["ballots"])})
            for entry in entries
        ]
    except (TypeError, KeyError) as error:
        raise InputError(f"the verdicts in this JSON are not as saved ({error})") from None


def swapped(verdict: Verdict) -> Verdict:
    """The same verdict with A and B swapped."""

    def other(outcome: float | None) -> float | None:
        return None if outcome is None else 1 - outcome

    return Verdict(
        verdict.prompt_id,
        verdict.model_b,
        verdict.model_a,
        other(verdict.outcome),
        verdict.total_b,
        verdict.total_a,
        verdict.total_tie,
        tuple(Ballot(b.judge, other(b.outcome), b.weight) for b in verdict.ballots),
    )


def _none_if_nan(value: float) -> float | None:
    return None if math.isnan(value) else value
