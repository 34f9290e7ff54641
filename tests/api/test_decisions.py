"""What a decision is, what its sentence says, and what the counts and raw rates beside it mean."""

import copy
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from evenhand.v1.results_pb2 import GateDecision
from tests.support import ROOT
from tests.support.command import command

VOTES = ROOT / "examples/votes.csv"


@pytest.fixture(scope="module")
def result():
    return eh.run_local(eh.Fit(eh.read(VOTES), baseline="steady"))


def judged_and_labelled(person="human", prompts=600, labels=200):
    """The judge gives "new" 70% of its votes, and people give it 40%."""
    luck = np.random.default_rng(0).random(prompts)
    pair = {"model_a": "new", "model_b": "old", "order_known": False}
    judged = pd.DataFrame(
        pair | {"prompt_id": range(prompts), "outcome": luck < 0.7, "judge": "llm"}
    )
    return pd.concat([judged, judged.assign(outcome=luck < 0.4, judge=person)[:labels]])


@pytest.mark.parametrize(
    ("candidate", "word", "code"),
    [("terse", "fail", "GATE_FAILED"), ("wordy", "inconclusive", "GATE_INCONCLUSIVE")],
)
def test_a_decision_that_is_no_pass_is_false_and_cannot_be_required(result, candidate, word, code):
    decision = eh.gate(result, candidate)
    assert (decision.decision, bool(decision), decision.passed) == (word, False, False)
    with pytest.raises(eh.GateError, match=re.escape(decision.reason)) as refusal:
        decision.require()
    assert refusal.value.reason == code


def test_a_pass_is_true_and_keeps_its_messages_fields_and_methods(result, tmp_path):
    decision = eh.gate(result, "sharp")
    assert (bool(decision), decision.passed, decision.require()) == (True, True, None)
    assert (decision.prompts_needed, decision.HasField("prompts_needed")) == (0, False)
    assert decision == GateDecision.FromString(decision.SerializeToString())
    for other in (copy.deepcopy(decision), pickle.loads(pickle.dumps(decision))):
        assert (type(other), other) == (eh.Decision, decision)
    eh.write_report(decision, tmp_path / "gate.html")
    assert "PASS" in (tmp_path / "gate.html").read_text()


def test_a_boards_decision_is_true_only_for_a_pass(tmp_path):
    board = eh.open_board("chat", tmp_path / "boards.sqlite")
    board.add(eh.read(VOTES))
    assert board.gate("sharp", baseline="terse")
    assert not board.gate("terse", baseline="sharp")


@pytest.mark.parametrize(
    ("controls", "phrase"),
    [
        (None, "with length removed"),
        (["length", "position"], "with length and position removed"),
        (["position"], "with position removed but length not removed,"),
        ([], "with length not removed,"),
    ],
)
def test_the_sentence_names_the_controls(controls, phrase):
    result = eh.run_local(eh.Fit(eh.read(VOTES), baseline="steady", controls=controls))
    assert phrase in eh.gate(result, "wordy").reason


@pytest.mark.parametrize("person", ["human", "Humans", "human_majority", "expert_0", "goldLabels"])
def test_peoples_votes_beside_a_judges_allow_no_pass_until_the_user_chooses(person, tmp_path):
    judged_and_labelled(person).to_csv(path := tmp_path / "votes.csv")
    gate = ("gate", path, "--candidate", "new", "--baseline", "old")
    undecided = command(*gate)
    assert (undecided.returncode, "POOLED_LABELS" in undecided.stdout) == (3, True)
    anchor, pool = re.findall(r"(--gold|--allow) (\w+)", undecided.stderr)
    assert command(*gate, *anchor).returncode == 1
    # Pooled, the lead still rests on the one judge that the people contradict.
    pooled = json.loads(command(*gate, *pool, "--format", "json").stdout)
    assert (pooled["decision"], pooled["blocked_by"]) == ("inconclusive", ["ONE_JUDGE"])


def test_people_alone_and_judges_alone_are_not_taken_for_a_mixture():
    for votes in (
        judged_and_labelled("humaneval"),
        judged_and_labelled().replace("llm", "rater 2"),
    ):
        result = eh.run_local(eh.Fit(eh.read(votes), baseline="old"))
        assert eh.gate(result, "new", allow="ONE_JUDGE")


def test_raw_in_an_anchored_fit_is_the_judges_share():
    votes = judged_and_labelled()
    result = eh.run_local(eh.Fit(eh.read(votes), baseline="old", gold="human"))
    row, share = result.standing("new"), pytest.approx(votes.outcome[votes.judge == "llm"].mean())
    assert (row.raw_win_rate, eh.gate(result, "new").raw_rate) == (share, share)
    assert row.win_rate - sum(each.change for each in row.adjustments) == share
    assert "the judges' votes on it" in " ".join(repr(result).split())


def test_counts_go_by_weight(tmp_path):
    rows = pd.read_csv(VOTES)[:200].assign(weight=np.arange(200) % 7)
    rows.loc[::9, "outcome"] = None
    repeated = rows.loc[rows.index.repeat(rows.weight)].drop(columns="weight")

    def counts(frame):
        votes, board = eh.read(frame), eh.open_board(str(len(frame)), tmp_path / "boards.sqlite")
        fit, audit = eh.run_local(eh.Fit(votes)), eh.run_local(eh.Audit(votes))
        return [
            *((each.votes, each.abstentions) for each in (fit, audit, *fit.leaderboard)),
            eh.run_local(eh.Arbitrate(votes)).votes,
            [judge.votes for judge in audit.judges],
            (repr(votes), votes.abstentions, board.add(votes).votes, board.status().votes),
        ]

    assert counts(rows) == counts(repeated)
