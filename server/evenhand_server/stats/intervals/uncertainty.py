"""Chooses how to work out a fit's intervals: from a dense covariance, or without one."""

import math

from evenhand_server.stats.intervals.bounds import Bounds, Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.local_variances import local_variances
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.intervals.sparse_sandwich import SparseSandwich
from evenhand_server.stats.model.design import MOST_DENSE_MODELS
from evenhand_server.stats.model.sparse_system import NoSolutionError
from evenhand_server.stats.solve.fit import Fitted

# Up to this many models a dense covariance is quick, and the approximation is at its worst.
MOST_ALWAYS_DENSE = 1_000
# A dense covariance takes about this many times the cube of the parameters, in multiplications.
DENSE_WORK = 2


def find_intervals(
    fitted: Fitted,
    *,
    bootstrap: int = 0,
    seed: int = 0,
    for_a_gate: bool = False,
    exact: int | None = None,
) -> Bounds | None:
    """A fit's intervals, or None where `estimate_covariance` would have none.

    `for_a_gate` says that any model may be set against a baseline. That takes the dense covariance
    wherever it fits, and otherwise only the model `exact` is sure to be.
    """
    design = fitted.design
    fits_dense = design.num_models <= MOST_DENSE_MODELS
    may_be_sparse = fitted.objective.is_sparse and design.num_sections == 1 and not bootstrap
    if may_be_sparse and design.num_models > MOST_ALWAYS_DENSE and not (for_a_gate and fits_dense):
        if not (fitted.optimum.converged and len(design.votes)):
            return None
        sandwich = SparseSandwich(fitted)
        try:
            most_work = DENSE_WORK * design.size**3 if fits_dense else math.inf
            if variances := local_variances(fitted, sandwich, most_work):
                return SparseIntervals(fitted, sandwich, variances, exact)
        except NoSolutionError:
            return None
    covariance = estimate_covariance(fitted, bootstrap, seed)
    return Intervals(fitted, covariance, exact=exact) if covariance else None
