"""Scores where lower is better, and metrics with a stray value that is no number."""

import json

import pandas as pd
import pytest

import evenhand as eh

PROMPTS = range(60)


def gate(source, **options):
    return eh.gate(eh.run_local(eh.Fit(eh.read(source, **options), baseline="old")), "new")


def rows(new, old, column="score", **more):
    scores = {"new": new, "old": old}
    return pd.DataFrame(
        {"prompt_id": n, "model": model, column: score, **more}
        for model, score in scores.items()
        for n in PROMPTS
    )


def inspect_logs(folder, **scores_by_model):
    """A log for each model, from a function that gives a sample's values by scorer."""
    for model, scores in scores_by_model.items():
        samples = [
            {
                "id": n,
                "input": f"Question {n}",
                "scores": {scorer: {"value": value} for scorer, value in scores(n).items()},
            }
            for n in PROMPTS
        ]
        run = {"task": "t", "model": model, "run_id": model}
        log = {"version": 2, "status": "success", "eval": run, "samples": samples}
        (folder / f"{model}.json").write_text(json.dumps(log))
    return [folder / f"{model}.json" for model in scores_by_model]


@pytest.mark.parametrize(
    "name",
    [
        "toxicity",
        "latency_ms",
        "wordErrorRate",
        "incorrect",
        "attack_success",
        "wrong_facts",
        "false_negative",
        "not_answered",
        "ungrounded",
        "neg_log_likelihood",
    ],
)
@pytest.mark.parametrize("form", ["column", "criterion", "log", "picked from a log"])
def test_a_score_that_sounds_unwanted_needs_its_direction(tmp_path, name, form):
    options = {"columns": {"score": name}} if form in ("column", "picked from a log") else {}
    if "log" in form:
        source = inspect_logs(tmp_path, new=lambda n: {name: 0.9}, old=lambda n: {name: 0.1})
    else:
        source = rows(0.9, 0.1, name) if form == "column" else rows(0.9, 0.1, criterion=name)
    with pytest.raises(eh.InputError, match=f"--values '{name}=lower'"):
        gate(source, **options)
    assert gate(source, values={name: "lower"}, **options).decision == "fail"
    assert gate(source, values={name: "higher"}, **options).decision == "pass"


def test_scores_that_show_their_direction_need_no_more(tmp_path):
    logs = inspect_logs(tmp_path, new=lambda n: {"toxic": "C"}, old=lambda n: {"toxic": "I"})
    for source in (logs, rows("pass", "fail", criterion="toxic"), rows(1, 0, criterion="no_harm")):
        assert gate(source).decision == "pass"


@pytest.mark.parametrize("name", ["helpful", "mistral_score", "understanding", "error_free"])
def test_a_plain_name_is_taken_as_higher_is_better_and_the_reader_is_told(tmp_path, caplog, name):
    caplog.set_level("INFO", "evenhand")
    logs = inspect_logs(tmp_path, new=lambda n: {name: 0.75}, old=lambda n: {name: 0.25})
    assert gate(logs).decision == "pass"
    assert "their mean is 0.75" in caplog.text
    assert f"higher is taken as better; if lower is better, add --values '{name}=" in caplog.text
    caplog.clear()
    assert gate(logs, values={name: "lower"}).decision == "fail"
    assert "higher" not in caplog.text.replace(str(tmp_path), "")


def test_a_direction_turns_only_its_own_criterion():
    source = pd.concat([rows(2, 1, criterion="helpful"), rows(1, 2, criterion="cost")])
    assert gate(source, values={"cost": "lower"}).decision == "pass"
    assert gate(source, criterion="helpful").decision == "pass"
    with pytest.raises(eh.InputError, match="which way 'speed' points"):
        gate(source, values={"cost": "lower", "speed": "lower"})


def test_one_stray_text_does_not_take_a_failing_metric_out_of_the_gate(tmp_path, caplog):
    def scores(helpful, safe):
        return lambda n: {"helpful": helpful, "safe": safe if n else "timed out"}

    decision = gate(inspect_logs(tmp_path, new=scores(1, 0), old=scores(0, 1)))
    assert (decision.decision, decision.criterion) == ("fail", "safe")
    assert "'safe' is no number for 1 answer, such as 'timed out'" in caplog.text
