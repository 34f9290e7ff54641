"""The choice of a candidate from many is allowed for in the cross-checks too."""

import pytest

import evenhand as eh

PROMPTS = 200


def fit(tmp_path, fair_wins):
    """One judge loves every checkpoint. The other gives each this many wins over the baseline."""
    lines = ["prompt_id,model_a,model_b,judge,outcome"]
    for n, fair in enumerate(fair_wins):
        for prompt in range(PROMPTS):
            for judge, won in (("fair", prompt < fair), ("fan", prompt % 10 > 0)):
                lines.append(f"{prompt},c{n},base,{judge},{won:d}")
                lines.append(f"{prompt},base,c{n},{judge},{not won:d}")
    (path := tmp_path / "votes.csv").write_text("\n".join(lines))
    return eh.run_local(eh.Fit(eh.read(path), baseline="base"))


@pytest.fixture(scope="module")
def lucky(tmp_path_factory):
    # 58% of 200 is 2.3 standard errors over a half, which the best of 20 often is.
    return fit(tmp_path_factory.mktemp("lucky"), [116] + [100] * 19)


@pytest.mark.parametrize(("candidate", "best"), [("c0", False), ("c*", True)])
def test_the_luckiest_of_many_does_not_get_past_a_cross_check(lucky, candidate, best):
    decision = eh.gate(lucky, candidate, best=best)
    assert (decision.decision, list(decision.blocked_by)) == ("inconclusive", ["BEST_OF_MANY"])
    assert "'fan'" in decision.reason
    # With `best` that waiver is refused, so it must not be offered.
    assert ("--allow BEST_OF_MANY" in decision.reason) is not best


def test_the_cross_check_that_blocks_is_shown_as_it_was_decided_on(lucky):
    decision = eh.gate(lucky, "c0")
    (blocking,) = [check for check in decision.checks if not check.holds]
    assert (blocking.subject, blocking.code) == ("fan", "BEST_OF_MANY")
    assert blocking.vs_baseline.low < 0.5 < blocking.vs_baseline.estimate
    assert decision.prompts_needed > 0
    assert all(check.holds for check in eh.gate(lucky, "c0", allow=["BEST_OF_MANY"]).checks)


@pytest.mark.parametrize("code", ["BEST_OF_MANY", "ONE_JUDGE"])
def test_waiving_the_choice_or_the_cross_check_passes_it_and_is_recorded(lucky, code):
    decision = eh.gate(lucky, "c0", allow=[code])
    assert decision.passed
    assert [waiver.code for waiver in decision.waivers] == [code]


@pytest.mark.parametrize("fair_wins", [[116], [130] + [100] * 19], ids=["alone", "far ahead"])
def test_a_lead_that_choice_cannot_explain_passes(tmp_path, fair_wins):
    assert eh.gate(fit(tmp_path, fair_wins), "c0").passed
