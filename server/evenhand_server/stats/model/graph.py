"""Who can be compared with whom, from who beat whom."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Connections:
    """`group` numbers the sets of models that met, largest first.

    `never_lost` and `never_won` list sets of models with a one-sided record against the rest of
    their group. Their distance has no finite maximum-likelihood estimate (Ford, 1957).
    `provisional` marks the models outside their group's largest set that wins and losses tie
    together. Where no two models of a group are so tied, it marks none. `tied_group` numbers those
    sets.
    """

    group: Tensor
    never_lost: list[list[int]]
    never_won: list[list[int]]
    provisional: Tensor
    tied_group: Tensor

    @cached_property
    def has_provisional(self) -> bool:
        return bool(self.provisional.any())

    @cached_property
    def sizes(self) -> Tensor:
        """For each model, how many models its group has."""
        return self.group.bincount().index_select(0, self.group)

    @cached_property
    def is_one_group(self) -> bool:
        return not self.group.any()

    def group_mean(self, values: Tensor) -> Tensor:
        """From a value or a row for each model, the mean of its group's, to be broadcast."""
        if self.is_one_group:
            return values.mean(0)
        totals = torch.zeros_like(values).index_add_(0, self.group, values)
        return totals.index_select(0, self.group) / self.sizes.view(-1, *[1] * (values.dim() - 1))

    def settled_mean(self, values: Tensor) -> Tensor:
        """For each model, the mean value of those in its group that are not provisional."""
        is_settled = (~self.provisional).double()
        return self.group_mean(values * is_settled) / self.group_mean(is_settled)

    def centre(self, model: int) -> Tensor:
        """The share of each model in `settled_mean` for this one."""
        shares = ((self.group == self.group[model]) & ~self.provisional).double()
        return shares / shares.sum()

    @cached_property
    def group_means(self) -> Tensor:
        """`group_mean` as a matrix, for where the models are few. Not to be written to."""
        if self.is_one_group:
            return self.sizes[:1].double().reciprocal().expand(len(self.group), len(self.group))
        return (self.group[:, None] == self.group).double().div_(self.sizes)


def connections_in_table(beat: Tensor) -> Connections:
    """As `find_connections`, where `beat[i, j]` is the share of votes that i took from j."""
    if len(beat):
        # Usually one model reaches all, and all reach it, by two wins. That takes few calls to see.
        pivot = int(beat.count_nonzero(1).argmax())
        out, back = beat[pivot], beat[:, pivot]
        if out.addmv(beat.T, out).minimum(back.addmv(beat, back)).all():
            group = torch.zeros_like(out, dtype=torch.long)
            return Connections(group, [], [], group.bool(), group)
    return find_connections(len(beat), *beat.nonzero().T)


def find_connections(size: int, winners: Tensor, losers: Tensor) -> Connections:
    """The groups and one-sided records of `size` models, where each winner took some share of a
    vote from its loser."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and seldom needed.

    i, j = winners.cpu().numpy(), losers.cpu().numpy()
    graph = coo_array((np.ones(len(i)), (i, j)), shape=(size, size)).tocsr()
    count, tied = csgraph.connected_components(graph, connection="strong")
    crosses = tied[i] != tied[j]
    above, below = tied[i[crosses]], tied[j[crosses]]
    between = coo_array((np.ones(len(above)), (above, below)), shape=(count, count))
    linked = csgraph.connected_components(between, directed=False)[1][tied]

    # The models in order of precedence: in a larger set, then with votes, then by id.
    is_idle = np.bincount(np.concatenate([i, j]), minlength=size) == 0
    group_size, tied_size = np.bincount(linked)[linked], np.bincount(tied)[tied]
    order = np.lexsort((is_idle, -group_size))
    group = np.unique(linked[order], return_index=True)[1].argsort().argsort()[linked]
    order = np.argsort(-tied_size, stable=True)
    of_bulk = order[np.unique(group[order], return_index=True)[1]][group]
    provisional = (tied != tied[of_bulk]) & (tied_size[of_bulk] > 1)

    def members(parts: NDArray[Any]) -> list[list[int]]:
        found = defaultdict(list)
        for model in np.flatnonzero(np.isin(tied, parts)).tolist():
            found[tied[model]].append(model)
        return list(found.values())

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(winners.device)

    never_lost, never_won = members(np.setdiff1d(above, below)), members(np.setdiff1d(below, above))
    return Connections(
        tensor(group), never_lost, never_won, tensor(provisional), tensor(tied).long()
    )
