"""Inspect logs in which a worse model could hide: behind a scorer of one's own, or another task."""

import json

import numpy as np
import pytest

import evenhand as eh
from tests.support.simulation import sigmoid


def log_of(folder, model, task, scorer, samples):
    """`samples` has each one's answer length, whether it was marked right, and its category."""
    written = [
        {
            "id": n,
            "input": f"Question {n}",
            "output": {"choices": [{"message": {"content": "x" * int(length)}}]},
            "scores": {scorer: {"value": "C" if is_right else "I"}},
            "events": [{"event": "span_begin", "type": "scorer", "name": scorer, "id": "1"}],
            "metadata": {"category": category},
        }
        for n, (length, is_right, category) in enumerate(samples)
    ]
    run = {"task": task, "model": model, "run_id": model}
    path = folder / f"{model}-{task}.json"
    path.write_text(
        json.dumps({"version": 2, "status": "success", "eval": run, "samples": written})
    )
    return path


def fit(logs):
    return eh.run_local(eh.Fit(eh.read(logs), baseline="old"))


def wordy_logs(folder, scorer, merit, taste, seed=1):
    """The new model writes more. `merit` is its lead; `taste` is what 1,000 characters add."""
    random, logs = np.random.default_rng(seed), []
    for model, usual, lead in (("new", 1300, merit), ("old", 800, 0)):
        lengths = random.lognormal(np.log(usual), 0.4, 500)
        is_right = random.random(500) < sigmoid(lead + taste * (lengths / 1000 - 1))
        samples = zip(lengths, is_right, [None] * 500, strict=True)
        logs.append(log_of(folder, model, "qa", scorer, samples))
    return logs


def test_a_worse_model_does_not_pass_on_an_own_scorers_taste_for_length(tmp_path):
    result = fit(wordy_logs(tmp_path, "correctness", merit=-0.4, taste=3))
    assert result.summary.mechanical
    assert list(eh.gate(result, "new").blocked_by) == ["UNKNOWN_SCORER"]
    assert eh.gate(result, "new", allow=["UNKNOWN_SCORER"]).passed


@pytest.mark.parametrize(("scorer", "merit", "taste"), [("correctness", 0.8, 0), ("match", 0, 3)])
def test_a_real_lead_passes_as_does_any_by_inspects_own_program(tmp_path, scorer, merit, taste):
    assert eh.gate(fit(wordy_logs(tmp_path, scorer, merit, taste)), "new").passed


def test_the_assumption_survives_a_vote_file(tmp_path):
    eh.read(wordy_logs(tmp_path, "correctness", merit=-0.4, taste=3)).write(tmp_path / "votes.csv")
    assert list(eh.gate(fit(tmp_path / "votes.csv"), "new").blocked_by) == ["UNKNOWN_SCORER"]


def test_a_collapsed_task_does_not_hide_in_categories_that_it_shares(tmp_path):
    def log(model, task, count, right_of_ten):
        samples = [(10, n // 2 % 10 < right_of_ten, ("easy", "hard")[n % 2]) for n in range(count)]
        return log_of(tmp_path, model, task, "match", samples)

    sums = [log("old", "add", 400, 5), log("new", "add", 400, 9)]
    products = [log("old", "mul", 100, 8), log("new", "mul", 100, 3)]
    decision = eh.gate(fit(sums + products), "new")
    failed = [part.category for part in decision.categories if part.decision == "fail"]
    assert (decision.decision, failed) == ("fail", ["mul/easy", "mul/hard"])
    assert [part.category for part in eh.gate(fit(sums), "new").categories] == ["easy", "hard"]
