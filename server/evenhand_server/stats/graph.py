"""Who can be compared with whom, from the table of wins."""

from dataclasses import dataclass
from functools import cached_property

import torch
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


def find_connections(beat: Tensor) -> Connections:
    """Find the groups and the one-sided records in a (models, models) mask.

    `beat[i, j]` says that model i took some share of a vote from model j.
    """
    size, device = len(beat), beat.device
    group = torch.zeros(size, dtype=torch.long, device=device)
    provisional = torch.zeros_like(group, dtype=torch.bool)
    if not size:
        return Connections(group, [], [], provisional, group)
    pivot = int(beat.sum(1).argmax())
    core = _reached(beat, pivot) & _reached(beat.T, pivot)
    if core.all():
        return Connections(group, [], [], provisional, group)

    # Only unusual sets get here, and the core, which holds most edges, goes in as one node.
    import networkx as nx

    core_models = core.nonzero()[:, 0].tolist()
    node = torch.where(core, pivot, torch.arange(size, device=device))
    graph = nx.DiGraph()
    graph.add_nodes_from(node.tolist())
    graph.add_edges_from(node[(beat & ~(core[:, None] & core)).nonzero()].tolist())
    strong = nx.condensation(graph)
    members = {
        part: sorted(m for n in nodes for m in (core_models if n == pivot else [n]))
        for part, nodes in strong.nodes(data="members")
    }
    groups = []
    for parts in nx.weakly_connected_components(strong):
        groups.append(sorted(model for part in parts for model in members[part]))
        bulk = max(sorted(members[part] for part in parts), key=len)
        if len(bulk) > 1:
            provisional[group.new_tensor(sorted({*groups[-1]} - {*bulk}))] = True
    met = (beat.any(0) | beat.any(1)).tolist()
    groups.sort(key=lambda models: (-len(models), not met[models[0]], models))
    for number, models in enumerate(groups):
        group[torch.tensor(models, device=device)] = number
    return Connections(
        group,
        sorted(members[p] for p in strong if strong.out_degree(p) and not strong.in_degree(p)),
        sorted(members[p] for p in strong if strong.in_degree(p) and not strong.out_degree(p)),
        provisional,
        group.new_tensor([strong.graph["mapping"][n] for n in node.tolist()]),
    )


def _reached(edges: Tensor, start: int) -> Tensor:
    """A mask of the nodes that can be reached from `start`, where `edges[i, j]` leads i to j."""
    reached = torch.zeros_like(edges[0])
    reached[start] = True
    frontier = reached.clone()
    while frontier.any():
        frontier = edges[frontier].any(0) & ~reached
        reached |= frontier
    return reached
