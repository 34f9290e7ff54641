"""Rough sizes of a job, known from its header: of its work, and of its result."""

import math

from evenhand._core.tasks.kinds import ARBITRATE, AUDIT, FIT, Kind
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask

# Jobs of less work than this many votes are all of one class, and so go in the order they came.
SMALL_WORK = 10_000
# A result under this needs no room of its own: a share of Redis is kept free for such.
SMALL_RESULT_BYTES = 64 << 10
MODEL_BYTES = 500
# Counted in votes, what each of very many models costs.
SPARSE_MODEL_WORK = 2_000


def size_class(kind: Kind, fit: FitTask, catalog: Catalog) -> int:
    """From 0. Each class takes about four times as long as the one before."""
    fits = 1 + fit.bootstrap + fit.steps / 20 + (len(catalog.judges) if kind is AUDIT else 0)
    work = fits * (
        catalog.vote_count + min(_models(catalog) ** 2, SPARSE_MODEL_WORK * _models(catalog))
    )
    return max(0, math.ceil(math.log(max(work, 1) / SMALL_WORK, 4)))


def result_bytes(kind: Kind, fit: FitTask, catalog: Catalog, input_bytes: int) -> int:
    """About the most that the result can take, or 0 if that is little."""
    boards = 1 + (len(catalog.categories) if fit.by_category else 0)
    size = boards * _models(catalog) * MODEL_BYTES + len(fit.pin.value)
    if kind is FIT:
        size += 8 * catalog.vote_count
    elif kind is ARBITRATE:  # Each vote may be a verdict, with three totals and a ballot.
        size += input_bytes + 48 * catalog.vote_count
    return size if size > SMALL_RESULT_BYTES else 0


def _models(catalog: Catalog) -> int:
    return len(catalog.models) or catalog.num_models
