"""Estimates a job's work and the size of its result from its header."""

import math

from evenhand._core.gate.boundary import MOST_CATEGORIES
from evenhand._core.tasks.kinds import ARBITRATE, AUDIT, FIT, Kind
from evenhand._core.votes.columns import LARGEST_PANEL, model_count
from evenhand._core.votes.controls import terms_of
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask

# Work is counted in votes. Jobs of less work than this are all in class 0, and run in order.
SMALL_WORK = 10_000
# A smaller result needs no reservation, because part of Redis is always kept free.
SMALL_RESULT_BYTES = 64 << 10
MODEL_BYTES = 500
# With a baseline, each model has about ten cross-checks too.
EVIDENCE_BYTES = 1_000

# The rest are set from CPU times, of which a vote's share in a plain fit is about 0.15 µs.
# The work for each model in a sparse fit.
SPARSE_MODEL_WORK = 2_000
# A dense covariance of n parameters is n³ / this much work.
DENSE_SPEED = 800
# Up to the first, a covariance is always dense. Up to the second, it is with a baseline.
MOST_ALWAYS_DENSE, MOST_DENSE = 1_000, 5_000
# The fixed costs of a leaderboard, a bootstrap replicate and a step of the reference descent.
BOARD_WORK, REPLICATE_WORK, STEP_WORK = 50_000, 8_000, 500
# What each vote adds to a replicate, to a step, and to a fit for each term after the first.
REPLICATE_SHARE, STEP_SHARE, TERM_SHARE = 1 / 4, 1 / 40, 1 / 5
# A baseline's cross-checks cost about this many fits, and gold this many.
CROSS_CHECK_FITS, GOLD_FITS = 2, 3
# An audit of voters costs about this many fits.
VOTER_FITS = 20
# Each judge's own coefficients add this share of a fit's fixed cost.
JUDGE_SHARE = 1 / 10
# Profile bounds for one model whose votes are all one way, and for all such on the
# leaderboards that share a budget.
PROFILE_WORK, MOST_PROFILE_WORK = 35_000, 5_000_000
# Past about this many models, a fit finds the profiles too costly and skips them.
MOST_PROFILED_MODELS = 300


def size_class(kind: Kind, fit: FitTask, catalog: Catalog) -> int:
    """The job's class in the queue, from 0. Each class takes about 4 times as long as the last."""
    return max(0, math.ceil(math.log(max(work(kind, fit, catalog), 1) / SMALL_WORK, 4)))


def work(kind: Kind, fit: FitTask, catalog: Catalog) -> float:
    """About how many votes a plain fit would need in order to take as long as this job.

    It leaves out the fixed cost that every job has. A header does not say how the votes are shared
    among the models, categories and criteria, so they are taken to be shared evenly.
    """
    votes, models = catalog.vote_count, model_count(catalog)
    judges = len(catalog.judges)
    if kind is ARBITRATE:
        return float(votes)
    if kind is AUDIT:  # It fits again without each judge, and without each group of voters.
        is_crowd = judges > LARGEST_PANEL
        judges = 0 if is_crowd else judges
        fits = judges + VOTER_FITS * (
            is_crowd or catalog.has_unnamed_voters or bool(catalog.voters)
        )
        refits = fits * (BOARD_WORK + _solving(votes, models))
        return refits + _solving(votes, models) + _dense_covariance(models + judges)
    criteria, categories = max(len(catalog.criteria), 1), _category_boards(fit, catalog)
    each = _board(fit, votes / criteria, models, judges)
    if categories:
        each += categories * _board(fit, votes / criteria / categories, models, judges, categories)
    return criteria * each - BOARD_WORK


def _category_boards(fit: FitTask, catalog: Catalog) -> int:
    """How many categories get a leaderboard: because that was asked for, or for a gate."""
    count = len(catalog.categories)
    if fit.HasField("by_category"):
        return count * fit.by_category
    return count if fit.HasField("baseline") and 1 < count <= MOST_CATEGORIES else 0


def _board(fit: FitTask, votes: float, models: float, judges: int, among: int = 1) -> float:
    """The work of one leaderboard `among` several, with its intervals and cross-checks."""
    models = max(min(models, 2 * votes), 1)
    if fit.HasField("steps"):
        return BOARD_WORK + votes + fit.steps * (STEP_WORK + STEP_SHARE * (votes + models**2))
    terms = max(len(terms_of(fit.controls.names)), 1)
    sections = max(judges, 1) if fit.per_judge else 1
    solving = _solving(votes * (1 + TERM_SHARE * (terms - 1)), models)
    one_fit = BOARD_WORK * (1 + JUDGE_SHARE * (sections - 1)) + solving
    is_gated, has_gold = fit.HasField("baseline"), fit.HasField("gold")

    fits = 1 + GOLD_FITS * has_gold + is_gated * CROSS_CHECK_FITS
    panel = judges if 1 < judges <= LARGEST_PANEL and (is_gated or has_gold) else 0
    total = (fits + panel * JUDGE_SHARE) * one_fit
    total += fit.bootstrap * (REPLICATE_WORK + REPLICATE_SHARE * solving)
    needs_dense = is_gated or has_gold or fit.per_judge or fit.bootstrap or fit.HasField("pin")
    if models <= (MOST_DENSE if needs_dense else MOST_ALWAYS_DENSE):
        total += (1 + GOLD_FITS * has_gold) * _dense_covariance(models + sections * terms)
    return total + (1 + is_gated) * min(_profiles(votes, models), MOST_PROFILE_WORK / among)


def _solving(votes: float, models: float) -> float:
    return votes + min(models**2, SPARSE_MODEL_WORK * models)


def _dense_covariance(parameters: float) -> float:
    return parameters**3 / DENSE_SPEED


def _profiles(votes: float, models: float) -> float:
    """Few votes for each model make a fit slow, as many models then win or lose them all."""
    if not votes or models > MOST_PROFILED_MODELS:
        return 0
    # At even odds a model's losses are Poisson with mean votes / models, and so are its wins.
    one_sided = models * min(2 * math.exp(-votes / models), 1)
    return PROFILE_WORK * one_sided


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
