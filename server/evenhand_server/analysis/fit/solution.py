"""One leaderboard: solves a fit of some votes, and lays the solution out as a summary."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand._core.tasks.pins import has_length_scale
from evenhand._core.votes.controls import BUSY_VOTERS
from evenhand.v1 import results_pb2
from evenhand.v1.results_pb2 import FitSummary, LengthBin
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis import messages
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.defaults import judges_need_their_own
from evenhand_server.analysis.fit.leaderboard import add_both_bad_rates, add_standings, leads
from evenhand_server.analysis.fit.pins import mean_outcomes
from evenhand_server.analysis.warnings import fit_warnings, vote_warnings
from evenhand_server.stats.intervals.bounds import Bounds, Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.rates import win_rates
from evenhand_server.stats.intervals.uncertainty import find_intervals
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.reference.descent import descend
from evenhand_server.stats.solve.fit import Fitted, fit, prepare
from evenhand_server.stats.solve.newton import Optimum
from evenhand_server.stats.tensors import sum_by


@dataclass(frozen=True)
class Solution:
    """A fit of `data`, with the names and columns of its controls' terms."""

    data: Dataset
    controls: list[str]
    columns: Tensor
    fitted: Fitted
    intervals: Bounds | None
    # Whether each judge has its own coefficients, asked for or not.
    per_judge: bool = False
    is_pinned: bool = False


def solve(task: FitTask, data: Dataset, monitor: Monitor) -> Solution:
    monitor.report("fitting")
    kin = data.kin(task.families) if "family" in task.controls.names else None
    controls, columns = control_columns(data, task.controls.names, task.length_shape, kin)
    if task.HasField("steps"):
        return Solution(data, controls, columns, _descend(task, data, columns, monitor), None)
    per_judge = task.per_judge or (
        not task.HasField("gold") and judges_need_their_own(task, data, columns, monitor)
    )
    fitted = fit(
        data.votes,
        columns,
        ridge=task.ridge,
        per_judge=per_judge,
        prompt_effects_around=data.models.index(task.baseline) if task.prompt_effects else None,
        for_sandwich=not task.bootstrap,
        monitor=monitor,
    )
    monitor.report("intervals")
    intervals: Bounds | None
    if task.HasField("gold"):  # These only stand beside the anchored ones, which have no profile.
        covariance = estimate_covariance(fitted, task.bootstrap, task.seed)
        intervals = Intervals(fitted, covariance, profile=False) if covariance else None
    else:
        intervals = find_intervals(
            fitted,
            bootstrap=task.bootstrap,
            seed=task.seed,
            for_a_gate=task.HasField("baseline"),
            exact=data.number_of(task.exact),
        )
    return Solution(data, controls, columns, fitted, intervals, per_judge)


def baseline_in(task: FitTask, solution: Solution) -> int | None:
    """The baseline's id. Where it has no votes, as in some category, the rest still get ratings."""
    if not task.HasField("baseline"):
        return None
    baseline = solution.data.models.index(task.baseline)
    return baseline if solution.fitted.rated[baseline] else None


def lay_out(task: FitTask, data: Dataset, solution: Solution) -> FitSummary:
    """The summary of a solution to the votes in `data`, which it may have merged into pairs."""
    fitted, intervals, controls = solution.fitted, solution.intervals, solution.controls
    baseline = baseline_in(task, solution)
    fitted.design.monitor.report("leaderboard")
    bounds = intervals.parameters() if intervals else messages.without_bounds(fitted.parameters)
    judges = data.judges if solution.per_judge else [""]
    effects, dropped = messages.effects(fitted, bounds, controls, judges, task.prompt_effects)
    rates = win_rates(fitted, solution.data.length_difference)
    summary = FitSummary(
        votes=data.vote_count,
        abstentions=data.abstention_count,
        rows=len(data.votes),
        mechanical=data.is_mechanical,
        converged=fitted.optimum.converged,
        iterations=fitted.optimum.iterations,
        models=data.models,
        settings=task,
        effects=effects,
        dropped_controls=dropped,
        length_curve=[
            LengthBin(length_difference=delta, votes=votes, observed=y, fitted=p, debiased=fair)
            for delta, votes, y, p, fair in rates.curve.tolist()
        ],
    )
    add_standings(summary, data, fitted, intervals, bounds, baseline, rates, controls)
    _show_votes_as_cast(summary, solution.data)
    add_both_bad_rates(summary, data)
    if not task.per_judge:
        summary.length_coefficient = _length_coefficient(summary, solution)
    if intervals:
        summary.leads.extend(leads(summary.leaderboard, data, intervals))
    if has_length_scale(task):
        summary.basis.length_scale = solution.data.length_scale(task.length_shape)
    if intervals and (covariance := intervals.covariance()) is not None:
        kept = (fitted.objective.structure.scale != 0).nonzero()[:, 0]
        rows, columns = kept[torch.tril_indices(len(kept), len(kept), device=kept.device)]
        summary.basis.covariance.extend(covariance[rows, columns].tolist())
    summary.warnings.extend(_warnings(summary, data, solution, baseline))
    return summary


