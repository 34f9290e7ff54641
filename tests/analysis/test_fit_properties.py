"""What must not change a fit, and what simulations must give back."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh
from benchmarks.coverage import coverage
from tests.support.reference import parameters
from tests.support.simulation import ALL_CONTROLS, FAMILIES, PLANTED, against_baseline, simulate

cases = given(st.integers(0, 999), st.sampled_from(["linear", "tanh", "relative"]), st.booleans())
quick = settings(max_examples=12)


def sample(seed, clustered):
    columns, _ = simulate(seed, votes=300, per_prompt=3)
    columns["outcome"][::29] = np.nan
    return {name: column for name, column in columns.items() if clustered or name != "prompt_id"}


def figures(columns, shape, controls=ALL_CONTROLS, families=FAMILIES):
    task = eh.Fit(
        eh.Comparisons(**columns), controls=controls, length_shape=shape, families=families
    )
    result = eh.run_local(task)
    found = {n: np.array([e.estimate, e.low, e.high]) for n, e in parameters(result).items()}
    return found | {f"{r.model} rates": [r.win_rate, r.raw_win_rate] for r in result.leaderboard}


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_allclose(one[name], other[name], atol=1e-7, err_msg=name)


@quick
@cases
def test_reordering_rows(seed, shape, clustered):
    columns, order = sample(seed, clustered), np.random.default_rng(seed).permutation(300)
    assert_same(figures(columns, shape), figures({n: c[order] for n, c in columns.items()}, shape))


@quick
@cases
def test_renaming_models(seed, shape, clustered):
    columns = sample(seed, clustered)
    renamed = columns | {
        side: np.char.replace(columns[side], "m0", "z") for side in ("model_a", "model_b")
    }
    found = figures(renamed, shape, families=FAMILIES | {"z": "f0"})
    assert_same(figures(columns, shape), {name.replace("z", "m0"): v for name, v in found.items()})


@quick
@cases
def test_swapping_sides(seed, shape, clustered):
    columns, swap = sample(seed, clustered), np.random.default_rng(seed).random(300) < 0.5
    swapped = columns | {"outcome": np.where(swap, 1 - columns["outcome"], columns["outcome"])}
    for name in columns:
        if name.endswith(("_a", "_b")):
            twin = name[:-1] + "ba"[name.endswith("b")]
            swapped[name] = np.where(swap, columns[twin], columns[name])
    controls = ["length", "style", "family"]
    assert_same(figures(columns, shape, controls), figures(swapped, shape, controls))


@quick
@cases
def test_rescaling_lengths(seed, shape, clustered):
    columns = sample(seed, clustered)
    found = figures(columns | {n: columns[n] / 400 for n in ("length_a", "length_b")}, shape)
    found["length"] /= 400 if shape == "linear" else 1
    assert_same(figures(columns, shape), found)


@quick
@cases
def test_trading_a_weight_for_repeated_rows(seed, shape, clustered):
    columns, weight = sample(seed, clustered), np.random.default_rng(seed).integers(0, 3, 300)
    repeated = {name: np.repeat(column, weight) for name, column in columns.items()}
    assert_same(figures(columns | {"weight": weight}, shape), figures(repeated, shape))


@given(
    st.lists(
        st.tuples(
            st.integers(0, 3),
            st.integers(0, 3),
            st.sampled_from([0, 0.5, 1, None]),
            st.integers(-3, 3),
            st.integers(0, 2),
        ),
        min_size=1,
        max_size=7,
    ),
    st.sampled_from([0, None]),
)
def test_any_handful_of_votes_gives_finite_ordered_figures(rows, ridge):
    a, b, y, delta, prompt = zip(*rows, strict=True)
    votes = eh.Comparisons(a, b, y, length_difference=delta, prompt_id=prompt)
    result = eh.run_local(eh.Fit(votes, baseline=0, ridge=ridge))
    assert result.converged or ridge == 0
    assert "NaN" not in result.to_json()
    for row in result.leaderboard:
        for estimate in (row.utility, row.rating, row.vs_baseline):
            assert (
                not estimate.HasField("low") or estimate.low <= estimate.estimate <= estimate.high
            )
        assert not row.HasField("rank_best") or row.rank_best <= row.rank <= row.rank_worst


def test_planted_effects_are_recovered():
    columns, utility = simulate(0, votes=100_000, capped=True)
    task = eh.Fit(eh.Comparisons(**columns), controls=ALL_CONTROLS, families=FAMILIES)
    found = parameters(eh.run_local(task))
    for name, truth in (PLANTED | {f"m{m}": u for m, u in enumerate(utility)}).items():
        assert found[name].estimate == pytest.approx(truth, abs=3e-5 if name == "length" else 0.04)


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.slow
def test_intervals_cover_the_truth(correlated):
    assert 0.93 <= np.mean(list(coverage(150, correlated).values())) <= 0.97


def test_prompt_effects_need_no_dense_matrix_for_many_prompts():
    columns, truth = against_baseline(0, prompts=100_000, models=3)
    result = eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline="m0", prompt_effects=True))
    assert [result.standing(m).vs_baseline.estimate for m in ("m1", "m2")] == pytest.approx(
        truth, abs=0.006
    )
    assert result.effects[0].shrunk
