"""Runs a `FitTask`."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import torch

from evenhand._core.errors import InputError
from evenhand._core.gate.boundary import MOST_CATEGORIES
from evenhand._core.tasks.pins import held_rows, pin_of
from evenhand._core.wire.chunks import Columns
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.checks.run import add_readings
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.anchoring import anchored_board, with_labels_in_categories
from evenhand_server.analysis.fit.defaults import add_family_control, uses_families
from evenhand_server.analysis.fit.gate_evidence import add_gate_evidence, view_of
from evenhand_server.analysis.fit.pinning import check_models, pinned_board
from evenhand_server.analysis.fit.solution import lay_out, solve
from evenhand_server.analysis.warnings import fit_warnings, vote_warnings
from evenhand_server.stats.intervals.budget import shared_among
from evenhand_server.stats.intervals.rates import debiased_probabilities
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.fit import Fitted


def run_fit(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Columns]:
    """The leaderboard, and each vote's debiased probability."""
    pin, task = pin_of(task), copy(task)
    if task.HasField("pin"):
        check_models(pin, data)
        task.ClearField("pin")
    data = _as_the_task_reads(task, data)
    family_warnings = list(add_family_control(task, data, bool(pin.models), monitor))
    summary, fitted = _board(task, pin, data, monitor)
    summary.warnings.extend([*family_warnings, *vote_warnings.judged_by_kin(task, data)])
    summary.warnings.extend(fit_warnings.unused_options(task, uses_families(task, data)))
    if task.by_category:
        summary.categories.extend(_category_boards(task, pin, data, monitor))
    elif summary.gate_evidence and not task.HasField("by_category"):
        _add_categories_for_a_gate(summary, task, pin, data, monitor)
    probabilities = debiased_probabilities(fitted, data.votes)
    return summary, {"debiased_probabilities": probabilities.cpu().numpy()}


def _as_the_task_reads(task: FitTask, data: Dataset) -> Dataset:
    if task.order_unknown:
        unknown = torch.zeros_like(data.abstained)
        data = replace(data, columns=data.columns | {"order_known": unknown})
    if task.HasField("gold"):  # It counts each pair once, so no voter has a weight to cap.
        return with_labels_in_categories(data, task.gold) if "category" in data.columns else data
    return replace(data, caps_voters=not task.HasField("steps"))


def _add_categories_for_a_gate(
    summary: FitSummary, task: FitTask, pin: FitSummary, data: Dataset, monitor: Monitor
) -> None:
    """Nobody asked for these, so what stands in their way becomes a warning and never an error."""
    names = {*data.categories, *(board.category for board in pin.categories)}
    if "category" not in data.columns or len(names) < 2:
        return
    if len(data.categories) > MOST_CATEGORIES:
        why = f"there are over {MOST_CATEGORIES}; merge some"
        summary.warnings.append(fit_warnings.unchecked_categories(why))
        return
    try:
        summary.categories.extend(list(_category_boards(task, pin, data, monitor)))
    except InputError as error:
        summary.warnings.append(fit_warnings.unchecked_categories(str(error)))


def _category_boards(
    task: FitTask, pin: FitSummary, data: Dataset, monitor: Monitor
) -> Iterator[FitSummary]:
    """A pinned category stays on the board even where the votes have none of it."""
    pinned = {board.category: board for board in pin.categories if held_rows(board)}
    categories = list(dict.fromkeys([*data.categories, *pinned]))
    if task.baseline and task.baseline not in data.models:
        data = replace(data, models=[*data.models, task.baseline])
    for number, category in enumerate(categories):
        part = data.take(data.columns["category"] == number).with_own_models(also=task.baseline)
        own_pin = pinned.get(category, FitSummary())
        with shared_among(len(categories)):
            board, _ = _board(task, own_pin, part, monitor, len(categories))
        board.category = category
        yield board


def _board(
    task: FitTask, pin: FitSummary, data: Dataset, monitor: Monitor, among: int | None = None
) -> tuple[FitSummary, Fitted]:
    if pin.models:
        return pinned_board(task, pin, data, monitor, among)
    if task.HasField("gold"):
        return anchored_board(task, data, monitor, among)
    solution = solve(task, data, monitor)
    summary = lay_out(task, data, solution)
    if levels := add_gate_evidence(summary, solution, data, among):
        add_readings(summary, summary.gate_evidence, levels, view_of(summary, solution, levels))
    return summary, solution.fitted
