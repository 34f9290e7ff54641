"""Checks that an earlier result can be pinned, and gives its settings to the new fit."""

import math
from collections.abc import Iterable

from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.text import letters, name_key, quoted
from evenhand.v1.results_pb2 import FitSummary, Standing
from evenhand.v1.tasks_pb2 import FitTask

# With these options, the scores depend on more than a result stores, or are not at an optimum.
_UNPINNABLE = ("gold", "prompt_effects", "steps")


def packed(summary: FitSummary) -> any_pb2.Any:
    pin = any_pb2.Any()
    pin.Pack(summary, deterministic=True)
    return pin


def pin_of(fit: FitTask) -> FitSummary:
    """The earlier result, or an empty one if the task has no pin."""
    pin = FitSummary()
    try:
        if not fit.HasField("pin") or fit.pin.Unpack(pin):
            return pin
    except DecodeError:
        pass
    raise InputError("pin is not the result of a fit; give a FitSummary")


def held_rows(pin: FitSummary) -> dict[str, Standing]:
    """The rows whose scores a pin fixes, by model. Other models are fitted as if they were new.

    They are the rows in the baseline's group, or else the largest, that are not provisional.
    """
    rated = [row for row in pin.leaderboard if row.utility.HasField("standard_error")]
    group = next((row.group for row in rated if row.model == pin.settings.baseline), 0)
    return {row.model: row for row in rated if row.group == group and not row.provisional}


def has_length_scale(fit: FitTask) -> bool:
    """Whether the fit's length column depends on a scale, which a pin must then keep."""
    return fit.length_shape in ("capped", "tanh") and "length" in fit.controls.names


def inherit_settings(fit: FitTask, with_lengths: bool) -> None:
    """Copies the pin's settings into `fit`. Refuses any that would change the scores' scale."""
    pin = pin_of(fit)
    earlier = pin.settings
    for option in _UNPINNABLE:
        for whose, task in (("a pinned fit does not take", fit), ("a pin cannot have", earlier)):
            if any(field.name == option for field, _ in task.ListFields()):
                raise InputError(f"{whose} {option}; leave one of them out")
    for part in each_criterion(pin):
        _check_figures(part)
    controls = [{*map(letters, task.controls.names)} for task in (fit, earlier)]
    differs = {
        "controls": fit.HasField("controls") and controls[0] != controls[1],
        "length_shape": fit.HasField("length_shape") and fit.length_shape != earlier.length_shape,
        "per_judge": fit.per_judge and not earlier.per_judge,
    }
    if name := next(filter(differs.get, differs), None):
        raise InputError(
            f"{name} is not as in the pin, and the pinned scores depend on it; leave it out to "
            "use the pin's"
        )
    if with_lengths and not (fit.HasField("controls") or "length" in earlier.controls.names):
        raise InputError(
            "the votes have lengths, but the pin does not control for length, so long answers "
            "would count as better; fit without the pin or, to accept that, set controls to "
            f"the pin's: {', '.join(earlier.controls.names) or 'none'}"
        )
    fit.controls.CopyFrom(earlier.controls)
    fit.length_shape, fit.per_judge = earlier.length_shape, earlier.per_judge
    # New models may need new entries, so the two tables are joined.
    for pattern, family in earlier.families.items():
        if fit.families.setdefault(pattern, family) != family:
            raise InputError(f"the family of {quoted(pattern)} is not as in the pin; leave it out")
    if earlier.HasField("baseline") and not fit.HasField("baseline"):
        fit.baseline = earlier.baseline
    if not fit.HasField("ridge"):
        fit.ridge = earlier.ridge


def check_spelling(pin: FitSummary, models: Iterable[str]) -> None:
    """Refuses a new model whose name looks like another spelling of a pinned one."""
    pinned = {name_key(model): model for model in pin.models}
    for model in {*models} - {*pin.models}:
        if twin := pinned.get(name_key(model)):
            raise InputError(
                f"{quoted(model)} and the pin's {quoted(twin)} differ only in letter case or form; "
                "spell them alike if they are the same, or rename one"
            )


def unknown_judge(judge: str) -> InputError:
    return InputError(
        f"the pin has no coefficients for the judge {quoted(judge)}; leave out its votes, "
        "or the pin"
    )


def _check_figures(pin: FitSummary) -> None:
    if not (pin.converged and held_rows(pin)):
        raise InputError("the pin has no intervals; pin a fit that has votes, and converged")
    for board in (pin, *pin.categories):
        if (
            has_length_scale(pin.settings)
            and held_rows(board)
            and not board.basis.HasField("length_scale")
        ):
            raise InputError("the pin lacks its length scale; fit its votes again, and pin that")
        estimates = [row.utility for row in board.leaderboard]
        estimates += [effect.coefficient for effect in board.effects]
        figures = [*board.basis.covariance, *(e.estimate + e.standard_error for e in estimates)]
        size = len(board.models) + len(board.effects)
        if not (
            sorted(row.model for row in board.leaderboard) == sorted({*board.models})
            and len(board.basis.covariance) in (0, size * (size + 1) // 2)
            and all(map(math.isfinite, figures))
        ):
            raise InputError(
                "the pin's figures are not consistent with each other; give the result as it was "
                "saved, unedited"
            )
