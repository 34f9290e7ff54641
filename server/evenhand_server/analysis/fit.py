"""Runs a `FitTask`."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from evenhand._core.wire import Columns
from evenhand.v1.results_pb2 import FitSummary, LengthBin
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis import cautions, messages
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.leaderboard import standings
from evenhand_server.stats.covariance import estimate_covariance
from evenhand_server.stats.descent import descend
from evenhand_server.stats.fit import Fitted, fit, prepare
from evenhand_server.stats.intervals import Intervals
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.newton import Optimum
from evenhand_server.stats.rates import debiased_probabilities, win_rates
from evenhand_server.stats.tensors import sum_by


def run_fit(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Columns]:
    """The leaderboard, and each vote's debiased probability."""
    summary, fitted = _board(task, data, monitor)
    for number, category in enumerate(data.categories if task.by_category else ()):
        part = data.take(data.columns["category"] == number).with_own_models(also=task.baseline)
        summary.categories.append(_board(task, part, monitor)[0])
        summary.categories[-1].category = category
    probabilities = debiased_probabilities(fitted, data.votes)
    return summary, {"debiased_probabilities": probabilities.cpu().numpy()}


def _board(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Fitted]:
    monitor.report("fitting")
    kin = data.kin(task.families) if "family" in task.controls.names else None
    controls, columns = control_columns(data, task.controls.names, task.length_shape, kin)
    baseline = data.models.index(task.baseline) if task.HasField("baseline") else None
    by_descent, intervals = task.HasField("steps"), None
    if by_descent:
        fitted = _descend(task, data, columns, monitor)
    else:
        fitted = fit(
            data.votes,
            columns,
            ridge=task.ridge,
            per_judge=task.per_judge,
            prompt_effects_around=baseline if task.prompt_effects else None,
            monitor=monitor,
        )
        monitor.report("intervals")
        covariance = estimate_covariance(fitted, task.bootstrap, task.seed)
        intervals = Intervals(fitted, covariance) if covariance else None

    monitor.report("leaderboard")
    bounds = intervals.parameters() if intervals else messages.without_bounds(fitted.parameters)
    judges = data.judges if task.per_judge else [""]
    effects, dropped = messages.effects(
        fitted, messages.estimates(bounds), controls, judges, task.prompt_effects
    )
    rates = win_rates(fitted, data.length_difference)
    rows, abstentions = _coverage(data)
    summary = FitSummary(
        votes=len(data.votes),
        abstentions=int(data.abstained.sum()),
        converged=fitted.optimum.converged,
        iterations=fitted.optimum.iterations,
        models=data.models,
        settings=task,
        effects=effects,
        dropped_controls=dropped,
        leaderboard=standings(
            data.models, fitted, intervals, bounds, baseline, rates, controls, rows, abstentions
        ),
        length_curve=[
            LengthBin(length_difference=delta, votes=votes, observed=y, fitted=p, debiased=fair)
            for delta, votes, y, p, fair in rates.curve.tolist()
        ],
    )
    length_effects = [e.coefficient.estimate for e in effects if e.control == "length"]
    if not task.per_judge:
        summary.length_coefficient = math.fsum(length_effects)

    warnings = summary.warnings
    if not summary.converged:
        warnings.append(cautions.not_converged(task.steps if by_descent else None))
    warnings.extend(cautions.disconnected(data.models, fitted))
    if len(fitted.design.votes) and not by_descent:
        warnings.extend(cautions.unbeaten(data.models, fitted))
        warnings.extend(cautions.controls_dropped(dropped))
        for control in dict.fromkeys(effect.control for effect in effects):
            warnings.extend(cautions.extrapolated(data, fitted, control))
    warnings.extend(cautions.low_coverage(data.models, rows, abstentions))
    if kin:
        warnings.extend(cautions.unknown_families(data, kin))
    return summary, fitted


def _descend(task: FitTask, data: Dataset, columns: Tensor, monitor: Monitor) -> Fitted:
    """The reference descent, in the form of a fit that scales and drops nothing."""
    problem = prepare(data.votes, columns, per_judge=False, ridge=0, monitor=monitor)
    design, structure = problem.design, problem.objective.structure
    delta = design.columns[0] if len(columns) else torch.zeros_like(design.votes.outcome)
    utility, beta, settled = descend(design.votes, delta, task.steps, task.learning_rate, monitor)
    theta = torch.cat([utility, beta.expand(len(columns))])
    unscaled = replace(structure, scale=torch.ones_like(theta), dropped={})
    objective = replace(problem.objective, structure=unscaled)
    return replace(problem, objective=objective, optimum=Optimum(theta, task.steps, settled))


def _coverage(data: Dataset) -> tuple[Tensor, Tensor]:
    """Each model's rows, and the abstentions among them."""
    sides, size = (data.votes.model_a, data.votes.model_b), len(data.models)
    lost = data.abstained.nonzero()[:, 0]
    rows_a, rows_b = (torch.bincount(side, minlength=size) for side in sides)
    lost_a, lost_b = (sum_by(side[lost], torch.ones_like(lost), size) for side in sides)
    return (rows_a + rows_b).double(), lost_a + lost_b
