"""Tasks for the service's tests."""

import numpy as np

import evenhand as eh
from tests.support.cluster import eventually
from tests.support.simulation import arrays


def votes(count=200, models=4, seed=0):
    a, b, y, columns = arrays(seed, count, models, 1)
    return eh.Comparisons(a, b, y, length_difference=columns[0], num_models=models)


def quick(seed=0):
    return eh.Fit(votes(seed=seed))


def slow(steps=100_000):
    """Every 4,000 steps take about a second."""
    return eh.Fit(votes(100_000), steps=steps, learning_rate=0.1)


def wait_until_running(job, attempt=1):
    def is_running():
        status = job.status()
        return status.state == eh.JobState.RUNNING and status.message.attempts == attempt

    eventually(is_running)


def assert_same_fit(one, other):
    assert [row.model for row in one.leaderboard] == [row.model for row in other.leaderboard]
    np.testing.assert_allclose(one.length_coefficient, other.length_coefficient, atol=1e-12)
    np.testing.assert_allclose(one.debiased_probabilities, other.debiased_probabilities, atol=1e-12)
    np.testing.assert_allclose(one.model_win_rates, other.model_win_rates, atol=1e-12)
