"""Each model's rate of both-bad verdicts."""

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

import evenhand as eh
from evenhand.v1.results_pb2 import FitSummary
from tests.support.command import command
from tests.support.crowds import BOTH_BAD, both_bad_coverage

ROWS = np.arange(120)


def votes(bad=24, a="a", b="b", recorded=True, **more):
    """The first `bad` of 120 votes are both-bad."""
    outcome = np.where(bad > ROWS, 0.5, ROWS % 2)
    more["both_bad"] = bad > ROWS if recorded else None
    return eh.Comparisons([a] * 120, [b] * 120, outcome, **more)


def fit(*sets, **options):
    return eh.run_local(eh.Fit(eh.Comparisons.concat(sets), **options))


def rate(result, model="a"):
    found = result.standing(model).both_bad_rate
    return found.estimate, found.low, found.high


def exact(count, total):
    return pytest.approx((count / total, *proportion_confint(count, total, method="beta")))


@pytest.mark.parametrize("bad", [0, 1, 24, 120])
def test_independent_votes_get_the_exact_binomial_interval(bad):
    assert rate(fit(votes(bad))) == exact(bad, 120)


def test_a_weight_is_so_many_votes_and_an_abstention_is_none():
    outcome, bad = [0.5, 1, 0, None], [True, False, False, False]
    weighted = eh.Comparisons(["a"] * 4, ["b"] * 4, outcome, both_bad=bad, weight=[3, 10, 7, 9])
    assert rate(fit(weighted)) == exact(3, 20)


@pytest.mark.parametrize("column", ["prompt_id", "voter"])
@pytest.mark.parametrize("bad", [0, 24])
def test_clusters_that_may_be_all_alike_count_once(column, bad):
    clustered = votes(bad, **{column: (ROWS // 12).astype(str)})
    assert rate(fit(clustered)) == exact(bad // 12, 10)


@pytest.mark.parametrize("case", BOTH_BAD)
def test_the_interval_holds_the_true_rate(case):
    assert both_bad_coverage(400, **BOTH_BAD[case]) >= 0.93


def test_both_bad_is_a_tie_and_is_shown_only_if_recorded():
    marked, plain = fit(votes()), fit(votes(recorded=False))
    assert marked.standing("a").utility == plain.standing("a").utility
    assert "20.0% (13.3% to 28.3%)" in repr(marked)
    assert marked.to_pandas().columns[-4] == "both_bad_rate"
    assert rate(eh.FitResult.from_json(marked.to_json())) == exact(24, 120)
    shown = repr(plain) + plain.to_json() + plain.to_pandas().to_csv()
    assert "both" not in shown.lower()


def test_sets_that_do_not_record_it_do_not_dilute_it():
    older = eh.Comparisons.concat([votes(recorded=False), votes(b="c", recorded=False)])
    result = fit(eh.Comparisons.concat([older, votes()]), older, votes(), baseline="a")
    assert rate(result) == exact(48, 240)
    assert rate(result, "c") == (None, None, None)


def test_small_batches_that_happen_to_have_none_still_count():
    bad = eh.Comparisons(["a"], ["b"], [0.5], both_bad=[True])
    others = eh.Comparisons(["a"] * 4, ["b"] * 4, [0, 1, 0.5, 1])
    assert rate(fit(*[bad, others] * 10)) == exact(10, 50)


def test_files_and_batches_without_it_are_left_out_even_after_an_export(tmp_path):
    old, new, exported = (tmp_path / f"{name}.csv" for name in ("old", "new", "exported"))
    votes(30, recorded=False).write(old)
    votes().write(new)
    assert rate(fit(eh.read([old, new]))) == exact(24, 120)
    for words in (["add", old], ["add", new], ["export", "--output", exported]):
        ran = command("board", words[0], "b", *words[1:])
        assert ran.returncode == 0, ran.stderr
    assert "20.0% (13.3% to 28.3%)" in command("board", "show", "b").stdout
    assert rate(fit(eh.read(exported))) == exact(24, 120)


def test_each_category_and_criterion_has_its_own():
    halves = np.where(ROWS < 60, "x", "y")
    categories = fit(votes(category=halves), by_category=True).categories
    for parts in (categories, fit(votes(criterion=halves)).criteria):
        assert (rate(parts["x"]), rate(parts["y"])) == (exact(24, 60), exact(0, 60))


def test_a_pinned_model_keeps_its_rate():
    result = fit(votes(60, b="new"), pin=fit(votes()))
    assert (rate(result), rate(result, "new")) == (exact(24, 120), exact(60, 120))


def test_an_unknown_rate_is_never_zero_and_its_row_is_still_a_message():
    plain = fit(votes(recorded=False), baseline="a")
    assert np.isnan(rate(plain, "b")).all()
    assert FitSummary(leaderboard=plain.leaderboard).leaderboard == plain.summary.leaderboard
    assert rate(fit(votes(recorded=False))) == (None, None, None)
    assert "judged_votes" not in plain.to_pandas()
    assert rate(eh.FitResult.from_json(fit(votes(0)).to_json())) == exact(0, 120)
