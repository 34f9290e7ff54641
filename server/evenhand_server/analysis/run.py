"""The function that workers and `run_local` both call."""

import logging
from collections.abc import Callable
from typing import Any

import torch

from evenhand._core import kinds
from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.wire import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.analysis.arbitration import run_arbitration
from evenhand_server.analysis.audit import run_audit
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit import run_fit
from evenhand_server.stats.monitor import Monitor

log = logging.getLogger(__name__)
# For each kind of task: from its options and the votes to its summary and its long columns.
_RUNNERS: dict[str, Callable[[Any, Dataset, Monitor], tuple[Any, Columns]]] = {
    kinds.FIT.name: run_fit,
    kinds.AUDIT.name: run_audit,
    kinds.ARBITRATE.name: run_arbitration,
}


def analyse(
    task: Task, catalog: Catalog, columns: Columns, device: torch.device, monitor: Monitor
) -> tuple[Summary, Columns]:
    """The task's summary and long columns. It has its defaults, and has passed admission."""
    kind, settings = kinds.kind_of(task)
    with torch.inference_mode():
        data = Dataset.of(catalog, columns, device)
        summary, long_columns = _RUNNERS[kind.name](settings, data, monitor)
    return Summary(**{kind.result: summary}), long_columns


def choose_device(name: str) -> torch.device:
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    chosen = {"auto": available[:2][-1], "cuda": "cuda:0"}.get(name, name)
    if chosen not in available:
        raise InputError(
            f"device is {quoted(name)}; here it must be auto or {', '.join(available)}"
        )
    try:  # A GPU can be listed and still be one that this build of torch has no code for.
        torch.ones(2, dtype=torch.float64, device=chosen).sum().item()
    except (RuntimeError, AssertionError) as error:
        problem = f"torch cannot run on {chosen} ({str(error).splitlines()[0]})"
        if name != "auto":
            raise InputError(f"{problem}; install a build for it, or use the device cpu") from None
        log.warning("%s, so the CPU is used", problem)
        return torch.device("cpu")
    return torch.device(chosen)


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "allocate memory" in str(error)
    )
