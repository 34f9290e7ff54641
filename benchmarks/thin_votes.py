"""Fits with a baseline where models have few votes each, or where there are thousands of them."""

import numpy as np

import evenhand as eh
from benchmarks.workloads import MILLION, MODELS, against, fitting
from tests.support.simulation import arrays


def gated(data, **columns):
    """As `fitting`, with the model that has most votes as the baseline."""
    a, b, y, (delta,) = data
    baseline = int(np.bincount(np.r_[a, b]).argmax())
    votes = eh.Comparisons(a, b, y, length_difference=delta, **columns)
    return lambda: eh.run_local(eh.Fit(votes, baseline=baseline))


def thin_board(card, _):
    for votes, models, most in ((100, 50, 4), (260, 120, 10)):
        ours, usual = (gated(arrays(0, count, models, 1)) for count in (votes, 5000))
        work = f"{votes} votes, {models} models, a baseline"
        against(card, work, ours, usual, "5,000 votes", most, rounds=5)


def thin_categories(card, _):
    ours = gated(arrays(0, 7000, 50, 1), category=np.arange(7000) % 200)
    plain = fitting(arrays(0, MILLION, MODELS, 1))
    against(card, "7,000 votes in 200 categories, a baseline", ours, plain, "plain", 40, rounds=1)


def many_models_with_a_baseline(card, _):
    ours, plain = gated(arrays(0, MILLION, 4000, 1)), fitting(arrays(0, MILLION, MODELS, 1))
    against(card, "1M votes, 4,000 models, a baseline", ours, plain, "plain", 95, rounds=3)


PARTS = (thin_board, thin_categories, many_models_with_a_baseline)
