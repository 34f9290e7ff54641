"""Votes among many models, who meet in patterns that are easy and hard for a sparse solver."""

import numpy as np


def _mixed(random, models, votes):
    a = random.integers(models, size=votes)
    return a, (a + random.integers(1, models, size=votes)) % models


def _chain(random, models, votes, reach=1):
    a = np.arange(votes) % (models - 1)
    return a, np.minimum(a + random.integers(1, reach + 1, size=votes), models - 1)


def _clustered(random, models, votes):
    """Clubs of twenty, with one vote in thirty against anyone."""
    a, anyone = _mixed(random, models, votes)
    fellow = np.minimum(a // 20 * 20 + (a + random.integers(1, 20, size=votes)) % 20, models - 1)
    return a, np.where(random.random(votes) < 1 / 30, anyone, fellow)


def _nearly_disconnected(random, models, votes):
    """Two halves that meet eight times."""
    a, b = _mixed(random, models // 2, votes)
    half = random.integers(2, size=votes) * (models // 2)
    return a + half, b + np.where(np.arange(votes) < 8, models // 2 - half, half)


def _with_fringe(random, models, votes):
    """Well mixed, but for a trio that hardly meets the rest, a tail of ten, a pair that meets
    nobody else, and a model with no votes."""
    core = models - 16
    fringe = [(0, 1), (1, 2), (0, 2)] * 40 + [(0, -9)] * 4 + [(3, -8)] * 20 + [(13, 14)] * 20
    fringe += [(n, n + 1) for n in range(3, 12)] * 20
    sides = zip(_mixed(random, core, votes - len(fringe)), np.array(fringe).T + core, strict=True)
    return tuple(map(np.concatenate, sides))


def _star(random, models, votes):
    """All against one baseline."""
    return 1 + np.arange(votes) % (models - 1), np.zeros(votes, int)


def _checkpoints(random, models, votes):
    """Runs of twenty, each against the one before it. Only a run's first meets the baseline."""
    a = 1 + np.arange(votes) % (models - 1)
    return a, np.where(a % 20, a - 1, 0)


GRAPHS = {
    "well mixed": _mixed,
    "chain": _chain,
    "ladder": lambda *given: _chain(*given, reach=3),
    "clustered": _clustered,
    "nearly disconnected": _nearly_disconnected,
    "fringe": _with_fringe,
    "star": _star,
    "checkpoints": _checkpoints,
}


def on_graph(graph, seed, models, votes, prompts=None):
    """Columns for `Comparisons`, and the true utilities.

    With `prompts`, each pair of answers has two votes, which mostly share their luck.
    """
    random, repeats = np.random.default_rng(seed), 2 if prompts else 1
    a, b = (np.repeat(side, repeats) for side in GRAPHS[graph](random, models, votes // repeats))
    utility, delta = random.normal(0, 0.5, models), random.normal(size=votes)
    luck = np.repeat(random.logistic(size=votes // repeats), repeats)
    luck = np.where(random.random(votes) < 0.8, luck, random.logistic(size=votes))
    outcome = (utility[a] - utility[b] + 0.3 * delta + luck > 0).astype(float)
    columns = {"model_a": a, "model_b": b, "outcome": outcome, "length_difference": delta}
    if prompts:
        columns["prompt_id"] = np.repeat(random.integers(prompts, size=votes // 2), 2)
    return columns, utility
