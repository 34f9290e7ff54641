"""What a set of votes can identify, found in one pass before any fitting."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from evenhand_server.stats.design import Design
from evenhand_server.stats.graph import Connections, find_connections
from evenhand_server.stats.sums import gram_sum
from evenhand_server.stats.tensors import ratio, sum_by

# A column with less than this share of its variance to itself is taken to have none.
ALIASED = 1e-9
# A column that keeps this share in a sample is too far from aliased to need the full check.
CLEARLY_ITS_OWN = 1e-3
# Losses are found by subtraction, so a smaller share of a pair's votes than this is rounding.
LEAST_LOST_SHARE = 1e-15
# A relative lift to the diagonal: enough to outweigh rounding, and far too small to alias a term.
DIAGONAL_LIFT = 1e-13


@dataclass(frozen=True)
class Structure:
    """Who met whom, and which coefficients can be estimated.

    `met[a, b]` is the weight of the votes with a as A and b as B, and `won[a, b]` A's part of it.
    `scale` takes the solver's parameters to natural units: 1 for a utility, 1/RMS of its column for
    a coefficient, and 0 if that is dropped. `largest` is each scaled column's greatest magnitude.
    `dropped` maps a coefficient's index, counted from the first coefficient, to the reason.
    """

    connections: Connections
    met: Tensor
    won: Tensor
    scale: Tensor
    largest: Tensor
    dropped: dict[int, str]

    @cached_property
    def group_sizes(self) -> Tensor:
        """For each model, how many models its group has."""
        return self.connections.group.bincount()[self.connections.group]

    @cached_property
    def appearances(self) -> Tensor:
        """For each model, the weight of its votes on either side."""
        return self.met.sum(0) + self.met.sum(1)

    @cached_property
    def group_means(self) -> Tensor:
        """The matrix that replaces each utility by its group's mean."""
        return _group_means(self.connections.group)

    @cached_property
    def settled_means(self) -> Tensor:
        """The same, for the mean of those in the group that are not provisional."""
        shares = self.group_means * ~self.connections.provisional
        return shares.div_(shares.sum(1, keepdim=True))


def _group_means(group: Tensor) -> Tensor:
    same = (group[:, None] == group).double()
    return same.div_(same.sum(1, keepdim=True))


def find_structure(design: Design) -> Structure:
    """Tally the pairs, scale the columns, and find the groups and the terms to drop."""
    models = design.num_models
    met, won = design.zeros(2, models, models)
    weights, squares, largest = design.zeros(3, design.size)
    for block in design.blocks():
        weight = torch.ones_like(block.outcome) if block.weight is None else block.weight
        met.view(-1).scatter_add_(0, block.pair, weight)
        won.view(-1).scatter_add_(0, block.pair, block.weigh(block.outcome))
        terms = design.terms(block.section)
        weights[terms] += weight.sum()
        for term, column in enumerate(block.columns, terms.start):
            squares[term] += block.weigh(column) @ column
            least, most = column.aminmax()
            largest[term].clamp_(min=most.maximum(-least))
    connections = find_connections((won > 0) | (met - won > LEAST_LOST_SHARE * met).T)

    dropped: dict[int, str] = {}
    # What a sample clearly identifies, the whole does too, which spares most sets a dear pass.
    if len(design.columns) and (
        design.sample is None or _unidentified(design.sample, connections.group, CLEARLY_ITS_OWN)
    ):
        dropped = _unidentified(design, connections.group, ALIASED)
    scale = ratio(weights, squares).sqrt()
    scale[:models] = 1
    for term in dropped:
        scale[models + term] = 0
    return Structure(connections, met, won, scale, (largest * scale)[models:], dropped)


def resting_on_self_battles(design: Design, structure: Structure) -> list[int]:
    """The coefficients that could not be fitted without the votes in which a model meets itself."""
    votes = design.votes
    others = design.reweighted(votes.weights() * (votes.model_a != votes.model_b), keep_rows=True)
    without = _unidentified(others, structure.connections.group, ALIASED)
    return [
        term for term in without if without[term] == "confounded" and term not in structure.dropped
    ]


def _unidentified(design: Design, group: Tensor, least_share: float) -> dict[int, str]:
    """The terms to drop and why, by Gram-Schmidt against the models and then earlier terms.

    A term is "constant" if its column is all zero. It is "redundant" if earlier terms leave it less
    than `least_share` of its sum of squares, and "confounded" if they and the models do.
    """
    products, models = gram_sum(design), design.num_models
    for block in design.blocks():
        products.add(block, block.weigh(torch.ones_like(block.outcome)))
    gram = products.total()
    laplacian, crossed = gram[:models, :models], gram[:models, models:]
    # Any weight on each group's mean, and a trace on the diagonal, make the system solvable.
    strength = sum_by(group, laplacian.diagonal(), models)[group]
    anchored = _group_means(group).mul_(torch.where(strength > 0, strength, 1.0)).add_(laplacian)
    anchored.diagonal().mul_(1 + DIAGONAL_LIFT)
    factor, _ = torch.linalg.cholesky_ex(anchored)
    explained = torch.linalg.solve_triangular(factor, crossed, upper=False)
    among_terms = gram[models:, models:].clone()
    beyond_models = among_terms - explained.T @ explained
    dropped = {}
    for term, whole in enumerate(among_terms.diagonal().tolist()):
        design.monitor.check()
        if whole == 0:
            dropped[term] = "constant"
        elif among_terms[term, term] < least_share * whole:
            dropped[term] = "redundant"
        elif not beyond_models[term, term] >= least_share * whole:
            dropped[term] = "confounded"
        else:
            for rest in (among_terms, beyond_models):
                rest -= torch.outer(rest[term], rest[term] / rest[term, term])
    return dropped
