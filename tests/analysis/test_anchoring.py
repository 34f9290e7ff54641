"""Fits, gates, audits and panels that are anchored to people's labels."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import evenhand as eh
from tests.support.known_answers import ANCHORED, LEARNED
from tests.support.simulation import labelled, sigmoid

UTILITY_PER_POINT = np.log(10) / 400


@pytest.fixture(scope="module")
def vicuna(data):
    people = pd.read_csv(data / "vicuna80_human_majority.csv").assign(judge="human")
    return eh.read(data / "vicuna80_judges.csv", people[people.index % 7 < 2])


def anchored(columns, **options):
    options = {"gold": "human", "baseline": "m0", "controls": []} | options
    return eh.run_local(eh.Fit(eh.Comparisons(**columns), **options))


def utilities(result):
    return {
        row.model: (
            (row.rating.estimate - 1000) * UTILITY_PER_POINT,
            row.rating.standard_error * UTILITY_PER_POINT,
        )
        for row in result.leaderboard
    }


def only(columns, kept):
    return {name: column[kept] for name, column in columns.items()}


@pytest.mark.parametrize("where", ["here", pytest.param("service", marks=pytest.mark.slow)])
def test_the_known_answers(vicuna, where, request):
    run = eh.run_local if where == "here" else request.getfixturevalue("client").run
    result = run(eh.Fit(vicuna, controls=[], baseline="gpt35", gold="human"))
    for model, expected in ANCHORED.items():
        assert utilities(result)[model] == pytest.approx(expected, abs=1e-3)
    assert result.summary.anchoring.labels == 230
    learned = run(eh.Arbitrate(vicuna, rule="learned", gold="human")).summary.learned
    assert {row.judge: row.weight for row in learned.judges} == pytest.approx(LEARNED, abs=1e-3)
    assert learned.best_judge_accuracy < learned.cross_validated_accuracy < 0.85


def logistic(rows, y, penalty):
    """The penalised optimum by SciPy, and its Hessian."""

    def loss(theta):
        logit = rows @ theta
        value = (np.logaddexp(0, logit) - y * logit).sum() + penalty @ theta**2 / 2
        return value, rows.T @ (sigmoid(logit) - y) + penalty * theta

    theta = minimize(loss, np.zeros(rows.shape[1]), jac=True, tol=1e-12).x
    p = sigmoid(rows @ theta)
    return theta, rows.T * (p * (1 - p)) @ rows + np.diag(penalty)


def test_with_a_control_it_equals_a_dense_reference():
    columns = labelled(3, 120, prompts=40)[0]
    votes = pd.DataFrame(columns)
    keys = ["prompt_id", "model_a", "model_b", "length_a", "length_b"]
    pairs = votes.pivot(index=keys, columns="judge", values="outcome").reset_index()
    sides = pd.get_dummies(pd.concat([pairs.model_a, pairs.model_b])).to_numpy(float)
    delta = (pairs.length_a - pairs.length_b).to_numpy()
    x = np.c_[sides[:400] - sides[400:], delta / np.sqrt(np.mean(delta**2))]
    z, y = np.c_[x, 2 * pairs[["j0", "j1", "j2"]] - 1], pairs.human.to_numpy()
    known, d = ~np.isnan(y), np.array([0.5] * 5 + [0.25] + [3] * 3)
    gamma, big_g = logistic(z[known], y[known], d)
    g = sigmoid(z @ gamma)
    theta, big_h = logistic(x, g, np.full(6, 1e-6))
    h_inverse, g_inverse = np.linalg.inv(big_h), np.linalg.inv(big_g)
    k = h_inverse @ (x.T * (g * (1 - g)) @ z) @ g_inverse
    leverage = g * (1 - g) * np.einsum("ij,jk,ik->i", z, g_inverse, z)
    pulls = x @ h_inverse * (g - sigmoid(x @ theta))[:, None]
    pulls += z @ k.T * np.nan_to_num((y - g) / (1 - leverage))[:, None]
    sums = pd.DataFrame(pulls).groupby(pairs.prompt_id).sum().to_numpy()
    covariance = sums.T @ sums + k[:, :6] * d[:6] @ k[:, :6].T

    found = utilities(anchored(columns, controls=["length"], length_shape="linear"))
    for m in range(1, 5):
        contrast = np.eye(6)[m] - np.eye(6)[0]
        expected = contrast @ theta, np.sqrt(contrast @ covariance @ contrast)
        assert found[f"m{m}"] == pytest.approx(expected, abs=1e-3)


def test_a_worse_model_that_the_judges_love_is_not_passed():
    columns = labelled(0, 600)[0]
    judged = anchored(only(columns, columns["judge"] != "human"), gold=None)
    assert eh.gate(judged, "m1").decision == "pass"
    result = anchored(columns)
    assert eh.gate(result, "m1").decision != "pass"
    (row,) = (row for row in result.summary.anchoring.models if row.model == "m1")
    assert row.judges.low > 0.5 > row.anchored.estimate
    assert row.label_worth > 1
    assert all(title in str(result) for title in ("Judges alone", "People alone", "Anchored"))


def test_neither_the_order_of_rows_nor_of_sides_matters():
    columns = labelled(1, 100, prompts=30)[0]
    is_label = columns["judge"] == "human"
    turned = columns | {"outcome": np.where(is_label, 1 - columns["outcome"], columns["outcome"])}
    for stem in ("model", "length"):
        for own, other in ("ab", "ba"):
            turned[f"{stem}_{own}"] = np.where(
                is_label, columns[f"{stem}_{other}"], columns[f"{stem}_{own}"]
            )
    expected = utilities(anchored(columns, controls=["length"]))
    found = utilities(anchored(only(turned, slice(None, None, -1)), controls=["length"]))
    for model in expected:
        assert found[model] == pytest.approx(expected[model], abs=1e-8)


def test_labels_count_where_no_judge_voted():
    columns = labelled(2, 300)[0]
    result = anchored(only(columns, (columns["judge"] == "human") | (columns["prompt_id"] < 100)))
    beyond = (columns["judge"] == "human") & (columns["prompt_id"] >= 100)
    anchoring = result.summary.anchoring
    assert (anchoring.labels, anchoring.pairs) == (300, 1000 + beyond.sum())


def test_too_few_labels_never_pass():
    result = anchored(labelled(0, 30)[0], baseline="m4")
    assert "FEW_LABELS" in [warning.code for warning in result.warnings]
    decision = eh.gate(result, "m0", at_least=0.05)
    assert (decision.decision, "FEW_LABELS" in decision.reason) == ("inconclusive", True)
    assert eh.gate(result, "m0", at_least=0.05, allow=["FEW_LABELS"]).decision == "pass"


def test_a_model_with_no_label_is_named_and_never_passes():
    columns = labelled(0, 400)[0]
    result = anchored(
        only(columns, (columns["judge"] != "human") | (columns["model_a"] != "m0")), baseline="m4"
    )
    assert [list(w.models) for w in result.warnings if w.code == "FEW_LABELS"] == [["m0"]]
    assert eh.gate(result, "m0", at_least=0.05).decision == "inconclusive"


def test_an_inconclusive_gate_says_how_many_labels_would_help():
    decision = eh.gate(anchored(labelled(0, 100, prompts=1000)[0], baseline="m2"), "m0")
    assert decision.decision == "inconclusive"
    assert f"{decision.labels_needed:,} more label" in decision.reason
    more = labelled(0, 100 + 2 * decision.labels_needed, prompts=1000)[0]
    assert eh.gate(anchored(more, baseline="m2"), "m0").decision == "pass"


def test_an_anytime_gate_counts_labelled_prompts():
    columns = labelled(0, 2000)[0]
    result = anchored(only(columns, (columns["judge"] != "human") | (columns["prompt_id"] < 8)))
    decision = eh.gate(result, "m1", anytime=True)
    assert decision.decision == "inconclusive"
    assert "labelled prompts to decide, and has 8" in decision.reason


def test_each_category_is_anchored_by_its_own_labels():
    columns = labelled(0, 600)[0]
    is_even = columns["prompt_id"] % 2 == 0
    result = anchored(columns | {"category": np.where(is_even, "even", "odd")}, by_category=True)
    (board,) = (each for each in result.summary.categories if each.category == "even")
    expected = utilities(anchored(only(columns, is_even)))
    for model, figures in utilities(board).items():
        assert figures == pytest.approx(expected[model], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"controls": ["position"]}, "position"),
        ({"controls": ["family"], "families": {"*": "all"}}, "family"),
        ({"per_judge": True, "controls": ["length"]}, "per_judge"),
        ({"prompt_effects": True}, "prompt_effects"),
        ({"bootstrap": 50}, "bootstrap"),
        ({"gold": "humane"}, "human"),
    ],
)
def test_what_the_method_does_not_cover_is_refused_by_name(options, named):
    with pytest.raises(eh.InputError, match=named):
        anchored(labelled(0, 20, prompts=10)[0], **options)


@pytest.mark.parametrize("options", [{"rule": "learned"}, {"gold": "human"}])
def test_learned_and_gold_go_together(options):
    with pytest.raises(eh.InputError, match="go together"):
        eh.run_local(eh.Arbitrate(eh.Comparisons(**labelled(0, 20, prompts=10)[0]), **options))


def test_a_judge_that_is_always_wrong_is_believed_in_reverse():
    columns = labelled(0, 200)[0]
    columns["outcome"] = np.where(
        columns["judge"] == "j0", 1 - columns["outcome"], columns["outcome"]
    )
    result = eh.run_local(eh.Arbitrate(eh.Comparisons(**columns), rule="learned", gold="human"))
    assert [np.sign(row.weight) for row in result.summary.learned.judges] == [-1, 1, 1]


def test_the_audits_intervals_match_a_bootstrap_over_prompts():
    columns = labelled(0, 800)[0]
    judge = eh.run_local(eh.Audit(eh.Comparisons(**columns), gold="human")).judges[0]
    keys = ["prompt_id", "model_a", "model_b"]
    pairs = pd.DataFrame(columns).pivot(index=keys, columns="judge", values="outcome").dropna()
    sums = (pairs[judge.judge] == pairs.human).groupby("prompt_id").agg(["sum", "size"]).to_numpy()
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))].sum(1)
    interval = judge.gold_accuracy_interval
    assert (interval.low, interval.high) == pytest.approx(
        np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975]), abs=0.005
    )
    assert judge.gold_kappa_interval.low < judge.gold_kappa < judge.gold_kappa_interval.high


def test_weights_that_differ_are_refused():
    columns = labelled(0, 60, prompts=10)[0]
    with pytest.raises(eh.InputError, match="does not take weights"):
        anchored(columns | {"weight": 1 + columns["prompt_id"]})


def test_labels_of_other_pairs_teach_a_panel_nothing():
    columns = labelled(0, 60, prompts=10)[0]
    columns["prompt_id"] += 100 * (columns["judge"] == "human")
    with pytest.raises(eh.InputError, match="nothing to learn"):
        eh.run_local(eh.Arbitrate(eh.Comparisons(**columns), rule="learned", gold="human"))


@pytest.mark.parametrize(("label", "anytime"), [(0, True), (np.nan, True), (np.nan, False)])
def test_a_category_whose_few_labels_are_all_losses_or_abstentions_stops_a_pass(label, anytime):
    prompt = np.r_[np.arange(1000), np.arange(281), np.arange(900, 919)]
    columns = {
        "model_a": ["new"] * 1300,
        "model_b": ["old"] * 1300,
        "outcome": np.r_[prompt[:1281] % 4 > 0, np.full(19, label)],
        "prompt_id": prompt,
        "judge": ["j"] * 1000 + ["human"] * 300,
        "category": np.where(prompt < 900, "chat", "safety"),
    }
    result = anchored(columns, baseline="old", order_unknown=True)
    assert eh.gate(result, "new", anytime=anytime, by_category=False).decision == "pass"
    assert eh.gate(result, "new", anytime=anytime).decision == "inconclusive"
