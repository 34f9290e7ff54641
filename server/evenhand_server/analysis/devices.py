"""Which device a job runs on."""

import logging
from functools import cache

import torch

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._core.votes.columns import model_count
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import Task

log = logging.getLogger(__name__)
# Counted in votes. A smaller job is mostly calls into torch, which a GPU only makes slower.
LEAST_GPU_WORK = 200_000


def device_for_job(name: str, task: Task, catalog: Catalog) -> str:
    """Returns `name`, except that "auto" becomes "cpu" for a small job."""
    work = catalog.vote_count * (1 + task.fit.bootstrap) + model_count(catalog) ** 2
    return "cpu" if name == "auto" and work < LEAST_GPU_WORK else name


@cache
def choose_device(name: str) -> torch.device:
    """The device of that name. "auto" is the first GPU if that works, or else the CPU."""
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
