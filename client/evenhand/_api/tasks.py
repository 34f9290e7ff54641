"""What can be computed from votes. The options are declared in `_core/tasks/options.py`."""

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
from evenhand._core.votes.times import UNREAD_TIMES
from evenhand.v1 import tasks_pb2

R_co = TypeVar("R_co", bound=Result, covariant=True)


@dataclass(eq=False, repr=False)
class Task(Generic[R_co]):
    """A `Fit`, an `Audit` or an `Arbitrate`, generic over its result."""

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
        """Defaults `gold` to a sheet of labels, which would count for little as ordinary votes."""
        if options["gold"] is None and (gold := self.votes._set.sheet_judge()):
            if gold in (options.get("exclude_judge") or ()):
                return options
            if gold not in self.votes._set.catalog.judges:
                raise InputError("the sheet has no verdict yet; fill it in, or leave it out")
            return options | {"gold": gold}
        return options

    def _check_usable(self, options: Mapping[str, Any]) -> None:
        """Refuses a named or default control whose columns only some of the votes have.

        It also refuses a window if the votes' dates could not be read.
        """
        has_window = options.get("since") is not None or options.get("until") is not None
        if has_window and UNREAD_TIMES in self.votes._set.unusable:
            raise InputError(self.votes._set.unusable[UNREAD_TIMES])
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
    """A task that ranks the models with the biases removed. Running it gives a `FitResult`.

    In every task, an option left at None takes its default, and options are checked at once.

    Args:
        votes: A `Comparisons`.
        controls: Of "length" (the default), "style", "position", "family" and the votes' features.
        baseline: The model to compare with. It adds `vs_baseline` to each row.
        length_shape: How length enters: "capped" (the default), "linear", "tanh" or "relative".
        per_judge: Fit each judge's own biases, even where the votes do not call for that.
        families: Maps names or globs to families, or is the path of a TOML file that does. It adds
            the family control wherever that can be estimated.
        prompt_effects: Let the baseline's strength vary by prompt.
        by_category: Add a separate fit for each category. With a baseline they are added for the
            gate, unless this is False.
        order_unknown: A is not known to be the answer that was shown first, in any vote.
        gold: The judge whose votes are people's labels. A sheet of labels sets it by itself.
        pin: An earlier `FitResult`, or the path of its JSON, whose scores and settings are kept.
        exact: In a large fit, the model whose interval against the baseline must be exact.
        ridge: The penalty on the parameters, 1e-4 by default.
        bootstrap: Take the intervals from this many resamples of the prompts.
        seed: Seeds the bootstrap.
        steps, learning_rate: Run the reference descent in place of the converged fit.
        since, until: Use only the votes cast in this window. Each is an ISO date or time, an age
            such as "30d", or a `date`, `datetime` or `timedelta`. With no zone, it is in UTC.
        exclude_model, exclude_judge, exclude_voter: Leave out the votes on or by these names.

    Raises:
        InputError: An option is wrong, or needs a column that the votes lack.
    """

    _kind = kinds.FIT

    def _options(self) -> dict[str, Any]:
        return self._with_sheet_as_gold(super()._options())


@dataclass(eq=False, repr=False)
class Audit(AuditOptions, Task[AuditResult]):
    """A task that measures judges and screens voters. Running it gives an `AuditResult`.

    Args:
        votes, families: As for `Fit`, whose errors this raises too.
        gold: A judge to score the others against.
        controls: The biases to measure. By default length, position and family, where the votes
            allow, and the `features=` that the votes were built with, but not a file's own columns.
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
    """A task that settles each pair of answers. Running it gives an `ArbitrationResult`.

    Args:
        votes, families: As for `Fit`, whose errors this raises too. Recusal needs `families`.
        rule: How ballots add up: "plurality", "borda", "consistent" (the default) or "learned".
        recusal_weight: The weight of a judge that shares a family with one side, 0.5 by default.
        quorum: The fewest judges for a verdict, 1 by default.
        gold: The judge whose labels the rule "learned" learns from.
    """

    _kind = kinds.ARBITRATE

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        if options["rule"] != "learned" and self.votes._set.sheet_judge():
            raise InputError(
                "only the rule 'learned' uses a sheet of labels; choose that rule, or leave out "
                "the sheet"
            )
        return self._with_sheet_as_gold(options)


def check_is_task(task: object) -> None:
    if not isinstance(task, Task):
        kind = type(task).__name__
        raise InputError(f"the task is a {kind}; give a Fit, an Audit or an Arbitrate of the votes")
