"""What can be computed from votes. Each task's options are declared in `_core/options.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from evenhand._api.comparisons import Comparisons
from evenhand._api.results import ArbitrationResult, AuditResult, FitResult, Result
from evenhand._api.settings import plain_options, settings_message
from evenhand._core.errors import InputError
from evenhand._core.tasks import kinds
from evenhand._core.tasks.options import ArbitrateOptions, AuditOptions, FitOptions
from evenhand._core.tasks.payload import Payload, payload_of
from evenhand._core.tasks.resolving import resolve
from evenhand._core.tasks.rules import audited_by_default
from evenhand._core.text import letters
from evenhand._core.votes.columns import contents_of
from evenhand.v1 import tasks_pb2

R_co = TypeVar("R_co", bound=Result, covariant=True)


@dataclass(eq=False, repr=False)
class Task(Generic[R_co]):
    """A `Fit`, an `Audit` or an `Arbitrate`, generic over its result.

    An option left at None takes its default, and a bad one is refused here and now.
    """

    votes: Comparisons
    _kind: ClassVar[kinds.Kind]

    def __post_init__(self) -> None:
        if not isinstance(self.votes, Comparisons):
            raise InputError("votes must be a Comparisons; use evenhand.read for a file or table")
        # The task keeps its own copy of what the caller could change or use up.
        vars(self).update(self._options())
        resolve(self._message(), self.votes._set.catalog, contents_of(self.votes._set.columns))

    def _message(self) -> tasks_pb2.Task:
        """The task as it was given."""
        task, options = tasks_pb2.Task(), self._options()
        self._check_usable(options)
        settings = getattr(task, self._kind.name)
        settings.CopyFrom(settings_message(type(settings), options))
        return task

    def _payload(self) -> Payload:
        return payload_of(self._message(), self.votes._set)

    def _options(self) -> dict[str, Any]:
        return plain_options(self._kind.options, vars(self))

    def _with_sheet_as_gold(self, options: dict[str, Any]) -> dict[str, Any]:
        """Pooled with the judges' votes, a few hundred labels would count for next to nothing."""
        if options["gold"] is None and (gold := self.votes._set.sheet_judge()):
            if gold not in self.votes._set.catalog.judges:
                raise InputError("the sheet has no verdict yet; fill it in, or leave it out")
            return options | {"gold": gold}
        return options

    def _check_usable(self, options: Mapping[str, Any]) -> None:
        """Refuse a control, named or by default, whose columns the votes have only in part."""
        named = options.get("controls", [])
        if named is None and options.get("pin"):
            named = list(options["pin"].summary.settings.controls.names)
        wanted = map(letters, named) if isinstance(named, list) else ["length"]
        unusable = {letters(name): why for name, why in self.votes._set.unusable.items()}
        for name in wanted:
            if name in unusable:
                raise InputError(unusable[name])


@dataclass(eq=False, repr=False)
class Fit(FitOptions, Task[FitResult]):
    """A leaderboard with the `controls` removed.

    They are any of "length", "style", "position", "family" and the names of the votes' features.
    `steps` with `learning_rate` selects the reference descent in place of the converged fit.
    `gold` names the judge whose votes are people's labels; a sheet of labels sets it by itself.
    `pin` is an earlier `FitResult`, or the path of its JSON, whose scores and settings are kept.
    """

    _kind = kinds.FIT

    def _options(self) -> dict[str, Any]:
        return self._with_sheet_as_gold(super()._options())


@dataclass(eq=False, repr=False)
class Audit(AuditOptions, Task[AuditResult]):
    """Each judge's self-preference, biases and reliability; against `gold` too, if named.

    By default the biases are length, position and family, where the votes allow, and the
    `features=` that the votes were built with. A file's own columns count once `controls` has them.
    """

    _kind = kinds.AUDIT

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        if options["controls"] is None and (own := self.votes._declared_features):
            votes = self.votes._set
            usual = audited_by_default(votes.columns, bool(options["families"]))
            options["controls"] = [*usual, *own]
        return self._with_sheet_as_gold(options)


@dataclass(eq=False, repr=False)
class Arbitrate(ArbitrateOptions, Task[ArbitrationResult]):
    """One verdict for each prompt and pair of models. Without `families`, nobody is recused."""

    _kind = kinds.ARBITRATE

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        if options["rule"] != "learned" and self.votes._set.sheet_judge():
            raise InputError(
                "only the rule learned uses a sheet of labels; pick it, or drop the sheet"
            )
        return self._with_sheet_as_gold(options)


def check_is_task(task: object) -> None:
    if not isinstance(task, Task):
        kind = type(task).__name__
        raise InputError(f"the task is a {kind}; give a Fit, an Audit or an Arbitrate of the votes")
