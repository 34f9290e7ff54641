import numpy as np
import pandas as pd
import pytest
import torch

import evenhand as eh

GOOD = {"model_a": [0, 1], "model_b": [1, 0], "outcome": [1, 0.5], "length_difference": [120, -40]}


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, torch.tensor, pd.Series])
def test_columns_may_be_of_any_usual_kind(kind):
    votes = eh.Comparisons(**{name: kind(column) for name, column in GOOD.items()}, num_models=3)
    assert votes.models == ["0", "1", "2"]
    assert votes.to_pandas().length_difference.tolist() == [120, -40]


def test_named_models_are_indexed_in_sorted_order():
    result = eh.run_local(eh.Fit(eh.Comparisons(["z"] * 4, ["a"] * 4, [1, 1, 1, 0])))
    assert result.models == ["a", "z"]
    assert result.model_win_rates == pytest.approx([0.25, 0.75], abs=1e-4)
    assert result.model_win_rates.dtype == result.debiased_probabilities.dtype == np.float64


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": [1]}, "outcome has length 1.*row 1"),
        ({"model_b": [1, 5], "num_models": 2}, "row 1.*model_b is 5"),
        ({"model_a": [-1, 0]}, "row 0.*model_a is -1"),
        ({"model_a": [0, 0.5]}, "row 1.*model_a is 0.5"),
        ({"model_a": [0, 2**32]}, "row 1.*model_a"),
        ({"model_a": ["a", None], "model_b": ["b", "a"]}, "row 1.*model_a is empty"),
        ({"model_a": ["a", "b"]}, "both hold names"),
        ({"outcome": [1, 1.5]}, "row 1.*outcome is 1.5"),
        ({"outcome": [1, "A"]}, "row 1.*outcome is 'A'"),
        ({"outcome": [[1], [0]]}, "outcome must be a flat"),
        ({"length_difference": [np.inf, 0]}, "row 0.*length_difference is inf"),
        ({"length_difference": [0, None]}, "row 1.*length_difference is empty"),
        ({"weight": [1, -1]}, "row 1.*weight is -1"),
        ({"length_a": [1, 2]}, "length_a and length_b go together"),
        ({"length_a": [120, 2], "length_b": [0, 1]}, "row 1.*length_a minus length_b"),
    ],
)
def test_bad_columns_name_the_field_and_row(change, message):
    with pytest.raises(eh.InputError, match=message):
        eh.Comparisons(**GOOD | change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1, "learning_rate": 0.1}, "steps is -1"),
        ({"steps": 1.5, "learning_rate": 0.1}, "steps cannot be"),
        ({"steps": 5}, "go together"),
        ({"steps": 5, "learning_rate": 0.1, "controls": ["position"]}, "reference descent"),
        ({"ridge": float("nan")}, "ridge is nan"),
        ({"bootstrap": 3}, "bootstrap is 3"),
        ({"controls": ["colour"]}, "control is 'colour'"),
        ({"controls": ["style"]}, "needs headers_a"),
        ({"length_shape": "relative"}, "needs length_a"),
        ({"baseline": "7"}, "baseline '7' is not in the votes"),
        ({"per_judge": True}, "needs judge"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(eh.InputError, match=message):
        eh.Fit(eh.Comparisons(**GOOD), **options)


def test_position_is_refused_when_the_order_shown_is_unknown():
    votes = eh.Comparisons(**GOOD, order_known=[False, False])
    with pytest.raises(eh.InputError, match="order in which answers were shown"):
        eh.run_local(eh.Fit(votes, controls=["position"]))


def test_prompt_effects_need_the_baseline_in_every_vote():
    votes = eh.Comparisons([0, 1], [1, 2], [1, 0], prompt_id=[0, 0])
    with pytest.raises(eh.InputError, match=r"row 1.*baseline '0'"):
        eh.run_local(eh.Fit(votes, baseline=0, prompt_effects=True))


def test_limits_hold_locally_too():
    with pytest.raises(eh.InputError, match="over the limit of 100,000") as refusal:
        eh.run_local(eh.Fit(eh.Comparisons([0], [2_000_000_000], [1]), baseline=0))
    assert refusal.value.reason == "LIMIT_EXCEEDED"


def test_every_public_name_loads():
    assert all(getattr(eh, name) is not None for name in eh.__all__)
    assert not hasattr(eh, "Fitt")
