"""Votes that hold the evidence against a candidate in a place that a plain fit overlooks."""

import numpy as np
import pandas as pd
import pytest

import evenhand as eh


def duel(rate, prompts=400, a="new", b="old", first=0, seed=0, **columns):
    won = np.random.default_rng(seed).permutation(prompts) < rate * prompts
    votes = {"model_a": a, "model_b": b, "outcome": won * 1.0, "order_known": False}
    return pd.DataFrame(votes | {"prompt_id": first + np.arange(prompts)} | columns)


def gate(votes, candidate="new", baseline="old", allow=(), **options):
    votes = eh.read(pd.concat(votes, ignore_index=True)) if isinstance(votes, list) else votes
    result = eh.run_local(eh.Fit(votes, baseline=baseline, **options))
    decision = eh.gate(result, candidate, allow=list(allow))
    return decision.decision, list(decision.blocked_by)


def arbitrated(frame):
    return eh.run_local(eh.Arbitrate(eh.read(frame))).comparisons


@pytest.mark.parametrize(
    ("candidate", "judge", "baseline", "is_kin"),
    [
        ("gpt-4o-mini", "openai/o3", "old", True),
        ("Meta-Llama-3-8B", "llama3.1:70b", "gpt-4", True),
        ("ours-v2", "ours-v2", "old", True),
        ("gpt-4o-mini", "gpt-4o", "gpt-3.5", False),
        ("gpt-j", "gpt-4o", "old", False),
        ("ollama/ours", "llama3", "old", False),
        ("new", "claude-3", "claude-2", False),
        ("1", "1", "0", False),
    ],
)
def test_a_lone_judge_whose_name_shows_the_candidates_family_cannot_pass_it(
    candidate, judge, baseline, is_kin
):
    votes = [duel(0.62, a=candidate, b=baseline, judge=judge)]
    expected = ("inconclusive", ["CONTROL_DROPPED"]) if is_kin else ("pass", [])
    assert gate(votes, candidate, baseline) == expected


def test_given_families_overrule_names_only_where_they_cover_both():
    votes = [duel(0.62, a="gpt-ours", judge="gpt-4o")]
    assert gate(votes, "gpt-ours", families={"gpt-4o": "x", "gpt-ours": "y"}) == ("pass", [])
    assert gate(votes, "gpt-ours", families={"gpt-4o": "x"})[1] == ["CONTROL_DROPPED"]


@pytest.mark.parametrize(("rate", "blocked_by"), [(0.45, ["ONE_JUDGE"]), (0.62, [])])
def test_two_judges_of_the_candidates_family_do_not_vouch_for_each_other(rate, blocked_by):
    rates = {"gpt-4o": 0.7, "o3": 0.7, "claude-3": rate}
    votes = [duel(own, a="gpt-5", judge=judge) for judge, own in rates.items()]
    assert gate(votes, "gpt-5")[1] == blocked_by


@pytest.mark.parametrize(("baseline_too", "blocked_by"), [(False, ["UNBALANCED"]), (True, [])])
def test_both_bad_verdicts_do_not_lift_a_candidate_over_the_baseline(baseline_too, blocked_by):
    def against_a_third(model, rate, draws_them):
        votes = duel(rate, 1500, a=model, b="third")
        is_bad = (votes.outcome == 0) & (votes.prompt_id % 2 == 0) & draws_them
        return votes.assign(both_bad=is_bad, outcome=votes.outcome.mask(is_bad, 0.5))

    own_rate = 0.62 if baseline_too else 0.45
    votes = [against_a_third("new", own_rate, True), against_a_third("old", 0.5, baseline_too)]
    assert gate(votes)[1] == blocked_by


def test_verdicts_keep_the_weight_of_heavy_losses():
    votes = duel(0.6, judge="j")
    assert gate(arbitrated(votes.assign(weight=3 - 2 * votes.outcome)))[0] == "fail"


@pytest.mark.parametrize("candidate", ["a-new", "z-new"])
def test_verdicts_keep_an_order_that_was_never_swapped(candidate, client):
    votes = duel(0.62, a=candidate, order_known=True, length_a=np.arange(400) % 7, length_b=3)
    votes = pd.concat([duel(1, 1, "old", candidate, 400, length_a=1, length_b=2), votes])
    merged = client.run(eh.Arbitrate(eh.read(votes))).comparisons
    assert gate(merged, candidate) == gate([votes], candidate)
    assert "ONE_SIDED_ORDER" in gate(merged, candidate)[1]
    before, after = (eh.run_local(eh.Fit(each)) for each in (eh.read(votes), merged))
    assert after.length_coefficient == pytest.approx(before.length_coefficient)


def test_verdicts_keep_the_scores_that_show_rare_disasters():
    own = np.where(np.arange(300) % 10 == 0, 1, 7.2)
    rows = [
        pd.DataFrame({"prompt_id": range(300), "model": model, "score": score})
        for model, score in (("new", own), ("old", 7))
    ]
    assert gate(arbitrated(pd.concat(rows))) == ("inconclusive", ["MEAN_SCORE"])
