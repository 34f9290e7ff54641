"""Small tensor idioms that the statistics share."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from evenhand_server.stats.monitor import check_for_stop

# Half a MiB for each float64 column, so that the few columns in use stay in a core's cache.
CPU_BLOCK_ROWS = 1 << 16
# A GPU wants few kernel launches, so only the memory for temporaries limits its blocks.
GPU_BLOCK_ROWS = 1 << 24
# With up to this many possible keys for each one given, marking them in a table beats a sort.
MOST_SLOTS_PER_KEY = 8
# The type of device that takes the CPU's paths. Tests change it, to take a GPU's paths without one.
HOST = "cpu"


def is_host(device: torch.device) -> bool:
    """Whether NumPy can work on this device's tensors without a copy."""
    return device.type == HOST


def block_rows(device: torch.device) -> int:
    """How many rows to handle at once on this device."""
    return CPU_BLOCK_ROWS if is_host(device) else GPU_BLOCK_ROWS


def descent_block_rows(device: torch.device) -> int:
    """Rows for the reference descent to handle at once: with only Δ and p in use, twice as many."""
    return 2 * block_rows(device)


def batching_pays(device: torch.device) -> bool:
    """A CPU does better a fit at a time, which stays in its cache and skips votes of no weight."""
    return not is_host(device)


def spans(start: int, stop: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` that cover `start` up to `stop`."""
    for first in range(start, stop, step):
        yield slice(first, min(first + step, stop))


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    """Float64 totals of `values` by `index`, as (size,). Unlike `bincount`, it never waits on a
    GPU.
    """
    check_for_stop()
    totals = torch.zeros(size, dtype=torch.float64, device=values.device)
    return totals.index_add_(0, index, values.double())


def net_by_model(model_a: Tensor, model_b: Tensor, values: Tensor, size: int) -> Tensor:
    """Each model's total of `values` where it is A, less its total where it is B, as (size,)."""
    return sum_by(model_a, values, size) - sum_by(model_b, values, size)


def ratio(top: Tensor, bottom: Tensor, otherwise: float = 0.0) -> Tensor:
    """top / bottom, with `otherwise` wherever `bottom` is 0."""
    return torch.where(bottom != 0, top / bottom, otherwise)


def renumber(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct non-negative keys in rising order, and each key's place among them."""
    check_for_stop()
    limit = int(keys.max()) + 1 if len(keys) else 0
    if limit > MOST_SLOTS_PER_KEY * len(keys):
        distinct, places = torch.unique(keys.long(), return_inverse=True)
        check_for_stop()
        return distinct, places
    # Dense keys need no sort.
    present = torch.zeros(limit, dtype=torch.bool, device=keys.device)
    present[keys] = True
    return present.nonzero()[:, 0], present.cumsum(0).sub_(1).index_select(0, keys)


def counting_order(keys: Tensor, limit: int) -> Tensor:
    """The indices that sort int32 `keys` in [0, `limit`), with ties in their given order."""
    if not is_host(keys.device) or len(keys) <= CPU_BLOCK_ROWS:
        return keys.argsort(stable=True)
    from scipy.sparse import csr_array  # Slow to import, and needed only for many keys.

    # Transposing a matrix with one entry a row is a counting sort. It takes about half the time of
    # `argsort`.
    starts = np.arange(len(keys) + 1, dtype=np.int32)
    rows = csr_array((np.ones(len(keys), bool), keys.numpy(), starts), shape=(len(keys), limit))
    return torch.from_numpy(rows.tocsc().indices)
