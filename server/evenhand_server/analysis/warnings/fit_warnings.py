"""The warnings about a fit and its options."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from evenhand._core.gate.codes import Code
from evenhand._core.text import counted, listed
from evenhand._core.votes.controls import FEATURE
from evenhand._core.votes.families import unknown_family_message
from evenhand.v1.results_pb2 import DroppedControl, Warning  # noqa: A004
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.dataset import Dataset, Kin
from evenhand_server.stats.intervals.rates import mostly_one_sided
from evenhand_server.stats.solve.fit import Fitted

FAR_RATIO = 1.5
FAR_SHARE_OF_RMS = 0.25
ALMOST_ALWAYS = 0.95

_DROPPED = {
    "constant": "is zero in every vote, so there is nothing to remove. No action is needed",
    "redundant": (
        "duplicates other controls, so it was dropped and their effects include its effect. Read "
        "those effects together"
    ),
    "confounded": (
        "cannot be told apart from the models' strength, so its bias is still in the ratings. Add "
        "votes in which it varies between the same two models"
    ),
}


def named(models: Sequence[str], chosen: Tensor) -> list[str]:
    return [models[model] for model in chosen.nonzero()[:, 0].tolist()]


def disconnected(models: Sequence[str], fitted: Fitted) -> Iterator[Warning]:
    group, has_votes = fitted.objective.structure.connections.group, fitted.rated
    if idle := named(models, ~has_votes):
        message = f"No vote has an outcome for {listed(idle)}, so they have no rank. Add votes."
        yield Warning(code="DISCONNECTED", message=message, models=idle)
    if apart := named(models, has_votes & (group > 0)):
        message = (
            f"The models fall into {int(group[has_votes].max()) + 1} groups with no votes between "
            f"them: {listed(apart)} cannot be compared with {listed(named(models, group == 0))}. "
            "Ranks hold only within a group. Add votes between the groups."
        )
        yield Warning(code="DISCONNECTED", message=message, models=apart)


def unbeaten(models: Sequence[str], fitted: Fitted) -> Iterator[Warning]:
    connections = fitted.objective.structure.connections
    sizes = connections.sizes.tolist() if connections.never_lost else []
    found = []
    for record, parts in (("lost", connections.never_lost), ("won", connections.never_won)):
        # Only the smaller side is named: if one model never lost, the rest never beat it.
        names = [models[m] for part in parts if 2 * len(part) <= sizes[part[0]] for m in part]
        if names:
            found.append((f"{listed(names)} never {record}", names))
    if found:
        message = (
            f"{' and '.join(text for text, _ in found)} against the rest, so the size of the gap "
            "cannot be measured: the estimate comes from the ridge penalty, which keeps ratings "
            "finite. Trust only the end of the interval that is nearer the other models, and add "
            "votes against closer opponents."
        )
        yield Warning(code="UNBEATEN", message=message, models=[n for _, ns in found for n in ns])


def controls_dropped(dropped: Sequence[DroppedControl]) -> Iterator[Warning]:
    judges: dict[tuple[str, str], list[str]] = {}
    for term in dropped:
        judges.setdefault((term.control, term.reason), []).append(term.judge)
    for (control, reason), names in judges.items():
        whose = f" of {listed(names)}" if any(names) else ""
        message = f"The {control} control{whose} {_DROPPED[reason]}."
        yield Warning(code="CONTROL_DROPPED", message=message)


def extrapolated(data: Dataset, fitted: Fitted, control: str) -> Iterator[Warning]:
    """Warns of models whose answers are nearly always far higher, or far lower, in a control.

    Far is a ratio of lengths over 1.5 or, given only differences, over a quarter of their RMS.
    """
    is_length = control == "length"
    delta = data.length_difference if is_length else data.columns.get(FEATURE + control)
    if delta is None:
        return
    by_ratio = is_length and "length_a" in data.columns
    spread = 0.0
    if not by_ratio:
        weight = data.columns.get("weight")
        total = len(delta) if weight is None else weight.sum()
        squares = (delta if weight is None else weight * delta) @ delta
        spread = FAR_SHARE_OF_RMS * float(squares / total) ** 0.5

    def far(rows: slice | Tensor) -> Tensor:
        near: Tensor | float = spread
        if by_ratio:
            shorter = torch.minimum(data.columns["length_a"][rows], data.columns["length_b"][rows])
            near = shorter * (FAR_RATIO - 1)
        return (delta[rows] > near).to(torch.int8) - (delta[rows] < -near).to(torch.int8)

    if names := named(data.models, mostly_one_sided(fitted, far, ALMOST_ALWAYS)):
        sides = "longer, or far shorter," if is_length else f"higher in {control}, or far lower,"
        message = (
            f"The answers of {listed(names)} are almost always far {sides} than their opponents', "
            "so the adjusted rate is a guess. Read the raw rate too, and add votes on answers "
            f"{'of similar length' if is_length else f'that are alike in {control}'}."
        )
        yield Warning(code="EXTRAPOLATED", message=message, models=names)


def unused_options(task: FitTask, uses_families: bool) -> Iterator[Warning]:
    controls = task.controls.names
    unused = {
        "length_shape has no effect, as length is not a control": (
            task.length_shape not in ("capped", "linear") and "length" not in controls
        ),
        "families has no effect, as family is not a control": (
            task.families and "family" not in controls and not uses_families
        ),
        "per_judge has no effect without a control": task.per_judge and not controls,
        "seed has no effect without bootstrap": task.seed and not task.bootstrap,
    }
    for why, applies in unused.items():
        if applies:
            message = f"The option {why}. Add what it needs, or leave it out."
            yield Warning(code="OPTION_UNUSED", message=message)


def unchecked_categories(why: str) -> Warning:
    message = (
        f"A gate cannot check the categories, as {why}. To leave them out, use --no-by-category."
    )
    return Warning(code=Code.UNCHECKED, message=message)


def not_converged(steps: int | None) -> Warning:
    if steps is None:
        remedy = (
            "The fit did not converge: it has no finite optimum, as when a model wins or loses "
            "every vote. There are no intervals. Use a larger ridge penalty (--ridge)."
        )
    else:
        remedy = (
            f"The reference descent had not settled after {counted(steps, 'step')}, so these "
            "figures depend on where it stopped. Leave out steps and learning_rate to fit to "
            "the optimum."
        )
    return Warning(code="NOT_CONVERGED", message=remedy)


def unknown_families(data: Dataset, kin: Kin, gold: str | None = None) -> Iterator[Warning]:
    models = [n for n, family in zip(data.models, kin.model_names, strict=True) if not family]
    judges = [n for n, family in zip(data.judges, kin.judge_names, strict=True) if not family]
    if names := list(dict.fromkeys(models + [judge for judge in judges if judge != gold])):
        yield Warning(code="UNKNOWN_FAMILY", message=unknown_family_message(names), models=models)
