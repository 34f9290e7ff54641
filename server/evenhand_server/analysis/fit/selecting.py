"""Takes out the votes that a fit's window and exclusions leave out, and says so in its result."""

from collections.abc import Callable
from copy import copy

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.pins import pin_of
from evenhand._core.tasks.selection import keep_rows, select, unmatched
from evenhand._core.text import listed, quoted
from evenhand._core.votes.columns import ALL_MECHANICAL, contents_of, model_names
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.admission import check_baseline_in_all

FitOfVotes = Callable[[FitTask, Catalog, Columns], tuple[FitSummary, Columns]]


def fit_selected(
    task: FitTask, catalog: Catalog, columns: Columns, fit: FitOfVotes
) -> tuple[FitSummary, Columns]:
    """Fits the votes that are kept. A vote that is left out has NaN as its probability."""
    kept, left_out = select(task, catalog, columns)
    if task.prompt_effects:
        check_baseline_in_all(task.baseline, catalog, columns, among=kept)
    own_catalog, own_columns = keep_rows(catalog, columns, kept)
    task, models = copy(task), {*model_names(own_catalog), *pin_of(task).models}
    _check_still_there(task, models, own_catalog)
    if task.exact not in models:
        task.ClearField("exact")
    # Length was a control for the sake of votes that are now left out.
    is_mechanical = ALL_MECHANICAL in contents_of(own_columns) - contents_of(columns)
    if is_mechanical and not task.HasField("pin"):
        task.controls.names[:] = [name for name in task.controls.names if name != "length"]

    summary, long_columns = fit(task, own_catalog, own_columns)
    left_out.models.extend(model for model in model_names(catalog) if model not in models)
    summary.left_out.CopyFrom(left_out)
    _warn_of_unmatched(summary, task, catalog)
    probabilities = np.full(len(kept), np.nan)
    probabilities[kept] = long_columns["debiased_probabilities"]
    return summary, {"debiased_probabilities": probabilities}


def _check_still_there(task: FitTask, models: set[str], catalog: Catalog) -> None:
    remedy = "is left out; widen the window, or exclude less"
    if task.HasField("baseline") and task.baseline not in models:
        raise InputError(f"every vote on the baseline {quoted(task.baseline)} {remedy}")
    if task.HasField("gold") and task.gold not in catalog.judges:
        raise InputError(f"every vote by the gold judge {quoted(task.gold)} {remedy}")


def _warn_of_unmatched(summary: FitSummary, task: FitTask, catalog: Catalog) -> None:
    """Only a board gets here with such names: its voter may be banned before voting."""
    names: dict[str, list[str]] = {}
    for option, name in unmatched(task, catalog):
        names.setdefault(option, []).append(name)
    for option, unknown in names.items():
        message = f"No vote matches {listed(unknown)} in {option}. Check the spelling."
        for each in each_criterion(summary):
            each.warnings.add(code="EXCLUSION_UNUSED", message=message)
