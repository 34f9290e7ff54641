"""Turns tensors into the small messages that every result is made of."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand.v1.results_pb2 import DroppedControl, Effect, Estimate, Record
from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.intervals import Interval


def estimates(interval: Interval) -> list[Estimate]:
    """A figure that is not finite is left unset."""
    return [
        Estimate(estimate=estimate, standard_error=error, low=low, high=high)
        if math.isfinite(error + low + high)
        else Estimate(estimate=estimate)
        for estimate, error, low, high in torch.stack(list(interval), -1).view(-1, 4).tolist()
    ]


def known(figure: Tensor | float) -> float | None:
    """The figure for an optional field, which None leaves unset."""
    return float(figure) if math.isfinite(figure) else None


def without_bounds(estimate: Tensor) -> Interval:
    unknown = torch.full_like(estimate, torch.nan)
    return Interval(estimate, unknown, unknown, unknown)


def effects(
    fitted: Fitted,
    parameters: Sequence[Estimate],
    controls: Sequence[str],
    judges: Sequence[str],
    shrunk: bool = False,
) -> tuple[list[Effect], list[DroppedControl]]:
    """`judges` names the sections: one empty name when coefficients are shared."""
    reasons, kept, dropped = fitted.objective.structure.dropped, [], []
    terms = [(judge, control) for judge in judges for control in controls]
    for term, (judge, control) in enumerate(terms):
        if term in reasons:
            dropped.append(DroppedControl(control=control, judge=judge, reason=reasons[term]))
        else:
            coefficient = parameters[fitted.design.num_models + term]
            kept.append(
                Effect(control=control, judge=judge, coefficient=coefficient, shrunk=shrunk)
            )
    return kept, dropped


def record_rows(models: Sequence[str], totals: Tensor) -> list[Record]:
    return [
        Record(model=model, win_rate=won / whole, loss_rate=lost / whole, tie_rate=tied / whole)
        for model, (won, lost, tied) in zip(models, totals.tolist(), strict=True)
        if (whole := won + lost + tied)
    ]
