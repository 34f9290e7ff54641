"""Which device a job runs on."""

import logging
import re
from functools import cache

import torch

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.pools import suits_a_gpu

log = logging.getLogger(__name__)


def device_for_job(name: str, task: Task, catalog: Catalog) -> str:
    """Returns `name`, except that "auto" becomes "cpu" for a small job."""
    return "cpu" if name == "auto" and not suits_a_gpu(task.fit, catalog) else name


@cache
def choose_device(name: str) -> torch.device:
    """The device of that name. "auto:N" is GPU N if that works, or else the CPU; "auto" is 0."""
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    chosen = {"auto": "auto:0", "cuda": "cuda:0"}.get(name, name)
    if is_auto := bool(re.fullmatch(r"auto:\d+", chosen)):
        gpu = chosen.replace("auto", "cuda")
        chosen = gpu if gpu in available else "cpu"
    if chosen not in available:
        raise InputError(
            f"device is {quoted(name)}; here it must be auto or {', '.join(available)}"
        )
    try:  # A GPU can be listed and still be one that this build of torch has no code for.
        torch.ones(2, dtype=torch.float64, device=chosen).sum().item()
    except (RuntimeError, AssertionError) as error:
        problem = f"torch cannot run on {chosen} ({str(error).splitlines()[0]})"
        if not is_auto:
            raise InputError(f"{problem}; install a build for it, or use the device cpu") from None
        log.warning("%s, so the CPU is used", problem)
        return torch.device("cpu")
    return torch.device(chosen)


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "allocate memory" in str(error)
    )
