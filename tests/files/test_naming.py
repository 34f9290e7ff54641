"""NAME=FILE, and the advice of errors about whose scores a file holds."""

import json
import re

import pandas as pd
import pytest
import xlsxwriter

import evenhand as eh
from tests.support.command import command

QUESTIONS = range(6)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def scores(bonus, **more):
    return [{"prompt": f"Question {n}?", "score": n + bonus, **more} for n in QUESTIONS]


def wins(votes, model="new"):
    rows = votes.to_pandas()
    return rows.outcome.where(rows.model_a == model, 1 - rows.outcome).mean()


def advised(*arguments):
    """The --column that the refusal of this command suggests."""
    done = command(*arguments)
    assert done.returncode == 2
    return dict([re.search(r"--column (\w+)=(\w+)", done.stderr).groups()])


FORMS = {
    "scores": lambda good: scores(good),
    "scores of one model": lambda good: scores(good, model="same"),
    "AlpacaEval": lambda good: [
        {
            "instruction": f"Q{n}",
            "generator_1": "ref",
            "generator_2": "same",
            "preference": 1 + good,
        }
        for n in QUESTIONS
    ],
    "Arena-Hard": lambda good: [
        {"uid": n, "model": "same", "baseline": "ref", "games": [{"score": ["A>B", "B>A"][good]}]}
        for n in QUESTIONS
    ],
    "MT-Bench": lambda good: [
        {"question_id": n, "model_1": "same", "model_2": "ref"}
        | dict.fromkeys(["g1_winner", "g2_winner"], f"model_{2 - good}")
        for n in QUESTIONS
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_name_is_given_to_the_model_that_a_file_is_about(tmp_path, form):
    old, new = (write(tmp_path / f"{good}.jsonl", FORMS[form](good)) for good in (0, 1))
    votes = eh.read({"old": old, "new": new})
    assert {*votes.models} - {"ref"} == {"old", "new"}
    assert eh.run_local(eh.Fit(votes)).leaderboard[0].model == "new"
    assert eh.read(f"old={old}", f"new={new}") == votes


def test_tables_and_records_take_names_too():
    assert wins(eh.read({"old": pd.DataFrame(scores(0)), "new": scores(1)})) == 1


def test_every_command_takes_names(tmp_path):
    files = [
        f"{name}={write(tmp_path / f'{good}.jsonl', rows)}"
        for good, name in enumerate(["old", "new"])
        if (rows := [r | {"prompt_id": r["prompt"]} for r in scores(good, answer=name, judge="j")])
    ]
    (panel := tmp_path / "panel.toml").write_text(
        '[[judges]]\nmodel="j"\nbase_url="http://127.0.0.1:1"'
    )
    for before, after, shown in (
        (["fit"], [], "new"),
        (["audit"], ["--format", "json"], '"new"'),
        (["arbitrate"], [], "new"),
        (["losses"], ["--candidate", "old", "--baseline", "new"], "Question"),
        (["board", "add", "chat"], [], "has 6 votes"),
        (["judge"], ["--panel", panel, "--baseline", "old", "--dry-run"], "12"),
        (["sample"], ["--pairs", 2, "--output", tmp_path / "sheet.csv"], ""),
    ):
        done = command(*before, *files, *after)
        assert (done.returncode, shown in done.stdout) == (0, True), done
    done = command("arbitrate", *files, "--output", tmp_path / "0.jsonl")
    assert "is also an input" in done.stderr


def test_an_equals_sign_may_be_part_of_a_path_or_of_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "lr=1.jsonl", scores(0))
    write(tmp_path / "run.jsonl", scores(1))
    assert eh.read("lr=1.jsonl", "lr=2=run.jsonl").models == ["lr=1", "lr=2"]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        (scores(0, model="a") + scores(1, model="b"), "has the models 'a', 'b'"),
        ([{"model_a": "a", "model_b": "b", "outcome": 1}], "no model to call 'new'"),
        ([{"winner": "a", "loser": "b"}], "no model to call 'new'"),
    ],
)
def test_a_name_for_a_file_of_several_models_is_refused(rows, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        eh.read({"new": rows})


def test_a_file_for_each_model_is_named_after_it_and_its_answers_give_lengths(tmp_path):
    old = write(tmp_path / "old.jsonl", scores(0, model_answer="No.", judge_model="j"))
    new = write(tmp_path / "new.jsonl", scores(1, model_answer="Yes!!", judge_model="j"))
    rows = eh.read(old, new).to_pandas()
    assert set(zip(rows.model_a, rows.length_a, rows.length_b, strict=True)) == {("new", 5, 3)}


def test_the_advice_for_a_column_of_models_names_that_column(tmp_path):
    rows = scores(0, model_name="old", model_answer="a") + scores(
        1, model_name="new", model_answer="b"
    )
    path = write(tmp_path / "all.jsonl", rows)
    assert wins(eh.read(path, columns=advised("fit", path))) == 1


def test_ids_that_only_number_shuffled_rows_are_refused_with_advice_that_mends_them(tmp_path):
    old, new = (
        write(tmp_path / f"{name}.jsonl", [row | {"prompt_id": n} for n, row in enumerate(rows)])
        for name, rows in (("old", scores(0)), ("new", scores(1)[::-1]))
    )
    assert wins(eh.read(old, new, columns=advised("fit", old, new))) == 1


def test_the_advice_for_several_data_sets_keeps_them_apart_and_metrics_are_not_pooled(tmp_path):
    def long_table(column):
        rows = [
            row
            for value, offset in (("one", 0), ("two", 10))
            for bonus, model in enumerate(["old", "new"])
            for row in scores(bonus + offset, model=model, **{column: value})
        ]
        return write(tmp_path / f"{column}.jsonl", rows)

    path = long_table("dataset")
    assert wins(eh.read(path, columns=advised("fit", path))) == 1
    assert "category" not in command("fit", long_table("metric")).stderr


def test_a_workbooks_scores_keep_every_digit_and_its_names_stay_text(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "scores.xlsx") as book:
        sheet = book.add_worksheet()
        rows = [("007", 3e-11), ("old", 1e-12), ("007", 0.12345678912), ("old", 0.12345678911)]
        sheet.write_row(0, 0, ["prompt_id", "model", "score"])
        for number, row in enumerate(rows):
            sheet.write_row(number + 1, 0, [number // 2, *row])
    votes = eh.read(tmp_path / "scores.xlsx")
    assert list(votes.to_pandas().compared_score_a) == [3e-11, 0.12345678912]
    assert wins(votes, "007") == 1


@pytest.mark.parametrize("score", ["inf", "-Infinity", "1e999"])
@pytest.mark.parametrize(
    "text",
    ["prompt_id,model,score\n1,a,1\n1,b,{}", "model_a,model_b,score_a,score_b\na,b,1,2\na,b,{},1"],
)
def test_an_infinite_score_is_refused(tmp_path, text, score):
    (tmp_path / "scores.csv").write_text(text.format(score))
    with pytest.raises(eh.InputError, match=r"scores.csv, row 3: score.* must be a finite number"):
        eh.read(tmp_path / "scores.csv")
