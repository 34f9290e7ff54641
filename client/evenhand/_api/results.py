"""Typed views of results.

Rows have the fields and methods of the messages in `evenhand.v1.results_pb2`, but a figure that
is unknown reads as None. `summary` is the message itself, where it would read as 0.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from evenhand._api.comparisons import Comparisons
from evenhand._api.notebooks import message_html, show_as_tables
from evenhand._api.rows import Row, row, rows, standings
from evenhand._api.tables import audit_columns, leaderboard_columns
from evenhand._api.verdicts import Verdict, each_verdict, in_order_shown, verdicts_from_json
from evenhand._core.checks import check_name
from evenhand._core.errors import InputError, ServiceError
from evenhand._core.tasks import kinds
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.text import listed, quoted
from evenhand._core.votes.columns import PROMPT_NAMES, REQUIRED
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import Columns
from evenhand._core.wire.json_form import from_json_object, json_object, to_json
from evenhand._core.wire.versions import UPGRADE_NEEDED
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.comparisons_pb2 import Catalog

if TYPE_CHECKING:
    import pandas as pd

# Every way to get a result, a decision, a board or a job loads this module.
show_as_tables()


class Result:
    """What the results of all tasks share. `summary` is the whole message."""

    summary: pb.FitSummary | pb.AuditSummary | pb.ArbitrationSummary
    _kind: ClassVar[kinds.Kind]

    def __init__(self, summary: Any, columns: Columns) -> None:
        self.summary, self._columns = summary, columns

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Loads what `to_json` or `--format json` wrote, or raises `InputError`.

        JSON holds no per-vote arrays, so those are empty in the result.
        """
        document = json_object(text)
        return cls._from_document(document.get("result", document))  # As `jobs show` nests it.

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        summary = from_json_object(document, type(getattr(pb.Summary(), cls._kind.result)))
        if not summary.HasField("settings"):
            raise InputError(f"this JSON has no settings, so it is no result of {cls._kind.title}")
        return cls(summary, {})

    @property
    def votes(self) -> int:
        """The number of votes, by weight, including abstentions."""
        return self.summary.votes

    @property
    def abstentions(self) -> int:
        return self.summary.abstentions

    @property
    def warnings(self) -> Sequence[pb.Warning]:
        """Reasons to distrust the result, each with a `code` and a `message`."""
        return self.summary.warnings

    def to_json(self) -> str:
        return to_json(self.summary)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each model of a fit, judge or listed voter of an audit, or arbitrated pair."""
        from evenhand._files.write.frames import to_pandas

        return to_pandas(self._table())

    def _table(self) -> dict[str, Any]:
        """The columns of `to_pandas` and of CSV."""
        raise NotImplementedError

    def __repr__(self) -> str:
        from evenhand._render.terminal import as_text

        return as_text(self.summary)

    def _repr_html_(self) -> str:
        return message_html(self.summary)

    def _column(self, name: str) -> NDArray[Any]:
        return self._columns.get(name, np.empty(0))


class FitResult(Result):
    """The result of a `Fit`."""

    summary: pb.FitSummary
    _kind = kinds.FIT

    @property
    def models(self) -> list[str]:
        return list(self.summary.models)

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum. If not, there are no intervals."""
        return self.summary.converged

    @property
    def length_coefficient(self) -> float | None:
        """Log-odds per unit of the length control; 0 without it, and None with `per_judge`."""
        known = self.summary.HasField("length_coefficient")
        return self.summary.length_coefficient if known else None

    @property
    def debiased_probabilities(self) -> NDArray[np.float64]:
        """For each vote in order, the probability that A wins once the biases are removed.

        It is NaN for a vote that the window or an exclusion left out.
        """
        return self._column("debiased_probabilities")

    @property
    def left_out(self) -> pb.LeftOut:
        """How many `votes` the window and the exclusions left out, and how many for each reason."""
        return self.summary.left_out

    @cached_property
    def model_win_rates(self) -> NDArray[np.float64]:
        """Each model's win rate with the biases removed, in the order of `models`."""
        rates = {row.model: row.win_rate for row in self._alone.leaderboard}
        return np.array([rates[model] for model in self.summary.models], np.float64)

    @property
    def leaderboard(self) -> Sequence[Row[pb.Standing]]:
        """A row for each model, by group of linked models and then best first."""
        return standings(self._alone.leaderboard, self._has_both_bad)

    @property
    def effects(self) -> Sequence[Row[pb.Effect]]:
        """The coefficient of each bias that was removed."""
        return rows(self._alone.effects)

    @property
    def anchoring(self) -> Row[pb.Anchoring] | None:
        """With `gold`, the labels, and each model's figure from the judges, the people and both."""
        return row(self.summary.anchoring) if self._alone.HasField("anchoring") else None

    @property
    def categories(self) -> dict[str, "FitResult"]:
        """With `by_category` or a baseline, each category's own fit, without probabilities."""
        return {board.category: FitResult(board, {}) for board in self._alone.categories}

    @property
    def criteria(self) -> dict[str, "FitResult"]:
        """Each criterion's own fit, by name. It is empty if the votes name no criterion."""
        named = (each for each in each_criterion(self.summary) if each.HasField("criterion"))
        return {each.criterion: FitResult(each, {}) for each in named}

    @property
    def _alone(self) -> pb.FitSummary:
        """The summary, provided that it has a leaderboard of its own."""
        if names := [each.criterion for each in self.summary.criteria]:
            raise InputError(
                f"the criteria {listed(names)} are never pooled, so each has its own figures; use "
                f"result.criteria[{quoted(names[0])}]"
            )
        return self.summary

    def standing(self, model: str | int) -> Row[pb.Standing]:
        """One model's row of the leaderboard. Raises `InputError` if there is no such model."""
        check_name("the model", str(model), self.summary.models)
        found = next(each for each in self._alone.leaderboard if each.model == str(model))
        return standings([found], self._has_both_bad)[0]

    @cached_property
    def _has_both_bad(self) -> bool:
        return any(each.HasField("both_bad_rate") for each in self._alone.leaderboard)

    def _table(self) -> dict[str, Any]:
        return leaderboard_columns(self.summary)


