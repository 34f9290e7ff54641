"""`losses`, from Python and as a command."""

import csv
import json
from itertools import permutations
from pathlib import Path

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
    assert any(loss.prompt for loss in found)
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


def test_scores_show_the_losing_sample_of_the_right_category_with_every_judges_reason():
    rows = [
        {"prompt": "Why?", "category": category, "model": model, "answer": answer, "score": score}
        | {"sample": answer, "judge": judge, "reason": f"{judge} on {answer}", "judgment": "B"}
        for judge in ("j1", "j2")
        for category, model, answer, score in (
            *(("maths", "new", "sum", 9), ("maths", "old", "slip", 1)),
            *(("code", "new", "good", 9), ("code", "new", "bad", 1), ("code", "new", "ugly", 1)),
            ("code", "old", "fine", 5),
        )
    ]
    (loss,) = eh.losses(rows, **MODELS)
    assert (loss.prompt, loss.baseline_answer) == ("Why?", "fine")
    assert loss.candidate_answer in ("bad", "ugly")
    assert {(each.judge, each.text) for each in loss.reasons} == {
        (f"{judge}, on {model}", f"{judge} on {answer}")
        for judge in ("j1", "j2")
        for model, answer in (("new", loss.candidate_answer), ("old", "fine"))
    }


def test_a_vote_on_samples_finds_its_own_among_the_answers():
    pair = {"prompt_id": 1, "model_a": "new", "model_b": "old", "length_a": 1, "length_b": 1}
    votes = [pair | {"sample_a": n, "sample_b": 0, "outcome": y} for n, y in enumerate((0.6, 0))]
    answers = [
        {"prompt_id": 1, "model": model, "sample": n, "answer": f"{model} {n}", "reasoning": "Hm"}
        for model, n in (("new", 0), ("new", 1), ("old", 0))
    ]
    (loss,) = eh.losses(votes, answers, **MODELS)
    assert (loss.candidate_answer, loss.baseline_answer, loss.reasons) == ("new 1", "old 0", ())


def test_an_order_that_is_unknown_is_not_claimed():
    vote = {"prompt_id": 1, "winner": "old", "loser": "new", "reason": "B is better"}
    assert eh.losses([vote], **MODELS)[0].reasons[0].model_a is None


def test_a_log_with_an_errored_result_has_its_losses():
    log, score = (
        Path(__file__).parents[1] / "files/tool_logs/promptfoo/providers.json",
        {"score": "score"},
    )
    found = [
        loss
        for one, other in permutations(eh.read(log, columns=score).models, 2)
        for loss in eh.losses(log, candidate=one, baseline=other, columns=score)
    ]
    assert found
    assert all(loss.baseline_answer for loss in found)
