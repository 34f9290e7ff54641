"""`losses`, from Python and as a command."""

import csv
import json

import pytest
from typer.testing import CliRunner

import evenhand as eh
from evenhand._cli import app

VOTES = """prompt_id,category,model_a,model_b,judge,outcome,answer_a,answer_b,explanation
p1,code,new,old,j,0,ours 1,theirs 1,B runs
p2,code,new,old,j,0,ours 2,theirs 2,B is right
p2,code,old,new,j,1,theirs 2,ours 2,=A is right\x1b[2J
p3,code,new,old,j,1,ours 3,theirs 3,A is short
p4,chat,old,new,j,0.75,theirs 4,ours 4,
p5,chat,new,old,j,0.5,ours 5,theirs 5,
p6,chat,new,old,j,,ours 6,theirs 6,
p7,chat,new,other,j,0,ours 7,others 7,
"""
MODELS = {"candidate": "new", "baseline": "old"}


@pytest.fixture
def votes(tmp_path):
    (tmp_path / "votes.csv").write_text(VOTES)
    return tmp_path / "votes.csv"


def test_the_clearest_come_first_with_each_sides_own_answer(votes):
    found = eh.losses(votes, **MODELS)
    assert [(loss.prompt_id, loss.rate) for loss in found] == [("p2", 0), ("p1", 0), ("p4", 0.25)]
    for loss in found:
        number = loss.prompt_id[1]
        assert (loss.candidate_answer, loss.baseline_answer) == (
            f"ours {number}",
            f"theirs {number}",
        )
    assert [(each.model_a, each.outcome) for each in found[0].reasons] == [("new", 0), ("old", 0)]
    tallies = [(each.category, each.won, each.tied, each.lost) for each in found.tallies]
    assert tallies == [("code", 1, 0, 2), ("chat", 0, 1, 1)]
    assert [loss.prompt_id for loss in eh.losses(eh.read(votes), limit=1, **MODELS)] == ["p2", "p4"]


def test_answers_come_from_files_of_their_own(tmp_path):
    (tmp_path / "votes.csv").write_text("prompt_id,model_a,model_b,outcome\n1,old,new,1\n")
    rows = [{"prompt_id": 1, "model": m, "prompt": "Why?", "answer": m * 2} for m in ("old", "new")]
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (loss,) = eh.losses(tmp_path / "votes.csv", tmp_path / "answers.jsonl", **MODELS)
    assert (loss.prompt, loss.candidate_answer, loss.baseline_answer) == (
        "Why?",
        "newnew",
        "oldold",
    )


def test_alpacaevals_losses_are_its_own_records(data):
    path = data / "native" / "alpacaeval2_annotations.json"
    records = {record["instruction"]: record for record in json.loads(path.read_text())}
    found = eh.losses(path, candidate="claude-2.1", baseline="gpt4_1106_preview")
    assert len(found)
    for loss in found:
        record = records[loss.prompt]
        assert loss.candidate_answer == record["output_2"]
        assert loss.rate == pytest.approx(record["preference"] - 1)


def test_each_of_mt_benchs_games_keeps_its_reason(data):
    path = data / "native" / "mtbench_gpt-4_pair.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()]
    first = {r[f"g{n}_judgment"]: r[f"model_{n}"] for r in records for n in (1, 2)}
    found = eh.losses(path, candidate=records[0]["model_1"], baseline=records[0]["model_2"])
    reasons = [reason for loss in found for reason in loss.reasons]
    assert reasons
    assert [reason.model_a for reason in reasons] == [first[reason.text] for reason in reasons]


def test_the_command_in_each_format(votes):
    def run(*flags):
        words = ["losses", str(votes), "--candidate", "new", "--baseline", "old", *flags]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    assert "loses 3 of 5 prompts" in run()
    assert "B is right" in run()
    assert "\x1b[2J" not in run()
    assert json.loads(run("--format", "json"))["losses"][0]["votes"] == 2
    rows = csv.DictReader(run("--format", "csv").splitlines())
    assert [row["prompt_id"] for row in rows] == ["p2", "p1", "p4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidate": "absent"}, "candidate 'absent' is not in the votes"),
        ({"candidate": "old"}, "both candidate and baseline"),
        ({"candidate": "other"}, "no vote with an outcome"),
        ({"limit": 0}, "limit"),
        ({"columns": {"reason": "why"}}, "no column 'why'"),
    ],
)
def test_refusals(votes, options, message):
    with pytest.raises(eh.InputError, match=message):
        eh.losses(votes, **MODELS | options)
