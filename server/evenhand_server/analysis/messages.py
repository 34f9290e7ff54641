"""Turns tensors into the small messages that every result is made of."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from evenhand.v1.results_pb2 import DroppedControl, Effect, Estimate, Record
from evenhand_server.stats.intervals.bounds import Interval
from evenhand_server.stats.solve.fit import Fitted


def estimates(interval: Interval) -> list[Estimate]:
    """One message for each entry. Its error and bounds are left unset unless all are finite."""
    # Four flat lists, because thousands of small ones would set off the garbage collector.
    parts = torch.stack(list(interval)).view(4, -1).tolist()
    return [
        Estimate(estimate=estimate, standard_error=error, low=low, high=high)
        if math.isfinite(error + low + high)
        else Estimate(estimate=estimate)
        for estimate, error, low, high in zip(*parts, strict=True)
    ]


def filler(interval: Interval) -> Callable[[Estimate, int], None]:
    """A function that writes entry n of `estimates` straight into a field, which is quicker."""
    values, errors, lows, highs = torch.stack(list(interval)).tolist()

    def fill(field: Estimate, n: int) -> None:
        field.estimate = values[n]
        if math.isfinite(errors[n] + lows[n] + highs[n]):
            field.standard_error, field.low, field.high = errors[n], lows[n], highs[n]

    return fill


def known(figure: Tensor | float) -> float | None:
    """The figure if it is finite, or else None, which leaves an optional field unset."""
    return float(figure) if math.isfinite(figure) else None


def without_bounds(estimate: Tensor) -> Interval:
    unknown = torch.full_like(estimate, torch.nan)
    return Interval(estimate, unknown, unknown, unknown)


def effects(
    fitted: Fitted,
    parameters: Interval,
    controls: Sequence[str],
    judges: Sequence[str],
    shrunk: bool = False,
) -> tuple[list[Effect], list[DroppedControl]]:
    """The controls' effects, and the dropped controls. `judges` is [""] for shared coefficients."""
    coefficients = estimates(Interval(*(part[fitted.design.num_models :] for part in parameters)))
    reasons = fitted.objective.structure.dropped
    kept, dropped = [], []
    terms = [(judge, control) for judge in judges for control in controls]
    for term, (judge, control) in enumerate(terms):
        if term in reasons:
            dropped.append(DroppedControl(control=control, judge=judge, reason=reasons[term]))
        else:
            value = coefficients[term]
            kept.append(Effect(control=control, judge=judge, coefficient=value, shrunk=shrunk))
    return kept, dropped


def record_rows(models: Sequence[str], totals: Tensor) -> list[Record]:
    return [
        Record(model=model, win_rate=won / whole, loss_rate=lost / whole, tie_rate=tied / whole)
        for model, (won, lost, tied) in zip(models, totals.tolist(), strict=True)
        if (whole := won + lost + tied)
    ]
