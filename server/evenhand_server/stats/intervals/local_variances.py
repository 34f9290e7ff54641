"""Every parameter's variance from a few dozen solves, each approximation with its own check.

A few *shared* figures reach all models: the coefficients, any hub such as a baseline that all
meet, and the centre. Those are solved exactly. With them held, a model's error is nearly all that
of its own votes and of its opponents', so its column z of H⁻¹ is close to

    z[i] = 1 / (h[i] − Σ w[i, j]² / h[j]),    z[j] = z[i]·w[i, j] / h[j] for each opponent j

where w are the links' weights and h the diagonal. That is wrong for weakly linked models. So random
probes measure how much of each model's variance it misses, and those that it fails get a solve of
their own. Last, some of the rest are solved too, and if any of them is off, all are.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats.intervals.sparse_sandwich import SparseSandwich
from evenhand_server.stats.model.sparse_system import MOST_HUBS
from evenhand_server.stats.solve.fit import Fitted

# A hub has more than this share of all the links' weight.
HUB_SHARE = 0.004
PROBES = 16
# A weak link is one of very many, so a probe must be solved closely enough to feel it.
PROBE_TOLERANCE = 1e-5
# The share of a variance that the probes may find missing. It is then added.
MOST_MISSED = 0.006
# A model that misses this many times as much as the median one is of the fringe.
FRINGE_FACTOR = 10
# Half of these are the models that the probes doubt most, and half are drawn at random.
SPOT_CHECKS = 16
# The error that a spot check allows in a variance. In a standard error it is half as much.
MOST_SPOT_ERROR = 0.01
# An exact solve takes about this many multiplications for each link.
SOLVE_WORK = 60
# A sparse product's multiplications are this many times as slow as a dense one's.
SPARSE_PRODUCT_COST = 50


class Variances(NamedTuple):
    """`of_parameters` is (2, parameters): robust, then model-based. `is_exact` is by model."""

    of_parameters: Tensor
    is_exact: Tensor


def local_variances(fitted: Fitted, sandwich: SparseSandwich, most_work: float) -> Variances | None:
    """The centred parameters' variances, or None if they take over `most_work` multiplications."""
    if SPARSE_PRODUCT_COST * sandwich.score_products.work > most_work:
        return None
    design, rated = fitted.design, fitted.rated
    in_bulk = is_linked = sandwich.hessian.connections.group == 0
    for _ in range(2):
        variances, missing = _approximate(fitted, sandwich, in_bulk)
        utilities = variances[:, : design.num_models].masked_fill_(~rated, 0)
        missed = (missing / utilities).amax(0)
        is_trusted = (missed <= MOST_MISSED) & is_linked
        # A loose fringe sways the mean that is held, and spoils the rest. So try again without it.
        in_bulk = is_linked & (missing[1] <= FRINGE_FACTOR * missing[1].median())
        if 2 * is_trusted.sum() > is_linked.sum() or torch.equal(in_bulk, is_linked):
            break

    trusted = is_trusted.nonzero()[:, 0]
    drawn = torch.randperm(len(trusted), generator=torch.Generator().manual_seed(0), device="cpu")
    picks = missed[trusted].argsort(descending=True), drawn.to(trusted.device)
    checked = trusted[torch.cat([order[: SPOT_CHECKS // 2] for order in picks])]
    exact = sandwich.variances(checked, tolerance=PROBE_TOLERANCE)
    if not ((utilities[:, checked] - exact).abs() <= MOST_SPOT_ERROR * exact).all():
        is_trusted[:] = False

    rest = (rated & ~is_trusted).nonzero()[:, 0]
    if SOLVE_WORK * len(rest) * (len(design.links.rows) + design.size) > most_work:
        return None
    utilities[:, rest] = sandwich.variances(rest)
    return Variances(variances, ~is_trusted)


def _approximate(
    fitted: Fitted, sandwich: SparseSandwich, in_bulk: Tensor
) -> tuple[Tensor, Tensor]:
    """The variances, as in `Variances`, and as (2, models) how much of them the probes added."""
    design, hessian, score_products = fitted.design, sandwich.hessian, sandwich.score_products
    models, links, weights = design.num_models, design.links, hessian.gram.weights
    shared, is_local = _shared_figures(fitted, sandwich, in_bulk)
    diagonal = (hessian.gram.degrees + hessian.ridge).where(is_local, torch.inf)
    shares = weights / diagonal.index_select(0, links.columns)
    own = 1 / (diagonal - links.row_sums(weights * shares))
    to_opponents = links.matrix(shares)

    def local(columns: Tensor) -> Tensor:
        """Each parameter's local z times the columns. It is 0 for one that is shared."""
        product = torch.zeros_like(columns)
        product[:models] = own[:, None] * (columns[:models] + to_opponents @ columns[:models])
        return product

    # A parameter's whole z is its local one, plus the `solved` columns times its `loads`.
    centre = design.zeros(design.size, 1)
    centre[:models, 0] = hessian.connections.centre(int(hessian.connections.group.argmin()))
    solved = sandwich.solve(torch.cat([shared, centre], 1))
    of_shared, of_centre = solved[:, :-1], solved[:, -1]
    beyond_local = of_shared - local(shared)
    loads = torch.linalg.solve(shared.T @ of_shared, beyond_local.T).T
    is_utility = (torch.arange(design.size, device=own.device) < models).double()

    model_based = (loads * beyond_local).sum(1)
    model_based += is_utility * (centre[:, 0] @ of_centre - 2 * of_centre)
    model_based[:models] += own

    centred_loads, with_products = (
        torch.cat([loads, -is_utility[:, None]], 1),
        score_products.times(solved),
    )
    crossed = 2 * local(with_products) + centred_loads @ (solved.T @ with_products)
    robust = (centred_loads * crossed).sum(1)
    robust[:models] += own.square() * score_products.around(shares)

    # Each probe is a draw of noise about as large as the votes', so the error that it meets in z is
    # a draw of what the variance misses.
    probes = design.zeros(design.size, PROBES)
    generator = torch.Generator().manual_seed(0)
    signs = torch.randint(2, (models, PROBES), generator=generator, device="cpu").to(probes)
    probes[:models] = (2 * signs - 1) * (hessian.gram.degrees * is_local).sqrt()[:, None]
    error = sandwich.solve(probes, PROBE_TOLERANCE) - local(probes) - loads @ (of_shared.T @ probes)
    missing = error[:models].square().mean(1)
    missing = torch.stack(
        [missing * score_products.diagonal().sum() / hessian.gram.degrees.sum(), missing]
    )
    variances = torch.stack([robust, model_based]).clamp_(min=0)
    variances[:, :models] += missing
    return variances, missing


def _shared_figures(
    fitted: Fitted, sandwich: SparseSandwich, in_bulk: Tensor
) -> tuple[Tensor, Tensor]:
    """As columns: the hubs, the terms, and the bulk's weighted mean. And a mask of local models."""
    design, degrees = fitted.design, sandwich.hessian.gram.degrees
    is_local = sandwich.hessian.connections.group == 0
    largest, hubs = (degrees * is_local).topk(MOST_HUBS)
    hubs = hubs[largest > HUB_SHARE * degrees.sum()]
    is_local[hubs] = False
    held = torch.cat([hubs, torch.arange(design.num_models, design.size, device=hubs.device)])
    shared = design.zeros(design.size, len(held) + 1)
    shared[:, :-1].scatter_(0, held[None], 1)
    shared[: design.num_models, -1] = degrees * (is_local & in_bulk) / degrees.sum()
    return shared if shared[:, -1].any() else shared[:, :-1], is_local
