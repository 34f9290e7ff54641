"""Runs a `FitTask`."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from evenhand._core.tasks.pins import held_rows, pin_of
from evenhand._core.wire.chunks import Columns
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.anchoring import anchored_board, with_labels_in_categories
from evenhand_server.analysis.fit.pinning import check_models, pinned_board
from evenhand_server.analysis.fit.solution import lay_out, solve
from evenhand_server.analysis.warnings import fit_warnings
from evenhand_server.stats.intervals.rates import debiased_probabilities
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.fit import Fitted


def run_fit(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Columns]:
    """The leaderboard, and each vote's debiased probability."""
    pin, task = pin_of(task), copy(task)
    if task.HasField("pin"):
        check_models(pin, data)
        task.ClearField("pin")
    if task.HasField("gold") and task.by_category:
        data = with_labels_in_categories(data, task.gold)
    summary, fitted = _board(task, pin, data, monitor)
    summary.warnings.extend(fit_warnings.unused_options(task))
    if task.by_category:
        summary.categories.extend(_category_boards(task, pin, data, monitor))
    probabilities = debiased_probabilities(fitted, data.votes)
    return summary, {"debiased_probabilities": probabilities.cpu().numpy()}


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
        board, _ = _board(task, pinned.get(category, FitSummary()), part, monitor, len(categories))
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
    return lay_out(task, data, solution, among), solution.fitted
