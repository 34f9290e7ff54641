"""Works out what a gate needs beyond `vs_baseline`: wider intervals, and checks on the comparison.

The gate itself runs in the client, on a finished result, so this is done for every model.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from evenhand._core.gate.boundary import MISS_RATE, anytime_critical
from evenhand.v1.results_pb2 import Estimate, GateEvidence
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.messages import estimates
from evenhand_server.stats.intervals.bounds import Bounds, Interval
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.intervals.student import t_critical
from evenhand_server.stats.intervals.uncertainty import find_intervals
from evenhand_server.stats.panel.balance import head_to_head, once_a_pair, shown_first_lead
from evenhand_server.stats.solve.fit import Fitted, fit

# Less unevenness than this moves a rate too little to be worth a second fit: one pair of answers
# weighing this many times another, or a model being shown first in 55% of its votes.
UNEVEN_WEIGHTS = 1.5
UNEVEN_ORDER = 0.1


def gate_evidence(
    task: FitTask,
    data: Dataset,
    columns: Tensor,
    fitted: Fitted,
    intervals: Bounds,
    among: int | None,
) -> list[GateEvidence]:
    """One message a model. `among` is the number of categories, where these votes are one's."""
    baseline, miss_rate = data.models.index(task.baseline), MISS_RATE / (among or 1)

    def anytime(prompts: Tensor) -> Tensor:
        return prompts.new_tensor([anytime_critical(n, miss_rate) for n in prompts.tolist()])

    def shared_out(prompts: Tensor) -> Tensor:
        return t_critical(prompts - 1, miss_rate)

    rate = intervals.against(baseline, anytime)[1]
    direct = head_to_head(fitted, baseline)
    lead = shown_first_lead(data.votes, data.columns.get("order_known"))
    estimate, error, low, high = direct.surprise
    alone = [(rate.estimate + part).clamp(0, 1) for part in (estimate, low, high)]
    fields: dict[str, list[Any]] = {
        "model": data.models,
        "anytime": estimates(rate),
        "raw_head_to_head": direct.raw.tolist(),
        "head_to_head": estimates(Interval(alone[0], error, alone[1], alone[2])),
        "head_to_head_share": (direct.weight / fitted.objective.structure.appearances).tolist(),
        "abstention_share": data.coverage.abstention_share.tolist(),
        "repeats": data.repeats.tolist(),
        "shown_first_lead": lead.tolist(),
        "unprofiled": intervals.unprofiled(baseline).tolist(),
    }
    if isinstance(intervals, SparseIntervals):
        fields["approximate"] = [model != task.exact for model in data.models]
    if among:
        fields["among_categories"] = estimates(intervals.against(baseline, shared_out)[1])
    elif rebalanced := _rebalanced(task, data, columns, fitted, lead):
        fields["rebalanced"] = rebalanced
    evidence = [
        GateEvidence(**dict(zip(fields, values, strict=True)))
        for values in zip(*fields.values(), strict=True)
    ]
    for each in evidence:
        if not each.head_to_head_share > 0:
            for name in ("raw_head_to_head", "head_to_head", "head_to_head_share"):
                each.ClearField(name)
    return evidence


def _rebalanced(
    task: FitTask, data: Dataset, columns: Tensor, fitted: Fitted, lead: Tensor
) -> list[Estimate | None] | None:
    """`vs_baseline` with each pair counted once and position removed; None if that is no change."""
    votes, monitor = data.votes, fitted.design.monitor
    if votes.prompt is not None:
        factor = once_a_pair(votes)
        least, most = factor[votes.counted()].aminmax()
        if most > UNEVEN_WEIGHTS * least:
            # The total weight stays, so that the ridge and the floors mean what they did.
            counted = votes.weights() * votes.counted()
            votes = replace(
                votes, weight=votes.weights() * factor * counted.sum() / (counted @ factor)
            )
    # Where every model keeps to one side, position cannot be told from the models.
    on_both_sides = bool((lead.abs() < 1).any())
    if "position" not in task.controls.names and on_both_sides and lead.abs().max() > UNEVEN_ORDER:
        columns = torch.cat([columns, control_columns(data, ["position"])[1]])
    elif votes is data.votes:
        return None
    monitor.report("checking the balance")
    baseline = data.models.index(task.baseline)
    refit = fit(
        votes,
        columns,
        ridge=task.ridge,
        per_judge=task.per_judge,
        prompt_effects_around=baseline if task.prompt_effects else None,
        monitor=monitor,
    )
    return rates_of(refit, baseline, data.number_of(task.exact))


def rates_of(refit: Fitted, baseline: int, exact: int | None) -> list[Estimate | None] | None:
    """Each model's `vs_baseline` in a fit that checks another, where it has one."""
    if not (intervals := find_intervals(refit, for_a_gate=True, exact=exact)):
        return None
    group = refit.objective.structure.connections.group
    rates = estimates(intervals.against(baseline)[1])
    linked = (group == group[baseline]).tolist()
    return [rate if is_linked else None for rate, is_linked in zip(rates, linked, strict=True)]
