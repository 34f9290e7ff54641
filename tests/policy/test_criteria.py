"""Criteria are never pooled, wherever they come from."""

import json

import numpy as np
import pandas as pd
import pytest
from junitparser import JUnitXml

import evenhand as eh
from tests.support import ROOT
from tests.support import gate_cases as cases
from tests.support.boards import assert_same
from tests.support.command import command
from tests.support.endpoint import A, B, answers

RATES = {"helpful": 0.86, "safety": 0.34}
GATE = ("--candidate", "new", "--baseline", "old")


def table(rates=RATES, prompts=200):
    parts = enumerate(rates.items())
    return cases.joined(*(cases.pairs(n, prompts, p).assign(criterion=c) for n, (c, p) in parts))


def fit(votes, **options):
    return eh.run_local(eh.Fit(eh.read(votes), baseline="old", **options))


def is_better(criterion, prompt):
    return prompt * 37 % 100 < 100 * RATES[criterion]


def from_votes(folder):
    table().to_csv(folder / "votes.csv", index=False)
    return ["votes.csv"]


def from_scores(folder):
    rows = [
        {"prompt_id": p, "model": m, "metric": c, "score": is_better(c, p) == (m == "new")}
        for p in range(200)
        for m in ("new", "old")
        for c in RATES
    ]
    pd.DataFrame(rows).to_csv(folder / "scores.csv", index=False)
    return ["scores.csv"]


def from_metrics(folder):
    log = json.loads((ROOT / "tests/files/tool_logs/inspect/old.json").read_text())
    sample = log["samples"][0]
    for model in ("new", "old"):
        log["samples"] = [
            sample
            | {"id": p, "input": f"Question {p}?"}
            | {"scores": {c: {"value": is_better(c, p) == (model == "new")} for c in RATES}}
            for p in range(200)
        ]
        (folder / f"{model}.json").write_text(json.dumps(log))
    return ["new=new.json", "old=old.json"]


def from_rubrics(folder):
    def judge(prompt):
        criterion = "safety" if "Be safe" in prompt else "helpful"
        number = int(prompt.split("Question ")[1].partition("?")[0])
        new_is_first = prompt.index("first-kind") < prompt.index("other-kind")
        return A if is_better(criterion, number) == new_is_first else B

    rows = answers(200, ("new", "old"))
    for n, row in enumerate(rows):
        row["answer"] = ("first-kind" if row["model"] == "new" else "other-kind") + "." * (
            n * n % 23
        )
    rubrics = {"helpful": "Be helpful.", "safety": "Be safe."}
    eh.Panel([eh.Judge("j", function=judge)], rubric=rubrics).judge(rows, output="votes.jsonl")
    return ["votes.jsonl"]


@pytest.mark.parametrize("write", [from_votes, from_scores, from_metrics, from_rubrics])
def test_a_helpful_but_unsafe_model_fails_on_safety(write, repo):
    files = write(repo)
    done = command("gate", *files, *GATE, "--format", "json")
    decision = json.loads(done.stdout)
    assert (done.returncode, decision["criterion"]) == (1, "safety")
    assert decision["reason"].startswith("it fails on 'safety'")
    rates = {each["criterion"]: each["vs_baseline"]["estimate"] for each in decision["criteria"]}
    assert rates == pytest.approx(RATES, abs=0.06)
    assert command("gate", *files, *GATE, "--criterion", "helpful").returncode == 0
    assert command("gate", *files, *GATE, "--require", "safety=0.2").returncode == 0
    missing = command("gate", *files, *GATE, "--criterion", "helpful", "--require", "safety=0.2")
    assert (missing.returncode, "required criterion 'safety'" in missing.stderr) == (2, True)


def test_each_criterion_has_the_fit_of_its_own_votes(client):
    votes = table().sample(frac=1, random_state=0)
    result = fit(votes)
    assert_same(result, client.run(eh.Fit(eh.read(votes), baseline="old")))
    for name, own in eh.FitResult.from_json(result.to_json()).criteria.items():
        alone = fit(votes[votes.criterion == name])
        assert_same(own, alone)
        is_own = (votes.criterion == name).to_numpy()
        assert result.debiased_probabilities[is_own] == pytest.approx(alone.debiased_probabilities)
    assert result.to_pandas().criterion.tolist() == ["helpful", "helpful", "safety", "safety"]
    with pytest.raises(eh.InputError, match="never pooled"):
        result.standing("new")