def _show_votes_as_cast(summary: FitSummary, data: Dataset) -> None:
    """Where busy voters were held down, the raw rates go back to those of the votes as cast."""
    if data.votes.weight is data.as_cast.weight:
        return
    raw = dict(zip(data.models, mean_outcomes(data).tolist(), strict=True))
    for row in summary.leaderboard:
        if row.rank:
            row.adjustments.add(control=BUSY_VOTERS, change=row.raw_win_rate - raw[row.model])
        row.raw_win_rate = raw[row.model]


def _length_coefficient(summary: FitSummary, solution: Solution) -> float:
    """The length effect, or the judges' mean of it, weighted by their votes. It is 0 with none."""
    effects = {e.judge: e.coefficient.estimate for e in summary.effects if e.control == "length"}
    if not solution.per_judge:
        return math.fsum(effects.values())
    votes, judges = solution.fitted.design.votes, solution.data.judges
    cast = dict(
        zip(judges, sum_by(votes.judges(), votes.weights(), len(judges)).tolist(), strict=True)
    )
    total = math.fsum(cast[judge] for judge in effects)
    return math.fsum(cast[judge] * value for judge, value in effects.items()) / (total or 1)


def _warnings(
    summary: FitSummary, data: Dataset, solution: Solution, baseline: int | None
) -> Iterator[results_pb2.Warning]:
    fitted, controls = solution.fitted, solution.controls
    by_descent = summary.settings.HasField("steps")
    if not summary.converged:
        yield fit_warnings.not_converged(summary.settings.steps if by_descent else None)
    yield from fit_warnings.disconnected(data.models, fitted)
    if len(fitted.design.votes) and not by_descent:
        yield from fit_warnings.unbeaten(data.models, fitted)
        yield from fit_warnings.controls_dropped(summary.dropped_controls)
        for control in dict.fromkeys(effect.control for effect in summary.effects):
            yield from fit_warnings.extrapolated(solution.data, fitted, control)
    yield from vote_warnings.low_coverage(data)
    yield from vote_warnings.busy_voters(solution.data)
    yield from vote_warnings.self_battles(data, fitted, controls)
    yield from vote_warnings.mixed_judges(data)
    if baseline is not None and not summary.settings.HasField("gold"):
        yield from vote_warnings.judged_apart(data, baseline)
        yield from vote_warnings.repeated_votes(data)
    if not summary.settings.HasField("gold"):
        yield from vote_warnings.pooled_labels(data)
    if "family" in controls:
        yield from fit_warnings.unknown_families(data, data.kin(summary.settings.families))


def _descend(task: FitTask, data: Dataset, columns: Tensor, monitor: Monitor) -> Fitted:
    """The reference descent, in the form of a fit that scales, drops and shifts nothing."""
    problem = prepare(data.votes, columns, per_judge=False, ridge=0, monitor=monitor)
    design, structure = problem.design, problem.objective.structure
    delta = design.columns[0] if len(columns) else torch.zeros_like(design.votes.outcome)
    utility, beta, settled = descend(design.votes, delta, task.steps, task.learning_rate, monitor)
    theta = torch.cat([utility, beta.expand(len(columns))])
    all_settled = torch.zeros_like(structure.connections.provisional)
    connections = replace(structure.connections, provisional=all_settled)
    unscaled = replace(structure, connections=connections, scale=torch.ones_like(theta), dropped={})
    objective = replace(problem.objective, structure=unscaled)
    return replace(problem, objective=objective, optimum=Optimum(theta, task.steps, settled))
