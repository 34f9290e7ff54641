"""Runs a fit with a `pin`: new models are placed on an earlier result's scale."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

from evenhand._core.errors import InputError
from evenhand._core.tasks.pins import check_spelling, held_rows
from evenhand._core.text import listed
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit import pins
from evenhand_server.analysis.fit.pinned_evidence import add_pinned_evidence
from evenhand_server.analysis.fit.solution import Solution, lay_out
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.pins.drift import LEVEL, Drift, find_drift
from evenhand_server.stats.pins.pinned_intervals import PinnedIntervals
from evenhand_server.stats.pins.pinning import PinnedFit, fit_pinned
from evenhand_server.stats.solve.fit import Fitted, prepare

# These are said anew of every fit. Any other warning stays with the figures that it was about.
_NOT_CARRIED = ("DISCONNECTED", "UNBEATEN", "OPTION_UNUSED", "CONTROL_DROPPED", "BUSY_VOTERS")
_OF_THE_WHOLE = ("DRIFT", "POOLED_LABELS")


def check_models(earlier: pb.FitSummary, data: Dataset) -> None:
    """Refuse votes that cannot be about the pin's models."""
    check_spelling(earlier, data.models)
    if not held_rows(earlier).keys() & {*data.models}:
        raise InputError("the votes have none of the pin's models; add votes against some of them")


def pinned_board(
    task: FitTask, earlier: pb.FitSummary, data: Dataset, monitor: Monitor, among: int | None
) -> tuple[pb.FitSummary, Fitted]:
    """As any board, with the models of `earlier` on it as they were."""
    monitor.report("fitting")
    absent = sorted({*held_rows(earlier), task.baseline} - {*data.models, ""})
    # A scale of 0 would hide that these votes differ in length, and that the pin's did not.
    scale = earlier.basis.length_scale
    scales = {task.length_shape: scale} if scale else {}
    # The earlier fit may have given each judge its own coefficients unasked.
    per_judge = task.per_judge or any(effect.judge for effect in earlier.effects)
    judges = data.judges
    if per_judge:  # A pinned judge keeps its coefficients, votes or no votes.
        judges = list(dict.fromkeys([*judges, *(effect.judge for effect in earlier.effects)]))
    data = replace(data, models=data.models + absent, judges=judges, pinned_length_scales=scales)

    kin = data.kin(task.families) if "family" in task.controls.names else None
    controls, columns = control_columns(data, task.controls.names, task.length_shape, kin)
    terms = [(judge, name) for judge in (judges if per_judge else [""]) for name in controls]
    problem = prepare(data.votes, columns, per_judge=per_judge, ridge=task.ridge, monitor=monitor)
    unmeasured = problem.objective.structure.dropped
    is_used = [unmeasured.get(term) != "constant" for term in range(len(terms))]
    dropped = pins.terms_dropped(earlier, terms, is_used)
    fitted = fit_pinned(problem, pins.as_tensors(earlier, data, terms), dropped)

    monitor.report("intervals")
    own = estimate_covariance(fitted.own, task.bootstrap, task.seed)
    if own is None and len(fitted.own.design.votes):
        raise InputError(
            "the new models' ratings do not converge against the pinned ones; use a larger ridge"
        )
    exact = data.number_of(task.exact)
    intervals = PinnedIntervals(fitted, own, exact)
    solution = Solution(data, controls, columns, fitted, intervals, per_judge, is_pinned=True)
    summary = lay_out(task, data, solution)
    add_pinned_evidence(summary, earlier, solution, among)
    _restore_rows(summary, earlier, fitted, intervals)
    summary.basis.mean_outcomes.extend(pins.mean_outcomes(data).tolist())

    monitor.report("checking for drift")
    unseen = fitted.in_design_order(pins.unseen_votes(earlier, data))
    drift = find_drift(fitted, unseen, LEVEL / (among or 1))
    summary.warnings.extend(_drift_warning(drift, data.models, terms))
    summary.warnings.extend(list(_carried_warnings(earlier, summary.warnings)))
    return summary, fitted


def _restore_rows(
    summary: pb.FitSummary, earlier: pb.FitSummary, fitted: PinnedFit, intervals: PinnedIntervals
) -> None:
    """Put back the pinned rows and effects. Only new models move a pinned one's ranks."""
    held, number = held_rows(earlier), {model: n for n, model in enumerate(summary.models)}
    is_new = (fitted.place > 0) & (fitted.objective.structure.connections.group == 0)
    above, new = intervals.clearly_above(), int(is_new.sum())
    surely_ahead = above[is_new].sum(0).tolist()
    surely_behind = above[:, is_new].sum(1).tolist()
    # A provisional model counted in the pin's ranges, and counts again as a new one.
    group = next(iter(held.values())).group
    left = sum(row.group == group and row.model not in held for row in earlier.leaderboard)
    same_origin = summary.settings.baseline == earlier.settings.baseline in (*held, "")
    for row in summary.leaderboard:
        if pinned := held.get(row.model):
            n, now = number[row.model], copy(row)
            row.CopyFrom(pinned)
            row.pinned, row.group, row.rank = True, 0, now.rank
            row.rank_best = max(pinned.rank_best - left, 1) + surely_ahead[n]
            row.rank_worst = min(pinned.rank_worst, len(held)) + new - surely_behind[n]
            for name in () if same_origin else ("rating", "vs_baseline"):
                row.ClearField(name)
                if now.HasField(name):
                    getattr(row, name).CopyFrom(getattr(now, name))
    coefficients = {(effect.judge, effect.control): effect for effect in earlier.effects}
    for effect in summary.effects:
        effect.CopyFrom(coefficients[effect.judge, effect.control])


def _carried_warnings(earlier: pb.FitSummary, fresh: Sequence[pb.Warning]) -> Iterator[pb.Warning]:
    held = held_rows(earlier)
    # Each pinning of a board with drift would otherwise add a copy.
    for warning in {w.message.removeprefix("As pinned: "): w for w in earlier.warnings}.values():
        said = {model for each in fresh if each.code == warning.code for model in each.models}
        models = [model for model in warning.models if model in held and model not in said]
        if warning.code in _OF_THE_WHOLE or (models and warning.code not in _NOT_CARRIED):
            message = f"As pinned: {warning.message.removeprefix('As pinned: ')}"
            yield pb.Warning(
                code=warning.code, message=message, models=models, controls=warning.controls
            )


def _drift_warning(
    drift: Drift, models: Sequence[str], terms: Sequence[pins.Term]
) -> Iterator[pb.Warning]:
    found = drift.parameters.nonzero()[:, 0].tolist()
    names = [models[n] for n in found if n < len(models)]
    controls = list(dict.fromkeys(terms[n - len(models)][1] for n in found if n >= len(models)))
    what = [f"the {control} bias" for control in controls]
    if names:
        what.append(f"the strength of {listed(names)}")
    if drift.scale:
        what.append("how far apart the models are")
    if what:
        message = (
            f"The votes contradict the pin on {' and on '.join(what)}, so the judges, the prompts "
            "or a model have changed since the pinned fit. Find what has changed, or fit without "
            "the pin."
        )
        yield pb.Warning(code="DRIFT", message=message, models=names, controls=controls)
