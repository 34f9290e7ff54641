"""`Policy`: the options of a fit and of its gate, from a file and then from flags."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evenhand._api.comparisons import Comparisons
from evenhand._api.decisions import Decision
from evenhand._api.reading import read
from evenhand._api.settings import plain_options
from evenhand._api.tasks import Fit
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import demands_of, loosenings
from evenhand._core.gate.objections import MOST_EXACT_MODELS
from evenhand._core.gate.options import Candidates, GateOptions
from evenhand._core.gate.rules import Rules
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.tasks.selection import EXCLUSIONS
from evenhand._core.text import as_list, quoted
from evenhand._embedded import run_local
from evenhand._policy.files import READING, read_policy
from evenhand.v1.results_pb2 import GateRules

if TYPE_CHECKING:
    from evenhand._client.blocking.client import Client

# Where a policy is silent on these, giving them takes nothing away from it.
FREE_TO_GIVE = ("baseline", "exact", "by_category")


@dataclass(frozen=True)
class Policy:
    """A team's rules for fitting votes and gating a release. Make one with `from_file`."""

    # The file's name, and its values by their keys.
    _name: str = ""
    _options: Mapping[str, Any] = field(default_factory=dict)
    # How flags or arguments departed from the file, for the decision to record.
    _loosened: Sequence[str] = ()

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Reads an evenhand.toml, or the [tool.evenhand] table of a pyproject.toml.

        Raises:
            InputError: The file cannot be read, or has an unknown key or a wrong value.
        """
        return cls(Path(path).name, read_policy(Path(path)))

    def gate(
        self,
        votes: Comparisons | Any,
        candidate: Candidates | None = None,
        client: "Client | None" = None,
        *,
        best: bool | None = None,
    ) -> Decision:
        """Fits the votes and decides on a candidate, as `evenhand gate` does under this policy.

        Args:
            votes: A `Comparisons`, or anything that `read` takes.
            candidate, best: As for `evenhand.gate`. By default they are the policy's.
            client: Runs the fit. By default it runs in this process.

        Raises:
            InputError: There is no baseline or no such candidate, or an option does not suit.
        """
        names = None if candidate is None else as_list(candidate)
        policy = self._with_flags({"candidate": names, "best": best})._loaded()
        if not isinstance(votes, Comparisons):
            votes = policy._read(votes)
        elif (wanted := self._options.get("criterion")) and {*votes._set.catalog.criteria} - {
            *wanted
        }:
            raise InputError("the policy picks a criterion; give it the files, or read only that")
        task, rules = policy._gated_fit(votes), policy._rules()
        return Decision(rules.decide((client.run(task) if client else run_local(task)).summary))

    def _with_flags(self, flags: Mapping[str, Any]) -> Self:
        """A copy in which each flag that is not None beats the file."""
        given = {name: value for name, value in flags.items() if value is not None}
        options = {**self._options, **given}
        if "require" in given:  # A flag sets one criterion's bar, and drops no other's.
            options["require"] = {**self._options.get("require", {}), **given["require"]}
        for name in EXCLUSIONS.keys() & given.keys():  # Likewise, it lets nobody back in.
            options[name] = [*self._options.get(name, ()), *given[name]]
        changed = replace(self, _options=options)
        if not self._name:
            return changed
        loosened = loosenings(self._demands(), changed._demands(), "the policy's")
        return replace(changed, _loosened=[*self._loosened, *loosened, *self._departures(given)])

    def _departures(self, given: Mapping[str, Any]) -> Iterator[str]:
        """The changes to the fit. Any of them could flatter a candidate, so all are recorded."""
        for name, value in given.items():
            own = self._options.get(name)
            if name == "by_category":
                if value is False and own is not False:
                    yield "by_category is off, against the policy's rule"
            elif name == "best":
                if value and own is False:
                    yield "best is on, against the policy's rule that all candidates pass"
            elif name in EXCLUSIONS:
                if added := sorted({*value} - {*(own or ())}):
                    yield f"{name} adds {_shown(added)}, which the policy does not exclude"
            elif name in (*declared(FitOptions), *READING) and value != (
                False if own is None else own
            ):
                if own is not None:
                    yield f"{name} is {_shown(value)}, not the policy's {_shown(own)}"
                elif name not in FREE_TO_GIVE:
                    yield f"{name} is {_shown(value)}, which the policy does not set"

    def _loaded(self) -> Self:
        """A copy with the files of the families and the pin read, and the pin's baseline."""
        options = {**self._options, **plain_options(FitOptions, self._options)}
        if (pin := options.get("pin")) and pin.summary.settings.HasField("baseline"):
            options.setdefault("baseline", pin.summary.settings.baseline)
        return replace(self, _options=options)

    def _read(self, sources: Any) -> Comparisons:
        baseline = self._options.get("baseline")
        return read(
            sources,
            columns=self._options.get("column"),
            values=self._options.get("values"),
            criterion=self._options.get("criterion", ()),
            baseline=None if baseline is None else str(baseline),
        )

    def _fit_options(self) -> dict[str, Any]:
        return {name: self._options[name] for name in declared(FitOptions) if name in self._options}

    def _gated_fit(self, votes: Comparisons) -> Fit:
        """The fit for this gate. What the gate would refuse is refused now, before any work."""
        options, rules = self._fit_options(), self._rules()
        task, pin = Fit(votes, **options), options.get("pin")
        settings = task._message().fit
        rules.check_not_excluded(settings)
        models = [model for model in votes.models if model not in settings.exclude_model]
        names = rules.candidates_in([*models, *(pin.models if pin else ())])
        rules.check_criteria([*votes._set.catalog.criteria, *(pin.criteria if pin else ())])
        needs_exact = len(votes.models) > MOST_EXACT_MODELS and not (pin or "exact" in options)
        return replace(task, exact=names[0]) if needs_exact and len(names) == 1 else task

    def _demands(self) -> GateRules:
        return demands_of({name: self._options.get(name) for name in declared(GateOptions)})

    def _candidates(self) -> list[str]:
        if not self._options.get("candidate"):
            raise InputError("a gate needs --candidate, the model under test")
        return as_list(self._options["candidate"])

    def _rules(self) -> Rules:
        if self._options.get("baseline") is None:
            raise InputError("a gate needs --baseline, the model to beat, or a policy that has one")
        return Rules(
            self._candidates(),
            str(self._options["baseline"]),
            self._demands(),
            bool(self._options.get("best")),
            self._options.get("by_category"),
            self._name,
            self._loosened,
        )


def _shown(value: Any) -> str:
    """A value for a decision, which gets shared: so a path has only its last part."""
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list | tuple):
        value = ",".join(value) or "none"
    return quoted(value.name if isinstance(value, Path) else value)
