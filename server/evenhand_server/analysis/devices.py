"""Which device a job runs on, and how to tell that its memory ran out."""

import errno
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
# Native libraries mostly raise a plain RuntimeError, so only its words tell.
_NO_MEMORY = re.compile(
    r"bad[_ ]alloc"  # C++
    r"|out[_ ]of[_ ](host_)?memory|MemoryAllocation"  # CUDA's runtime and driver
    r"|_ALLOC(ATION)?_FAILED"  # cuBLAS, cuSOLVER, cuSPARSE and MKL
    r"|allocate memory|not enough memory|insufficient memory"  # torch on a CPU, and the C library
    r"|[mc]alloc fail",  # SuperLU
    re.IGNORECASE,
)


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
    """Whether the error, or one that led to it, says that the host or the GPU ran out of memory."""
    pending, seen = [error], set()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if _is_failed_allocation(each):
            return True
        if earlier := each.__cause__ or (None if each.__suppress_context__ else each.__context__):
            pending.append(earlier)
        if isinstance(each, BaseExceptionGroup):
            pending.extend(each.exceptions)
    return False


def _is_failed_allocation(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno == errno.ENOMEM
    # Other types, such as KeyError, can quote a user's text, which could say anything.
    if isinstance(error, RuntimeError | SystemError | ImportError | OSError):
        return isinstance(error, torch.cuda.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))
    return isinstance(error, MemoryError)
