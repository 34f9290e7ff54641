"""What can be computed from votes. Each task's options are declared in `_core/options.py`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from evenhand._core import faults, kinds, versions
from evenhand._core.columns import NAME_TABLES, PROMPT_NAMES
from evenhand._core.errors import InputError
from evenhand._core.options import ArbitrateOptions, AuditOptions, FitOptions, declared
from evenhand._core.resolving import columns_used, resolve
from evenhand._core.task_rules import audited_by_default
from evenhand._core.text import letters
from evenhand._core.vote_set import VoteSet
from evenhand._core.wire import Columns, build
from evenhand._model.comparisons import Comparisons
from evenhand._model.results import ArbitrationResult, AuditResult, FitResult, Result
from evenhand.v1 import tasks_pb2
from evenhand.v1.comparisons_pb2 import Catalog

R_co = TypeVar("R_co", bound=Result, covariant=True)


class Payload(NamedTuple):
    """A task as a message, what it needs of the votes, and the checks that they call for."""

    task: tasks_pb2.Task
    catalog: Catalog
    columns: Columns
    checks: list[str]


def _columns_that_show_mixed_judges(votes: VoteSet, task: tasks_pb2.Task) -> list[str]:
    if faults.mixed_judges(votes.columns, votes.catalog.judge_fingerprints):
        return [name for name in ("judge", "judge_fingerprint") if name in votes.columns]
    if "judge" in votes.columns and task.fit.HasField("baseline") and not votes.judges_are_guessed:
        names, baseline = list(votes.catalog.models), task.fit.baseline
        number = names.index(baseline) if names else int(baseline)
        if faults.judged_apart(votes.columns, number, votes.catalog.judges):
            return ["judge"]
    return []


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
        self._message()

    def _message(self) -> tuple[tasks_pb2.Task, tasks_pb2.Task]:
        """The task as it was given, and with its defaults filled in."""
        votes, task, options = self.votes._set, tasks_pb2.Task(), self._options()
        self._check_usable(options)
        if options.get("controls") is not None:
            options["controls"] = {"names": options["controls"]}
        settings = getattr(task, self._kind.name)
        settings.CopyFrom(build(type(settings), **options))
        return task, resolve(task, votes.catalog, votes.columns)

    def _payload(self) -> Payload:
        votes, (task, resolved) = self.votes._set, self._message()
        used, checks = columns_used(resolved, [*votes.columns, PROMPT_NAMES]), []
        if telling := _columns_that_show_mixed_judges(votes, resolved):
            used += telling
            checks.append(versions.CHECK_JUDGES)
        if resolved.HasField("fit") and faults.has_heavy_abstentions(votes.columns):
            checks.append(versions.CHECK_WEIGHTS)
        columns = {name: votes.columns[name] for name in used if name != PROMPT_NAMES}
        if votes.prompt_names and PROMPT_NAMES in used:
            columns[PROMPT_NAMES] = np.array(votes.prompt_names, object)
        catalog = Catalog()
        catalog.CopyFrom(votes.catalog)
        for name, table in NAME_TABLES.items():
            if name not in columns:
                catalog.ClearField(table)  # type: ignore[arg-type]
        return Payload(task, catalog, columns, checks)

    def _options(self) -> dict[str, Any]:
        """The options in their plain forms: a list of controls, a table, a model's name."""
        options = {}
        for name, option in declared(self._kind.options).items():
            value = getattr(self, name)
            if name == "controls" and isinstance(value, Iterable):
                value = value.split(",") if isinstance(value, str) else list(value)
            elif name == "families" and isinstance(value, str | PathLike):
                from evenhand._files.toml_files import read_families

                value = read_families(value)
            elif isinstance(value, Mapping):
                value = dict(value)
            elif option.one_of == "models" and value is not None:
                value = str(value)
            options[name] = value
        return options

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