class AuditResult(Result):
    """The result of an `Audit`: the `judges`, their biases' `effects`, and the `listed_voters`."""

    summary: pb.AuditSummary
    _kind = kinds.AUDIT

    @property
    def judges(self) -> Sequence[Row[pb.JudgeAudit]]:
        return rows(self.summary.judges)

    @property
    def effects(self) -> Sequence[Row[pb.Effect]]:
        return rows(self.summary.effects)

    @property
    def listed_voters(self) -> Sequence[Row[pb.ListedVoter]]:
        """The voters who disagree with the rest, or lean to one side or on one model."""
        return rows(self.summary.voter_audit.listed)

    def _table(self) -> dict[str, Any]:
        return audit_columns(self.summary)


class ArbitrationResult(Result):
    """The result of an `Arbitrate`: its `verdicts`, and the same as `comparisons` to fit."""

    summary: pb.ArbitrationSummary
    _kind = kinds.ARBITRATE

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        verdicts = document.pop("verdicts", None)
        result = super()._from_document(document)
        if verdicts is not None:
            result.verdicts = verdicts_from_json(verdicts)
        return result

    @property
    def learned(self) -> Row[pb.LearnedRule] | None:
        """With the rule "learned", each judge's weight, and the rule's accuracy beside theirs."""
        return row(self.summary.learned) if self.summary.HasField("learned") else None

    @cached_property
    def comparisons(self) -> Comparisons:
        """The verdicts as votes, one for each pair. Raises `InputError` if loaded from JSON."""
        return self._as_votes(self._columns.get("only_order"))

    def _as_votes(self, only_order: NDArray[Any] | None = None) -> Comparisons:
        if self.summary.pairs and not self._columns:
            raise InputError(
                "this result came from JSON, which does not hold the pairs as votes; save those "
                "with comparisons.write or --output, and read that file"
            )
        columns: Columns = {name: np.empty(0) for name in REQUIRED} | {
            name.removeprefix("verdicts."): column
            for name, column in self._columns.items()
            if name.startswith("verdicts.")
        }
        prompt_names = list(columns.pop(PROMPT_NAMES, []))
        if only_order is not None:
            columns = in_order_shown(columns, only_order)
        catalog = Catalog(
            models=self.summary.models,
            categories=self.summary.categories,
            judge_fingerprints=self.summary.judge_fingerprints,
        )
        return Comparisons._of(VoteSet.checked(catalog, columns, prompt_names))

    @cached_property
    def verdicts(self) -> Sequence[Verdict]:
        """One verdict for each pair. For millions of pairs, `to_pandas` is far lighter."""
        if not self.summary.pairs:
            return []
        pairs = self._as_votes()._set.named_columns()
        return list(each_verdict(pairs, self._columns, list(self.summary.judges)))

    def _table(self) -> dict[str, Any]:
        totals = {f"total_{side}": self._column(f"total_{side}") for side in ("a", "b", "tie")}
        return self._as_votes()._set.named_columns() | totals


_VIEWS = {view._kind.result: view for view in Result.__subclasses__()}


def view(summary: pb.Summary, columns: Columns) -> Any:
    """Wraps a summary in the result class of its kind."""
    kind = summary.WhichOneof("kind")
    if kind is None:
        message = "the result is of a kind that this client does not know; upgrade the client"
        raise ServiceError(message, UPGRADE_NEEDED)
    return _VIEWS[kind](getattr(summary, kind), columns)
