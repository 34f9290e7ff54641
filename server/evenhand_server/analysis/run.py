"""The function that workers and `run_local` both call."""

from collections.abc import Callable
from typing import Any

import torch

from evenhand._core.tasks import kinds
from evenhand._core.tasks.selection import selects
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.devices import choose_device, device_for_job
from evenhand_server.analysis.fit.criteria import fit_each_criterion
from evenhand_server.analysis.fit.selecting import fit_selected
from evenhand_server.analysis.panel.arbitration import run_arbitration
from evenhand_server.analysis.panel.audit import run_audit
from evenhand_server.stats.monitor import Monitor, monitored_by

# For each kind of task: from its options and the votes to its summary and its long columns.
_RUNNERS: dict[str, Callable[[Any, Dataset, Monitor], tuple[Any, Columns]]] = {
    kinds.FIT.name: fit_each_criterion,
    kinds.AUDIT.name: run_audit,
    kinds.ARBITRATE.name: run_arbitration,
}


def analyse(
    task: Task, catalog: Catalog, columns: Columns, device: str, monitor: Monitor
) -> tuple[Summary, Columns]:
    """Runs a task that `Admission.finish` returned. Returns its summary and its long columns."""
    kind, settings = kinds.kind_of(task)

    def run(options: Any, names: Catalog, votes: Columns) -> tuple[Any, Columns]:
        data = Dataset.of(names, votes, choose_device(device_for_job(device, task, names)))
        return _RUNNERS[kind.name](options, data, monitor)

    summary: Any
    with torch.inference_mode(), monitored_by(monitor):
        if selects(task.fit):
            summary, long_columns = fit_selected(settings, catalog, columns, run)
        else:
            summary, long_columns = run(settings, catalog, columns)
    return Summary(**{kind.result: summary}), long_columns
