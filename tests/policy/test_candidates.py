"""Several candidates in one gate, and how small a lead a run of the judges could show."""

import re

import pytest
from scipy import special, stats

import evenhand as eh
from tests.support import gate_cases as cases
from tests.support.endpoint import graded

RATES = {"ckpt-1": 0.7, "ckpt-2": 0.8, "ckpt-3": 0.3, "ckpt-[1]": 0.5}


@pytest.fixture(scope="module")
def votes():
    parts = enumerate(RATES.items())
    return eh.read(cases.joined(*(cases.pairs(n, 300, p, names=(c, "old")) for n, (c, p) in parts)))


@pytest.fixture(scope="module")
def result(votes):
    return eh.run_local(eh.Fit(votes, baseline="old"))


def test_all_candidates_must_pass(result):
    decision = eh.gate(result, "ckpt-?")
    assert (decision.decision, decision.candidate) == ("fail", "ckpt-3")
    assert [each.decision for each in decision.candidates] == ["pass", "pass", "fail"]
    assert eh.gate(result, ["ckpt-1", "ckpt-2", "ckpt-1"])
    assert eh.gate(result, "ckpt-[1]").decision == "inconclusive", "a name is not a pattern"


def test_the_best_is_named_and_corrected_for_all_that_were_named(result):
    decision = eh.gate(result, "*", best=True)
    assert (decision.passed, decision.candidate, decision.best_of) == (True, "ckpt-2", 4)
    error = result.standing("ckpt-2").vs_baseline.standard_error
    rate = decision.vs_baseline
    reach = (special.logit(rate.estimate) - special.logit(rate.low)) * rate.estimate
    assert reach * (1 - rate.estimate) / error == pytest.approx(stats.t.isf(0.025 / 4, 299), 0.01)


def test_a_board_gates_candidates_as_a_file_does(votes, result, client, tmp_path):
    board = client.board(tmp_path.name)
    board.add(votes)
    decision = board.gate(["ckpt-?"], best=True, baseline="old", anytime=False)
    assert decision.reason == eh.gate(result, "ckpt-?", best=True).reason


@pytest.mark.parametrize(
    ("candidate", "options", "message"),
    [
        ("chkpt-*", {}, "not in the votes"),
        ("ol*", {}, "not in the votes"),
        ([], {}, "needs a candidate"),
        (["ckpt-1", "old"], {}, "both candidate and baseline"),
        ("*", {"best": True, "allow": ["BEST_OF_MANY"]}, "cannot be waived"),
    ],
)
def test_candidates_that_make_no_sense_are_refused(result, candidate, options, message):
    with pytest.raises(eh.InputError, match=message):
        eh.gate(result, candidate, **options)


def test_a_dry_run_needs_a_larger_lead_with_fewer_prompts_or_more_criteria(caplog):
    def rate(rubric=None, **options):
        panel = eh.Panel([eh.Judge("j", function=print)], rubric=rubric)
        with caplog.at_level("INFO", "evenhand"):
            panel.plan(graded({"all": 0.5}, 400), baseline="old", **options)
        return int(re.findall(r"truly wins about (\d+)%", caplog.text)[-1])

    assert 55 < rate() < rate({"a": "One.", "b": "Two."}) < rate(max_calls=200) < 66
