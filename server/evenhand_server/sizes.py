"""Estimates a job's work and the size of its result from its header."""

import math

from evenhand._core.gate.boundary import MOST_CATEGORIES
from evenhand._core.tasks.kinds import ARBITRATE, AUDIT, FIT, Kind
from evenhand._core.votes.columns import model_count
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask

# Work is counted in votes. Jobs of less work than this are all in class 0, and run in order.
SMALL_WORK = 10_000
# A smaller result needs no reservation, because part of Redis is always kept free.
SMALL_RESULT_BYTES = 64 << 10
MODEL_BYTES = 500
# With a baseline, each model has about ten cross-checks too.
EVIDENCE_BYTES = 1_000
# The work for each model in a sparse fit.
SPARSE_MODEL_WORK = 2_000


def size_class(kind: Kind, fit: FitTask, catalog: Catalog) -> int:
    """The job's class in the queue, from 0. Each class takes about 4 times as long as the last."""
    fits = 1 + fit.bootstrap + fit.steps / 20 + (len(catalog.judges) if kind is AUDIT else 0)
    models = model_count(catalog)
    work = fits * (catalog.vote_count + min(models**2, SPARSE_MODEL_WORK * models))
    return max(0, math.ceil(math.log(max(work, 1) / SMALL_WORK, 4)))


def result_bytes(kind: Kind, fit: FitTask, catalog: Catalog, input_bytes: int) -> int:
    """The bytes to reserve for the result: a rough upper bound, or 0 for a small result."""
    is_gated = fit.HasField("baseline")
    gates_categories = is_gated and len(catalog.categories) <= MOST_CATEGORIES
    boards = 1 + (len(catalog.categories) if fit.by_category or gates_categories else 0)
    boards *= max(len(catalog.criteria), 1)
    size = boards * model_count(catalog) * (MODEL_BYTES + is_gated * EVIDENCE_BYTES) + len(
        fit.pin.value
    )
    if kind is FIT:
        size += 8 * catalog.vote_count
    elif kind is ARBITRATE:  # Each vote may be a verdict, with three totals and a ballot.
        size += input_bytes + 48 * catalog.vote_count
    return size if size > SMALL_RESULT_BYTES else 0
