"""What a set of votes can identify, found in one pass before any fitting."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.graph import Connections
from evenhand_server.stats.model.pair_counts import PairCounts
from evenhand_server.stats.model.sparse_system import SparseSystem
from evenhand_server.stats.model.sums import SparseGramSum, gram_sum
from evenhand_server.stats.tensors import ratio

# A column with less than this share of its variance to itself is taken to have none.
ALIASED = 1e-9
# A column that keeps this share in a sample is too far from aliased to need the full check.
CLEARLY_ITS_OWN = 1e-3
# A relative lift to the diagonal: enough to outweigh rounding, and far too small to alias a term.
DIAGONAL_LIFT = 1e-13
# What the models explain is then wrong by about the square of this.
SOLVE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Structure:
    """Who met whom, and which coefficients can be estimated.

    `scale` takes the solver's parameters to natural units: 1 for a utility, 1/RMS of its column for
    a coefficient, and 0 if that is dropped. `largest` is each scaled column's greatest magnitude.
    `dropped` maps a coefficient's index, counted from the first coefficient, to the reason.
    """

    connections: Connections
    pair_counts: PairCounts
    scale: Tensor
    largest: Tensor
    dropped: dict[int, str]

    @property
    def appearances(self) -> Tensor:
        """For each model, the weight of its votes on either side."""
        return self.pair_counts.appearances


def find_structure(design: Design, known: Structure | None = None) -> Structure:
    """Count the pairs, find the groups, scale the columns, and find the terms to drop.

    `known` is what this function found for the same votes with other columns.
    """
    models, pair_counts = design.num_models, known.pair_counts if known else PairCounts.of(design)
    connections = known.connections if known else pair_counts.connections(design)
    if not design.num_controls:
        return Structure(
            connections, pair_counts, torch.ones_like(pair_counts.wins), design.zeros(0), {}
        )

    weights, squares, largest = design.zeros(3, design.size)
    for block in design.blocks():
        terms = design.terms(block.section)
        weights[terms] += len(block.outcome) if block.weight is None else block.weight.sum()
        for term, column in enumerate(block.columns, terms.start):
            squares[term] += block.weigh(column) @ column
            least, most = column.aminmax()
            largest[term].clamp_(min=most.maximum(-least))

    dropped: dict[int, str] = {}
    # What a sample clearly identifies, the whole does too, which saves most sets a slow pass.
    if design.sample is None or _unidentified(design.sample, connections, CLEARLY_ITS_OWN):
        dropped = _unidentified(design, connections, ALIASED)
    scale = ratio(weights, squares).sqrt()
    scale[:models] = 1
    for term in dropped:
        scale[models + term] = 0
    return Structure(connections, pair_counts, scale, (largest * scale)[models:], dropped)


def resting_on_self_battles(design: Design, structure: Structure) -> list[int]:
    """The coefficients that could not be fitted without the votes in which a model meets itself."""
    votes = design.votes
    others = design.reweighted(votes.weights() * (votes.model_a != votes.model_b), keep_rows=True)
    without = _unidentified(others, structure.connections, ALIASED)
    return [
        term for term in without if without[term] == "confounded" and term not in structure.dropped
    ]


def _unidentified(design: Design, connections: Connections, least_share: float) -> dict[int, str]:
    """The terms to drop and why, by Gram-Schmidt against the models and then earlier terms.

    A term is "constant" if its column is all zero. It is "redundant" if earlier terms leave it less
    than `least_share` of its sum of squares, and "confounded" if they and the models do.
    """
    products = _sparse_products if design.is_sparse else _dense_products
    among_terms, beyond_models = products(design, connections)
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


def _dense_products(design: Design, connections: Connections) -> tuple[Tensor, Tensor]:
    """The terms' products with each other, and what is left of those once the models are fitted."""
    products, models = gram_sum(design), design.num_models
    for block in design.blocks():
        products.add(block, block.weigh(torch.ones_like(block.outcome)))
    gram = products.total()
    laplacian, crossed = gram[:models, :models], gram[:models, models:]
    # Any weight on each group's mean, and a trace on the diagonal, make the system solvable.
    strength = connections.group_mean(laplacian.diagonal()) * connections.sizes
    anchored = laplacian.addcmul(connections.group_means, strength.masked_fill_(strength <= 0, 1))
    anchored.diagonal().mul_(1 + DIAGONAL_LIFT)
    factor = dense.cholesky(anchored, design.monitor)
    if factor is None:  # Only rounding can do this, so the solve still means something.
        explained = crossed.T @ dense.solve(anchored, crossed, design.monitor)
    else:
        half = torch.linalg.solve_triangular(factor, crossed, upper=False)
        explained = half.T @ half
    among_terms = gram[models:, models:].clone()
    return among_terms, among_terms - explained


def _sparse_products(design: Design, connections: Connections) -> tuple[Tensor, Tensor]:
    products = SparseGramSum(design)
    for block in design.blocks():
        products.add(block, block.weigh(torch.ones_like(block.outcome)))
    gram = products.total()
    models_alone = replace(gram, crossed=gram.crossed[:, :0], terms=gram.terms[:0, :0])
    system = SparseSystem(models_alone, connections, 0, design.monitor)
    return gram.terms, gram.terms - gram.crossed.T @ system.solve(gram.crossed, SOLVE_TOLERANCE)
