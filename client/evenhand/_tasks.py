"""What can be computed from votes. An option left at None takes its default."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Generic, TypeVar

import numpy as np
from google.protobuf.message import Message

from evenhand._comparisons import Comparisons
from evenhand._errors import InputError
from evenhand._results import ArbitrationResult, AuditResult, FitResult, Result
from evenhand._settings import resolve
from evenhand._text import quoted
from evenhand._vote_rules import PROMPT_NAMES, STYLE_COLUMNS
from evenhand._wire import Columns
from evenhand.v1 import tasks_pb2
from evenhand.v1.comparisons_pb2 import Catalog

R_co = TypeVar("R_co", bound=Result, covariant=True)
M = TypeVar("M", bound=Message)
# Name or glob to family, or the path of a TOML file with a [families] table.
Families = Mapping[str, str] | str | PathLike[str]


class Task(Generic[R_co]):
    """A `Fit`, an `Audit` or an `Arbitrate`, generic over its result."""

    def __init__(self, votes: Comparisons, message: tasks_pb2.Task) -> None:
        if not isinstance(votes, Comparisons):
            raise InputError("votes must be a Comparisons; use evenhand.read for a file or table")
        resolve(message, votes._catalog, votes._columns)  # Refuses a bad option here and now.
        self.votes, self._message = votes, message

    def _payload(self) -> tuple[Catalog, Columns]:
        """What the task needs of the votes."""
        return self.votes._catalog, self.votes._columns


class Fit(Task[FitResult]):
    """A leaderboard with the `controls` removed: "length", "style", "position" or "family".

    `steps` with `learning_rate` selects the reference descent in place of the converged fit.
    """

    def __init__(
        self,
        votes: Comparisons,
        *,
        controls: Sequence[str] | None = None,
        baseline: str | int | None = None,
        length_shape: str | None = None,
        per_judge: bool = False,
        families: Families | None = None,
        prompt_effects: bool = False,
        by_category: bool = False,
        ridge: float | None = None,
        bootstrap: int | None = None,
        seed: int | None = None,
        steps: int | None = None,
        learning_rate: float | None = None,
    ) -> None:
        names = controls.split(",") if isinstance(controls, str) else controls
        fit = build(
            tasks_pb2.FitTask,
            controls=None if names is None else {"names": names},
            baseline=None if baseline is None else str(baseline),
            length_shape=length_shape,
            per_judge=per_judge,
            families=_families(families),
            prompt_effects=prompt_effects,
            by_category=by_category,
            ridge=ridge,
            bootstrap=bootstrap,
            seed=seed,
            steps=steps,
            learning_rate=learning_rate,
        )
        super().__init__(votes, tasks_pb2.Task(fit=fit))

    def _payload(self) -> tuple[Catalog, Columns]:
        fit, catalog, unused = self._message.fit, Catalog(), set[str]()
        catalog.CopyFrom(self.votes._catalog)
        if not fit.per_judge and "family" not in fit.controls.names:
            unused.add("judge")  # In a crowd's votes, the voters' names can run to megabytes.
            catalog.ClearField("judges")
        if not fit.by_category:
            unused.add("category")
            catalog.ClearField("categories")
        if "style" not in fit.controls.names:
            unused.update(STYLE_COLUMNS)
        return catalog, {n: column for n, column in self.votes._columns.items() if n not in unused}


class Audit(Task[AuditResult]):
    """Each judge's self-preference, biases and reliability; against `gold` too, if named."""

    def __init__(
        self, votes: Comparisons, *, families: Families | None = None, gold: str | None = None
    ) -> None:
        audit = build(tasks_pb2.AuditTask, families=_families(families), gold=gold)
        super().__init__(votes, tasks_pb2.Task(audit=audit))


class Arbitrate(Task[ArbitrationResult]):
    """One verdict for each prompt and pair of models. Without `families`, nobody is recused."""

    def __init__(
        self,
        votes: Comparisons,
        *,
        families: Families | None = None,
        rule: str | None = None,
        recusal_weight: float | None = None,
        quorum: int | None = None,
    ) -> None:
        arbitrate = build(
            tasks_pb2.ArbitrateTask,
            families=_families(families),
            rule=rule,
            recusal_weight=recusal_weight,
            quorum=quorum,
        )
        super().__init__(votes, tasks_pb2.Task(arbitrate=arbitrate))

    def _payload(self) -> tuple[Catalog, Columns]:
        catalog, columns = super()._payload()
        if names := self.votes._prompt_names:
            columns = {**columns, PROMPT_NAMES: np.array(names, object)}
        return catalog, columns


def _families(families: Families | None) -> Mapping[str, str] | None:
    if isinstance(families, str | PathLike):
        from evenhand._readers.toml_files import read_families

        return read_families(families)
    return families


def build(kind: type[M], **options: Any) -> M:
    """A message, one option at a time so that a refusal can name the option."""
    message = kind()
    for name, value in options.items():
        try:
            message.MergeFrom(kind(**{name: value}))
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} cannot be {quoted(value)}; check its type and size") from None
    return message
