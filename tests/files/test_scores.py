"""Scores of single answers, read as comparisons."""

import json
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from tests.support import ROOT
from tests.support.files import outcomes, read, table
from tests.support.simulation import scores


def test_every_two_scores_on_a_prompt_judge_and_category_are_compared():
    random = np.random.default_rng(0)
    keys = [(p, j, c, m) for p in range(3) for j in "xy" for c in "uv" for m in "abcde"]
    frame = pd.DataFrame(keys, columns=["prompt_id", "judge", "category", "model"])
    frame["score"] = random.choice([1, 2, 3, np.nan], len(frame))
    frame = frame.sample(frac=0.8, random_state=0)
    expected = sorted(
        (*key, a.model, b.model, np.nan_to_num((np.sign(a.score - b.score) + 1) / 2, nan=-1))
        for key, rows in frame.sort_values("model").groupby(["prompt_id", "judge", "category"])
        for a, b in combinations(rows.itertuples(), 2)
    )
    votes = eh.read(frame)
    found = votes.to_pandas()[["prompt_id", "judge", "category", "model_a", "model_b", "outcome"]]
    assert sorted(found.fillna(-1).itertuples(index=False, name=None)) == expected
    assert eh.read(frame[::-1]) == votes
    with pytest.raises(eh.InputError, match="position control needs the order"):
        eh.run_local(eh.Fit(votes, controls=["position"]))


@pytest.mark.parametrize(
    ("a", "b", "values", "outcome"),
    [
        ("PASS", "fail", None, 1),
        ("false", "True", None, 0),
        ("80%", '"0,8"', None, 0.5),
        (0.1 + 0.2, 0.3, None, 0.5),
        (-2, -1, None, 0),
        ("n/a", 1, None, None),
        ("good", "so-so", {"Good": 2, "so-so": "1"}, 1),
        (-1, 0, {-1: "abstain"}, None),
    ],
)
def test_scores_as_people_write_them(tmp_path, a, b, values, outcome):
    content = table("Prompt ID,Model,Score", f"1,a,{a}", ",,", f"1,b,{b}")
    assert outcomes(read(tmp_path, content, values=values)) == [outcome]


def test_a_file_a_model_with_answers_numbers_and_samples(tmp_path, caplog):
    for name, rows in {
        "new": [("?", 1, "**long**", 5), ("?", 0, "", 6)],
        "old": [("?", 0, "no", 1), ("!", 1, "", 1)],
    }.items():
        pd.DataFrame(rows, columns=["prompt", "score", "answer", "Latency"]).assign(
            sample=[0, 1]
        ).to_csv(tmp_path / f"{name}.csv", index=False)
    frame = eh.read(*tmp_path.glob("*.csv")).to_pandas().sort_values("outcome")
    columns = ["model_a", "outcome", "length_a", "length_b", "bold_a", "latency_difference"]
    compared = frame.dropna(subset="outcome")[columns]
    assert compared.values.tolist() == [["new", 0.5, 0, 2, 0, 5], ["new", 1, 8, 2, 1, 4]]
    assert frame.outcome.isna().sum() == 1  # It keeps a trace of the row that is absent.
    assert "give no vote on that model: 'new' for 1" in caplog.text


def test_answers_beside_votes_lend_only_their_lengths_unless_asked():
    answers = [{"prompt_id": 1, "model": m, "answer": m * 3, "score": len(m)} for m in ("a", "bb")]
    votes = [{"prompt_id": 1, "model_a": "a", "model_b": "bb", "outcome": 1}]
    assert outcomes(eh.read(votes, answers)) == [1]
    assert outcomes(eh.read(votes, answers, columns={"score": "score"})) == [1, 0]


def test_many_models_on_a_prompt_meet_a_fixed_number_of_others():
    rows, utility = scores(0, prompts=30, models=400)
    votes = eh.read(pd.DataFrame(rows))
    result = eh.run_local(eh.Fit(votes))
    assert (len(votes), {row.votes for row in result.leaderboard}) == (30 * 400 * 12, {30 * 24})
    found = [result.standing(f"m{m}").utility.estimate for m in range(400)]
    assert np.polyfit(utility, found, 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            table("prompt_id,model,score", "1,a,1", "2,b,0"),
            "no two models have a score on the same",
        ),
        (table("prompt_id,model,score", "1,a,1", "1,b,great"), "row 3: score is 'great'.*--values"),
        (table("prompt_id,model,score", "1,a,1", "1,,0"), "row 3: model is empty"),
        (table("prompt_id,model,score", "1,a,1", "1,A,0"), "differs only in letter case"),
        (
            table("prompt_id,model,score,length", "1,a,1,5", "1,b,0,"),
            "row 3: it has no usable length",
        ),
        (table("prompt_id,llm,score", "1,a,1", "1,b,0"), "no model column"),
        (table("model,score", "a,1", "b,0"), "no prompt_id column"),
        (table("prompt_id,model,rating", "1,a,1"), "--column score=NAME"),
    ],
)
def test_scores_that_cannot_be_compared_are_explained(tmp_path, content, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        read(tmp_path, content)


RECIPES = re.findall(
    r"^\| `(\{.*\})` \| `(--.*)` \|$", (ROOT / "docs/reference/files.md").read_text(), re.M
)


@pytest.mark.parametrize(("record", "flags"), RECIPES)
def test_each_recipe_in_the_manual_gives_new_the_win(record, flags):
    rows = [json.loads(record)]
    if "score=" in flags:  # One model's row, so another is needed.
        rows.append(json.loads(record.replace("new", "old").replace("0.9", "0.1")))
    given = {"--column": {}, "--values": {}}
    for flag, entries in zip(flags.split()[::2], flags.split()[1::2], strict=True):
        given[flag] |= dict(entry.split("=") for entry in entries.split(","))
    votes = eh.read(rows, columns=given["--column"], values=given["--values"])
    assert (votes.models, eh.run_local(eh.Fit(votes)).standing("new").raw_win_rate) == (
        ["new", "old"],
        1,
    )


def test_two_files_under_one_models_name_are_not_pooled_in_silence():
    run = [{"prompt_id": 1, "model": model, "score": 1} for model in "ab"]
    with pytest.raises(eh.InputError, match="an earlier file also scores 'a'"):
        eh.read(run, pd.DataFrame(run[:1]))
    assert len(eh.read(run, pd.DataFrame(run[:1]).assign(sample=2))) == 2
