"""The function that workers and `run_local` both call."""

import torch

from evenhand._errors import InputError
from evenhand._text import quoted
from evenhand._wire import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.analysis.arbitration import run_arbitration
from evenhand_server.analysis.audit import run_audit
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit import run_fit
from evenhand_server.stats.monitor import Monitor


def analyse(
    task: Task, catalog: Catalog, columns: Columns, device: torch.device, monitor: Monitor
) -> tuple[Summary, Columns]:
    """`task` has its defaults filled in, and the columns have passed admission."""
    with torch.inference_mode():
        data = Dataset.of(catalog, columns, device)
        if task.HasField("audit"):
            return Summary(audit=run_audit(task.audit, data, monitor)), {}
        if task.HasField("arbitrate"):
            totals, verdicts = run_arbitration(task.arbitrate, data, monitor)
            return Summary(arbitration=totals), verdicts
        if not task.HasField("fit"):
            raise InputError("this worker is too old for the task; upgrade it")
        board, probabilities = run_fit(task.fit, data, monitor)
        return Summary(fit=board), {"debiased_probabilities": probabilities.cpu().numpy()}


def choose_device(name: str) -> torch.device:
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    chosen = {"auto": available[:2][-1], "cuda": "cuda:0"}.get(name, name)
    if chosen not in available:
        raise InputError(
            f"device is {quoted(name)}; here it must be auto or {', '.join(available)}"
        )
    return torch.device(chosen)


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "allocate memory" in str(error)
    )