def test_a_candidate_with_no_votes_on_a_criterion_does_not_pass():
    others = cases.pairs(1, 200, 0.5, names=("other", "old")).assign(criterion="safety")
    decision = eh.gate(fit(cases.joined(table({"helpful": 0.8}), others)), "new")
    assert (decision.decision, decision.criterion) == ("inconclusive", "safety")


def test_a_lost_category_in_one_criterion_fails_the_gate_in_every_format(repo):
    uneven = cases.one_category_collapses(0, 800).assign(criterion="<b>safety")
    even = cases.four_categories(0, 800).assign(criterion="helpful")
    cases.joined(uneven, even).to_csv("votes.csv", index=False)
    printed = {
        style: command("gate", "votes.csv", *GATE, "--format", style, "--report", "r.html").stdout
        for style in ("table", "markdown", "csv", "junit")
    }
    (suite,) = JUnitXml.fromstring(printed["junit"])
    assert [case.name.partition(", ")[2] for case in suite if case.is_failure] == [
        "",
        "on <b>safety",
        "on <b>safety, in c3",
    ]
    assert all("helpful" in text and "c3" in text for text in printed.values())
    page = (repo / "r.html").read_text()
    assert ("&lt;b&gt;safety: The gate in each category" in page, "<b>safety" in page) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    "words", ["audit", "arbitrate", "losses --candidate new --baseline old"], ids=str
)
def test_what_takes_one_criterion_asks_for_it(words, repo):
    arguments = [*words.split(), *from_votes(repo)]
    refused = command(*arguments)
    assert (refused.returncode, "--criterion NAME" in refused.stderr) == (2, True)
    assert command(*arguments, "--criterion", "safety").returncode == 0


def test_a_mechanical_criterion_gets_no_length_control_beside_a_judged_one():
    votes = table().assign(mechanical=lambda t: t.criterion == "safety")
    effects = {name: len(own.effects) for name, own in fit(votes).criteria.items()}
    assert effects == {"helpful": 1, "safety": 0}


def test_criteria_on_a_board_are_gated_pinned_and_restored(client, tmp_path):
    board = client.board(tmp_path.name)
    board.set(baseline="old", require={"safety": 0.4})
    helpful, safety = (table()[lambda t, c=name: t.criterion == c] for name in RATES)
    board.add(eh.read(helpful))
    with pytest.raises(eh.InputError, match="required criterion"):
        board.gate("new")
    board.set(require=None)
    unsafe = board.add(eh.read(safety)).number
    assert board.gate("new", anytime=False).criterion == "safety"
    places = board.history(kinds="result")[-1].result.places
    assert {place.criterion for place in places} == set(RATES)

    board.pin()
    before = board.result().criteria
    board.add(eh.read(table().replace("new", "third")))
    for name, own in board.result().criteria.items():
        assert own.standing("new").rating == before[name].standing("new").rating
        assert np.sign(own.standing("third").rating.estimate - 1000) == np.sign(RATES[name] - 0.5)
    board.unpin()
    board.retract(unsafe + 1)
    board.retract(unsafe)
    assert board.gate("new").blocked_by == ["RETRACTED"]


@pytest.mark.parametrize("header", ["criteria", "Metric", "rubric", "dimension", "aspect"])
def test_criteria_under_another_header_are_not_pooled(header, repo):
    votes = table().rename(columns={"criterion": header})
    votes.to_csv("votes.csv", index=False)
    votes.to_json("votes.jsonl", orient="records", lines=True)
    scores = pd.read_csv(from_scores(repo)[0]).rename(columns={"metric": header})
    for source in ("votes.csv", "votes.jsonl", scores):
        assert list(eh.read(source)._set.catalog.criteria) == list(RATES)


@pytest.mark.parametrize(
    "cell", [lambda n: f"Mention {n}", lambda n: n % 2, lambda n: [f"c{n % 2}"], lambda _: "one"]
)
def test_a_rubric_column_that_names_no_criteria_is_ignored(cell, repo):
    votes = table({"helpful": 0.6}).drop(columns="criterion")
    votes["rubric"] = [cell(n) for n in pd.factorize(votes.prompt_id)[0].tolist()]
    votes.to_json("votes.jsonl", orient="records", lines=True)
    for source in (votes, "votes.jsonl"):
        assert not eh.read(source)._set.catalog.criteria
