"""Typed views of results. Rows are the messages of `evenhand.v1.results_pb2`.

A number that is unknown is unset there: test it with `row.HasField(name)`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message
from numpy.typing import NDArray

from evenhand._comparisons import Comparisons
from evenhand._settings import check_name
from evenhand._vote_rules import PROMPT_NAMES, REQUIRED
from evenhand._wire import Columns
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.comparisons_pb2 import Catalog

if TYPE_CHECKING:
    import pandas as pd


def to_json(message: Message, indent: int | None = 2) -> str:
    """The one writer of JSON: ProtoJSON with snake_case names and zeros kept."""
    return json_format.MessageToJson(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        indent=indent,
    )


class Result:
    """What the results of all tasks share. `summary` is the whole message."""

    summary: pb.FitSummary | pb.AuditSummary | pb.ArbitrationSummary

    def __init__(self, summary: Any, columns: Columns) -> None:
        self.summary, self._columns = summary, columns

    @property
    def votes(self) -> int:
        """Rows in the set, abstentions included."""
        return self.summary.votes

    @property
    def abstentions(self) -> int:
        return self.summary.abstentions

    @property
    def warnings(self) -> Sequence[pb.Warning]:
        return self.summary.warnings

    def to_json(self) -> str:
        return to_json(self.summary)

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each model of a fit, judge of an audit, or pair of an arbitration."""
        from evenhand._tables import flat_columns, to_pandas

        return to_pandas(flat_columns(self))

    def __repr__(self) -> str:
        from evenhand._report.terminal import as_text

        return as_text(self.summary)

    def _repr_html_(self) -> str:
        from evenhand._report.page import notebook_html

        return notebook_html(self.summary)

    def _column(self, name: str) -> NDArray[Any]:
        return self._columns.get(name, np.empty(0))


class FitResult(Result):
    summary: pb.FitSummary

    @property
    def models(self) -> list[str]:
        return list(self.summary.models)

    @property
    def converged(self) -> bool:
        return self.summary.converged

    @property
    def length_coefficient(self) -> float | None:
        """Per unit of length, or of its shape. 0 if length is not in the fit; None per judge."""
        known = self.summary.HasField("length_coefficient")
        return self.summary.length_coefficient if known else None

    @property
    def debiased_probabilities(self) -> NDArray[np.float64]:
        """That A wins, in vote order."""
        return self._column("debiased_probabilities")

    @cached_property
    def model_win_rates(self) -> NDArray[np.float64]:
        """In the order of `models`."""
        rates = {row.model: row.win_rate for row in self.leaderboard}
        return np.array([rates[model] for model in self.summary.models], np.float64)

    @property
    def leaderboard(self) -> Sequence[pb.Standing]:
        return self.summary.leaderboard

    @property
    def effects(self) -> Sequence[pb.Effect]:
        return self.summary.effects

    @property
    def categories(self) -> dict[str, "FitResult"]:
        """With `by_category`, each category's own fit, without per-vote probabilities."""
        return {board.category: FitResult(board, {}) for board in self.summary.categories}

    def standing(self, model: str | int) -> pb.Standing:
        check_name("the model", str(model), self.summary.models)
        return next(row for row in self.leaderboard if row.model == str(model))


class AuditResult(Result):
    summary: pb.AuditSummary

    @property
    def judges(self) -> Sequence[pb.JudgeAudit]:
        return self.summary.judges

    @property
    def effects(self) -> Sequence[pb.Effect]:
        return self.summary.effects


@dataclass(frozen=True)
class Ballot:
    """A judge's mean outcome for A over the orders asked; None is an abstention."""

    judge: str
    outcome: float | None
    weight: float


@dataclass(frozen=True)
class Verdict:
    """`outcome` is 1, 0, 0.5 for a tie, or None for no verdict."""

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


class ArbitrationResult(Result):
    summary: pb.ArbitrationSummary

    @cached_property
    def comparisons(self) -> Comparisons:
        """The verdicts as votes, one a pair, ready for a `Fit`."""
        columns: Columns = {name: np.empty(0) for name in REQUIRED} | {
            name.removeprefix("verdicts."): column
            for name, column in self._columns.items()
            if name.startswith("verdicts.")
        }
        prompt_names = list(columns.pop(PROMPT_NAMES, []))
        catalog = Catalog(models=self.summary.models, categories=self.summary.categories)
        return Comparisons._from_encoded(catalog, columns, prompt_names)

    @cached_property
    def verdicts(self) -> Sequence[Verdict]:
        """Built on first use; for millions of pairs, `to_pandas` is far lighter."""
        return list(self._each_verdict())

    def _each_verdict(self) -> Iterator[Verdict]:
        if not self.summary.pairs:
            return
        judges, named = list(self.summary.judges), self.comparisons._named_columns()
        ballots = [
            Ballot(judges[judge], _known(outcome), weight)
            for judge, outcome, weight in zip(
                *(
                    self._column(f"ballot_{part}").tolist()
                    for part in ("judge", "outcome", "weight")
                ),
                strict=True,
            )
        ]
        starts = np.searchsorted(self._column("ballot_pair"), np.arange(self.summary.pairs + 1))
        rows = zip(
            *(named[name].tolist() for name in ("prompt_id", *REQUIRED)),
            *(self._column(f"total_{side}").tolist() for side in ("a", "b", "tie")),
            strict=True,
        )
        for pair, (prompt, a, b, outcome, for_a, for_b, for_tie) in enumerate(rows):
            own = tuple(ballots[starts[pair] : starts[pair + 1]])
            yield Verdict(prompt, a, b, _known(outcome), for_a, for_b, for_tie, own)


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value


def view(summary: pb.Summary, columns: Columns) -> Any:
    """The result of the summary's kind."""
    kind = summary.WhichOneof("kind") or "fit"
    views = {"fit": FitResult, "audit": AuditResult, "arbitration": ArbitrationResult}
    return views[kind](getattr(summary, kind), columns)
