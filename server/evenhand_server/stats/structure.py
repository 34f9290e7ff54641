"""What a set of votes can identify, found in one pass before any fitting."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.design import Design, Gram
from evenhand_server.stats.graph import Connections, find_connections
from evenhand_server.stats.tensors import ratio, sum_by

# A column with less than this share of its variance to itself is taken to have none.
ALIASED = 1e-9


@dataclass(frozen=True)
class Structure:
    """`scale` takes the solver's parameters to natural units: 1/RMS of a column, 0 if dropped."""

    connections: Connections
    met: Tensor
    won: Tensor
    scale: Tensor
    largest: Tensor
    dropped: dict[int, str]

    @property
    def appearances(self) -> Tensor:
        return self.met.sum(0) + self.met.sum(1)

    def group_means(self) -> Tensor:
        """The matrix that replaces each utility by its group's mean."""
        return _group_means(self.connections.group)


def _group_means(group: Tensor) -> Tensor:
    same = (group[:, None] == group).double()
    return same.div_(same.sum(1, keepdim=True))


def find_structure(design: Design) -> Structure:
    models = design.num_models
    gram, won = Gram(design), design.zeros(models, models)
    section_weight = design.zeros(design.num_sections)
    largest = design.zeros(design.size)
    for block in design.blocks():
        weight = torch.ones_like(block.outcome) if block.weight is None else block.weight
        gram.add(block, weight)
        won.view(-1).index_add_(0, block.pair, block.weigh(block.outcome))
        section_weight[block.section] += weight.sum()
        if len(block.columns):
            largest[design.terms(block.section)].clamp_(min=block.columns.abs().amax(1))
    met = gram.pairs
    connections = find_connections((won > 0) | (met - won > 1e-15 * met).T)

    scale = design.zeros(design.size) + 1
    dropped: dict[int, str] = {}
    if len(design.columns):
        products = gram.total()
        dropped = _unidentified(products, connections.group)
        weight = section_weight.repeat_interleave(len(design.columns))
        scale[models:] = ratio(weight, products.diagonal()[models:]).sqrt()
        for term in dropped:
            scale[models + term] = 0
    return Structure(connections, met, won, scale, (largest * scale)[models:], dropped)


def _unidentified(gram: Tensor, group: Tensor) -> dict[int, str]:
    """The terms to drop and why, by Gram-Schmidt against the models and then earlier terms."""
    models = len(group)
    laplacian, crossed = gram[:models, :models], gram[:models, models:]
    # Any positive weight on a group's mean makes the system solvable; its own size is the safest.
    strength = sum_by(group, laplacian.diagonal(), models)[group]
    anchor = _group_means(group).mul_(torch.where(strength > 0, strength, 1.0))
    among_terms = gram[models:, models:].clone()
    beyond_models = among_terms - crossed.T @ torch.linalg.solve(anchor.add_(laplacian), crossed)
    dropped = {}
    for term, whole in enumerate(among_terms.diagonal().tolist()):
        if whole == 0:
            dropped[term] = "constant"
        elif among_terms[term, term] < ALIASED * whole:
            dropped[term] = "redundant"
        elif beyond_models[term, term] < ALIASED * whole:
            dropped[term] = "confounded"
        else:
            for rest in (among_terms, beyond_models):
                rest -= torch.outer(rest[term], rest[term] / rest[term, term])
    return dropped
