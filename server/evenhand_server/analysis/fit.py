"""Runs a `FitTask`."""

from evenhand._core.wire import Columns
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis import cautions
from evenhand_server.analysis.anchoring import anchored_board, with_labels_in_categories
from evenhand_server.analysis.board import lay_out, solve
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.rates import debiased_probabilities


def run_fit(task: FitTask, data: Dataset, monitor: Monitor) -> tuple[FitSummary, Columns]:
    """The leaderboard, and each vote's debiased probability."""
    if task.HasField("gold") and task.by_category:
        data = with_labels_in_categories(data, task.gold)
    summary, fitted = _board(task, data, monitor)
    summary.warnings.extend(cautions.unused_options(task))
    for number, category in enumerate(data.categories if task.by_category else ()):
        part = data.take(data.columns["category"] == number).with_own_models(also=task.baseline)
        summary.categories.append(_board(task, part, monitor, len(data.categories))[0])
        summary.categories[-1].category = category
    probabilities = debiased_probabilities(fitted, data.votes)
    return summary, {"debiased_probabilities": probabilities.cpu().numpy()}


def _board(
    task: FitTask, data: Dataset, monitor: Monitor, among: int | None = None
) -> tuple[FitSummary, Fitted]:
    if task.HasField("gold"):
        return anchored_board(task, data, monitor, among)
    solution = solve(task, data, monitor)
    return lay_out(task, data, solution, among), solution.fitted
