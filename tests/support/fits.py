"""Small fits, checked for figures that are not finite."""

import numpy as np

import evenhand as eh


def record(*matches, order_known=False):
    """Votes from (a, b, wins, losses)."""
    rows = [(a, b, y) for a, b, wins, losses in matches for y in [1] * wins + [0] * losses]
    return eh.Comparisons(*zip(*rows, strict=True), order_known=[order_known] * len(rows))


def fit(votes, **options):
    result = eh.run_local(eh.Fit(votes, **options))
    assert "NaN" not in result.to_json()
    assert "Infinity" not in result.to_json()
    assert np.isfinite(result.debiased_probabilities).all()
    return result


def warned(result):
    return {warning.code: list(warning.models) for warning in result.warnings}
