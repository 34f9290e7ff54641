"""Gives each criterion a fit of its own."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.tasks.pins import packed, pin_of
from evenhand._core.text import quoted
from evenhand._core.votes.columns import NO_NAME
from evenhand._core.wire.chunks import Columns
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.runner import run_fit
from evenhand_server.stats.intervals.budget import shared_among
from evenhand_server.stats.monitor import Monitor


def fit_each_criterion(
    task: FitTask, data: Dataset, monitor: Monitor
) -> tuple[FitSummary, Columns]:
    """As `run_fit`. With several criteria, the summary has their fits and no leaderboard."""
    pin = pin_of(task)
    pins = {each.criterion: each for each in _pinned_criteria(pin, data)}
    names = list(data.criteria) or [NO_NAME]
    if len({*names, *pins}) == 1:
        summary, columns = run_fit(task, data, monitor)
        summary.MergeFrom(FitSummary(criterion=None if names == [NO_NAME] else names[0]))
        return summary, columns

    whole = FitSummary(
        votes=data.vote_count,
        abstentions=data.abstention_count,
        rows=len(data.as_cast),
        models=dict.fromkeys([*data.models, *pin.models]),
        settings=_with_pin(task, None),
    )
    probabilities = np.empty(len(data.as_cast))
    number_of_vote = data.columns.get("criterion", data.abstained.new_zeros(len(data.as_cast)))
    for number, name in enumerate(names):
        is_own = number_of_vote == number
        if not is_own.any():
            continue
        own_task = _with_pin(task, pins.get(name))
        try:
            with shared_among(len(names)):
                part, columns = _fit_one(own_task, data.take(is_own), monitor)
        except InputError as error:
            raise InputError(f"in the criterion {quoted(name)}, {error}", error.reason) from None
        part.criterion = name
        whole.criteria.append(part)
        probabilities[is_own.cpu().numpy()] = columns["debiased_probabilities"]
    fitted = {each.criterion for each in whole.criteria}
    whole.criteria.extend(
        _as_pinned(each) for each in pins.values() if each.criterion not in fitted
    )
    whole.converged = all(each.converged for each in whole.criteria)
    return whole, {"debiased_probabilities": probabilities}


def _pinned_criteria(pin: FitSummary, data: Dataset) -> Iterator[FitSummary]:
    """Where either the pin or the votes name no criterion and neither has several, they match."""
    yield from pin.criteria
    if pin.models and not pin.criteria:
        alone = copy(pin)
        if len(data.criteria) <= 1 and not (pin.criterion and data.criteria):
            alone.criterion = data.criteria[0] if data.criteria else NO_NAME
        alone.criterion = alone.criterion or NO_NAME
        yield alone


def _fit_one(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Columns]:
    data = data.with_own_models(also=task.baseline).with_own_categories()
    is_mechanical = "mechanical" in data.columns and bool(data.columns["mechanical"].all())
    # Length is a control for the sake of the other criteria, which a judge decided.
    if is_mechanical and not data.is_mechanical:
        task.controls.names[:] = [name for name in task.controls.names if name != "length"]
        data = replace(data, is_mechanical=True)
    if task.baseline and task.baseline not in data.models:
        data = replace(data, models=[*data.models, task.baseline])
    if task.exact not in data.models:
        task.ClearField("exact")
    return run_fit(task, data, monitor)


def _with_pin(task: FitTask, pin: FitSummary | None) -> FitTask:
    own = copy(task)
    own.ClearField("pin")
    if pin is not None:
        own.pin.CopyFrom(packed(pin))
    return own


def _as_pinned(earlier: FitSummary) -> FitSummary:
    """A pinned criterion that has no votes here stays as it was."""
    kept = copy(earlier)
    for row in kept.leaderboard:
        row.pinned = True
    return kept
