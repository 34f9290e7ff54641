"""Gives each of `evenhand serve`'s workers a device, so that no two share a GPU."""

import re
import subprocess
import sys

from evenhand._core.errors import InputError
from evenhand._core.text import quoted


def worker_devices(device: str, workers: int) -> list[str]:
    """Each worker's `--device`. With "auto", those for whom there is no GPU take the CPU."""
    if device == "cpu":
        return [device] * workers
    if device == "auto":
        return [f"auto:{index}" for index in range(workers)]
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,3}))?", device)):
        raise InputError(f"--device is {quoted(device)}; it must be auto, cpu, cuda or cuda:N")
    first = int(match[1] or 0)
    if workers and (found := _count_gpus()) < first + workers:
        raise InputError(
            f"--device {device} with --workers {workers} needs {first + workers} GPUs, and torch "
            f"finds {found}; start fewer workers, or use --device auto"
        )
    return [f"cuda:{first + index}" for index in range(workers)]


def _count_gpus() -> int:
    # In another process, as torch would stay in the gateway's memory.
    program = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([sys.executable, "-P", "-c", program]))
