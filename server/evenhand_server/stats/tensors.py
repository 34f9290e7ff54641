"""Small tensor idioms that the statistics share."""

from collections.abc import Iterator

import torch
from torch import Tensor


def block_rows(device: torch.device) -> int:
    """Rows to handle at once: a CPU wants them in cache, a GPU wants few kernel launches."""
    return 1 << 16 if device.type == "cpu" else 1 << 24


def spans(start: int, stop: int, step: int) -> Iterator[slice]:
    for first in range(start, stop, step):
        yield slice(first, min(first + step, stop))


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    """Float64 totals by index. Unlike `bincount`, it never waits for a GPU."""
    totals = torch.zeros(size, dtype=torch.float64, device=values.device)
    return totals.index_add_(0, index, values.double())


def ratio(top: Tensor, bottom: Tensor, otherwise: float = 0.0) -> Tensor:
    return torch.where(bottom != 0, top / bottom, otherwise)


def places_of(chosen: Tensor) -> Tensor:
    """As `nonzero`, but with no branch to mispredict, so far quicker on a random mask."""
    slots = chosen.cumsum(0)
    places = slots.new_empty(int(slots[-1]) + 1)
    rows = torch.arange(len(chosen), device=chosen.device)
    return places.scatter_(0, slots.mul_(chosen), rows)[1:]


def renumber(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct non-negative keys in rising order, and each key's place among them."""
    limit = int(keys.max()) + 1 if len(keys) else 0
    if limit > 8 * len(keys):
        distinct, places = torch.unique(keys.long(), return_inverse=True)
        return distinct, places
    # Dense keys need no sort.
    present = torch.zeros(limit, dtype=torch.bool, device=keys.device)
    present[keys] = True
    return present.nonzero()[:, 0], present.cumsum(0).sub_(1).index_select(0, keys)
