"""Budgets, fair samples, stopping at a decision, and endpoints that refuse or throttle."""

import json
import logging
import re
import threading
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import evenhand as eh
from evenhand._judges.run import pacing
from tests.support import ROOT
from tests.support.command import command
from tests.support.endpoint import A, answers, completion, graded, prefers_good, prefers_longer
from tests.support.manual import blocks_of
from tests.support.proxy import Proxy

PRICE = {"input": 2.5, "output": 10}
MODELS = [f"m{number}" for number in range(30)]
GOOD = eh.Judge("j", function=prefers_good, concurrency=1)


def rate_of_new(votes):
    frame = votes.to_pandas()
    return np.mean((frame.model_a == "new") == (frame.outcome == 1))


@pytest.mark.slow
def test_a_run_cut_to_a_quarter_of_a_sorted_file_is_unbiased():
    given, panel = graded({"a": 0.9, "b": 0.15, "c": 0.15, "d": 0.15}, 25), eh.Panel([GOOD])
    rates = [rate_of_new(panel.judge(given, max_calls=50, seed=seed)) for seed in range(200)]
    assert np.std(rates) > 0.05
    assert abs(np.mean(rates) - rate_of_new(panel.judge(given))) < 3 * np.std(rates) / 200**0.5


def test_neither_the_order_of_rows_nor_the_cache_changes_the_sample():
    given = graded({"a": 1, "b": 0}, 40)
    panel = eh.Panel([eh.Judge("j", model="cached", function=prefers_good)])
    fair = set(eh.Panel([GOOD]).judge(given, max_calls=40).to_pandas().prompt_id)
    assert set(eh.Panel([GOOD]).judge(given[::-1], max_calls=40).to_pandas().prompt_id) == fair
    panel.judge(given[:80])  # All of the first category.
    votes = panel.judge(given, max_calls=2 * sum(name[0] == "b" for name in fair)).to_pandas()
    assert fair <= set(votes.prompt_id)
    assert len(set(votes.prompt_id)) < 30


def test_pairs_are_dealt_evenly_and_a_larger_budget_repeats_no_call():
    prompts = Counter()
    panel = eh.Panel([eh.Judge("j", model="m", function=lambda p: prompts.update([p]) or A)])
    given = answers(200, MODELS)
    start = panel.judge(given, max_calls=120).to_pandas()
    assert nx.is_connected(graph := nx.from_pandas_edgelist(start, "model_a", "model_b"))
    assert (len(graph), start.prompt_id.nunique()) == (30, 60)
    votes = panel.judge(given, pairs_per_prompt=2).to_pandas()
    assert np.ptp(votes.model_a.value_counts()) <= 2
    assert votes.value_counts(["model_a", "model_b"]).max() <= 2
    assert set(votes.prompt_id.value_counts()) == {4}
    assert len(panel.judge(given, pairs_per_prompt=3)) == prompts.total() == len(prompts) == 1200


def test_without_a_budget_every_pair_meets_once_on_each_prompt():
    given = [row for row in answers(6, MODELS[:5]) if (row["prompt_id"], row["model"]) != (2, "m1")]
    votes = eh.Panel([GOOD]).judge(given).to_pandas()
    assert len(votes) == len(votes.value_counts(["prompt_id", "model_a", "model_b"])) == 5 * 20 + 12


def test_a_budget_buys_whole_pairs(endpoint):
    votes = eh.Panel([endpoint.judge("one"), endpoint.judge("two")]).judge(answers(), max_calls=11)
    assert (len(endpoint.requests), votes.to_pandas().prompt_id.value_counts().tolist()) == (
        8,
        [4, 4],
    )


@pytest.fixture
def slow_link(endpoint):
    with Proxy(endpoint.server_port) as link:
        link.delay = 0.03
        yield link


@pytest.mark.parametrize("prompt_tokens", [100, 20_000])
def test_the_cap_on_dollars_counts_calls_in_flight(endpoint, slow_link, prompt_tokens):
    endpoint.respond = lambda _: completion(A, prompt_tokens=prompt_tokens)
    slow_link.delayed = b'"slow"'
    each = (2.5 * prompt_tokens + 10 * 7) / 1e6
    options = {"base_url": f"http://{slow_link.address}/v1", "price": PRICE, "concurrency": 16}
    judges = [endpoint.judge(name, **options) for name in ("quick", "slow")]
    votes = eh.Panel(judges).judge(answers(300), max_cost=102 * each).to_pandas()
    assert 90 <= len(endpoint.requests) <= 102
    assert len(votes) >= len(endpoint.requests) - 4
    assert set(votes.prompt_id.value_counts()) == {4}


def test_the_cap_counts_hidden_reasoning(endpoint):
    status, body = completion(A)
    endpoint.respond = lambda _: (status, body | {"usage": body["usage"] | {"total_tokens": 1100}})
    eh.Panel([endpoint.judge(price={"input": 0, "output": 10})]).judge(answers(99), max_cost=0.065)
    assert len(endpoint.requests) == 6


def test_the_cap_counts_each_attempt_that_times_out(endpoint, monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_PAUSE", 0.01)
    endpoint.respond = lambda request: endpoint.hang(request) if len(endpoint.requests) % 2 else A
    options = {"timeout": 1, "concurrency": 1, "parameters": {"max_tokens": 7}}
    judge = endpoint.judge(price={"input": 0, "output": 1e6 / 7}, **options)
    votes = eh.Panel([judge]).judge(answers(), max_cost=4.5)
    assert (len(endpoint.requests), len(votes), votes.abstentions) == (4, 2, 0)


def test_many_samples_of_one_refused_prompt_stop_no_judge(endpoint):
    refusal = 400, {"error": {"message": "Content Exists Risk"}}
    endpoint.respond = lambda request: refusal if "Question 1?" in request.prompt else A
    given = [
        row | {"sample": n, "answer": row["answer"] + str(n)}
        for row in answers(3)
        for n in range(12)
    ]
    votes = eh.Panel([endpoint.judge()]).judge(given)
    assert (len(votes), votes.abstentions) == (72, 24)


def test_a_plan_is_in_dollars_and_keeps_to_the_budget(endpoint):
    panel = eh.Panel([endpoint.judge(price=PRICE, parameters={"max_tokens": 50})])
    plan = panel.plan(answers())["judge"]
    assert plan["estimated_cost"] == pytest.approx(
        (2.5 * plan["estimated_tokens"] + 10 * 50 * 20) / 1e6
    )
    assert panel.plan(answers(), max_cost=plan["estimated_cost"] * 0.55)["judge"]["calls"] == 10
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_cost": 1}, "'judge' has none"),
        ({"pairs_per_prompt": 0}, "pairs_per_prompt is 0"),
        ({"candidate": "new"}, "no effect without until_decided"),
        ({"until_decided": True, "candidate": "new"}, "needs a candidate and a baseline"),
        ({"until_decided": True, "candidate": "neww", "baseline": "old"}, "did you mean"),
        ({"until_decided": True, "candidate": "new", "baseline": "old", "controls": ["x"]}, "'x'"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(endpoint, options, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        eh.Panel([endpoint.judge()]).judge(graded({"a": 0.5}, 5), **options)
    assert not endpoint.requests


def until_decided(judges, given, **options):
    votes = eh.Panel(judges).judge(
        given, until_decided=True, candidate="new", baseline="old", **options
    )
    return votes, eh.gate(eh.run_local(eh.Fit(votes, baseline="old")), "new", anytime=True).decision


@pytest.mark.parametrize(
    ("rate", "decision"), [(0.85, "pass"), (0.15, "fail"), (0.5, "inconclusive")]
)
def test_judging_stops_at_the_anytime_gates_decision(rate, decision, caplog, client):
    caplog.set_level(logging.INFO, "evenhand")
    given = graded({"a": rate}, 100)
    votes, found = until_decided([GOOD], [*given, given[0] | {"model": "third"}], client=client)
    assert (found, len(votes) < 200, votes.models) == (decision, rate != 0.5, ["new", "old"])
    assert f"{decision.upper()}: 'new' beats 'old'" in caplog.text


def test_slow_calls_do_not_bias_a_decision(endpoint, slow_link):
    endpoint.respond = prefers_good
    slow_link.delayed = rb">\\nb \d+\?"  # The category in which the candidate loses.
    given = graded({"a": 1, "b": 0.5}, 60)
    slow = endpoint.judge("j", base_url=f"http://{slow_link.address}/v1", concurrency=16)
    votes, decision = until_decided([slow], given)
    expected_votes, expected_decision = until_decided([GOOD], given)
    found, expected = (
        each.to_pandas().drop(columns="judge_fingerprint") for each in (votes, expected_votes)
    )
    assert found.equals(expected)
    assert decision == expected_decision


@pytest.mark.parametrize("words", ["Content Exists Risk", "Something never seen before"])
def test_one_refused_pair_abstains_and_is_asked_last_next_time(endpoint, words):
    refusal = 400, {"error": {"message": words}}
    endpoint.respond = lambda r: refusal if "Question 3?" in r.prompt else prefers_longer(r)
    panel = eh.Panel([endpoint.judge(concurrency=1)])
    assert (panel.judge(answers(10)).abstentions, len(endpoint.requests)) == (2, 20)
    assert panel.judge(answers(20)).abstentions == 2
    assert ["Question 3?" in r.prompt for r in endpoint.requests[20:]] == [False] * 20 + [True] * 2
    endpoint.respond = prefers_longer
    assert panel.judge(answers(20)).abstentions == 0


def test_a_first_call_that_is_refused_stops_only_the_first_run(endpoint):
    def refuse_the_first_pair(request):
        same = re.search("Question .*", endpoint.requests[0].prompt)[0] in request.prompt
        return (422, {"error": {"message": "No"}}) if same else prefers_longer(request)

    endpoint.respond, panel = refuse_the_first_pair, eh.Panel([endpoint.judge()])
    with pytest.raises(eh.ServiceError, match="HTTP 422"):
        panel.judge(answers())
    votes = panel.judge(answers())
    assert (len(votes), votes.abstentions) == (20, 2)


@pytest.mark.parametrize(
    "reply",
    [
        (400, {"error": {"message": "max_tokens exceeds the context size"}}),
        completion("", "length"),
    ],
)
def test_a_judge_that_only_abstains_stops_early_and_says_why(endpoint, reply):
    endpoint.respond = lambda _: reply
    with pytest.raises(eh.ServiceError, match=r"gave no verdict: .*(context size|token cap)"):
        eh.Panel([endpoint.judge()]).judge(answers(100))
    assert len(endpoint.requests) < 15


def test_many_refusals_in_a_row_stop_a_judge_that_has_answered(endpoint, caplog):
    endpoint.respond = lambda _: A if len(endpoint.requests) < 7 else (403, {"error": "No"})
    eh.Panel([endpoint.judge(concurrency=1)]).judge(answers(100))
    assert (len(endpoint.requests), "stopped: 20 calls in a row" in caplog.text) == (26, True)


def test_a_rate_limited_judge_waits_slows_and_goes_on(endpoint, monkeypatch, caplog):
    monkeypatch.setattr(pacing, "FIRST_PAUSE", 0.02)
    limited = threading.Semaphore(12)
    endpoint.send_retry_after = False
    endpoint.respond = lambda r: (
        (429, {}) if len(endpoint.requests) > 4 and limited.acquire(False) else prefers_longer(r)
    )
    votes = eh.Panel([endpoint.judge(retries=0, concurrency=8)]).judge(answers(20))
    assert (len(votes), votes.abstentions, len(endpoint.requests)) == (40, 0, 52)
    assert caplog.text.count("is rate limited") == 1


def test_a_rate_limit_that_never_lifts_ends_the_run(endpoint, monkeypatch):
    monkeypatch.setattr(pacing, "RATE_LIMIT_PATIENCE", 0.3)
    endpoint.respond = lambda _: (429, {})
    with pytest.raises(eh.ServiceError, match="still rate limited after"):
        eh.Panel([endpoint.judge(retries=0)]).judge(answers())


@pytest.mark.parametrize("text", ["Plain words here. ", "한국어로 쓴 긴 답변입니다. "])
def test_counts_that_stick_at_a_ceiling_are_abstentions(endpoint, text):
    endpoint.respond = lambda r: completion(A, prompt_tokens=min(len(r.prompt.encode()) // 4, 4096))
    sizes = [1000, 4000, 12_000, 14_000, 17_000]
    given = [
        row | {"answer": row["answer"] + text * (sizes[row["prompt_id"]] // len(text.encode()))}
        for row in answers(len(sizes))
    ]
    votes = eh.Panel([endpoint.judge()]).judge(given).to_pandas()
    assert votes.outcome.isna().tolist() == [False] * 4 + [True] * 6


def write_inputs(endpoint, folder, given):
    (folder / "answers.jsonl").write_text("\n".join(map(json.dumps, given)))
    entry = f'name = "j"\nmodel = "m"\nbase_url = "{endpoint.url}"\n'
    (folder / "panel.toml").write_text(f"[[judges]]\n{entry}price = {{ input = 2.5, output = 10 }}")
    return [
        "judge",
        folder / "answers.jsonl",
        "--panel",
        folder / "panel.toml",
        "--output",
        folder / "votes.jsonl",
    ]


@pytest.mark.slow
def test_the_manual_takes_chats_from_judging_to_a_gate_by_category(endpoint, tmp_path, monkeypatch):
    reference = blocks_of(ROOT / "docs/reference/judging.md")
    shape = json.loads(next(block.code for block in reference if block.language == "json"))
    given = [
        shape
        | row
        | {"prompt": [*shape["prompt"][:-1], {"role": "user", "content": row["prompt"]}]}
        for row in graded({"billing": 0.9, "refunds": 0.2, "sales": 0.9}, 50)
    ]
    write_inputs(endpoint, tmp_path, given)
    endpoint.respond = prefers_good
    steps = [block.code for block in blocks_of(ROOT / "docs/how-to/judging.md")]
    commands = [
        step.replace("two-models", "answers").replace("ckpt-2", "new").replace("prod", "old")
        for step in steps
        if step.startswith("evenhand ")
    ][:3]
    monkeypatch.chdir(tmp_path)
    dry, real, gate = (command(*line.split("#")[0].split()[1:]) for line in commands)
    assert re.search(r"\(all\) +300 .*\$1\.", dry.stdout)
    assert (real.returncode, "$0.0960" in real.stdout) == (0, True)
    assert shape["reference"] in endpoint.requests[0].prompt
    assert (gate.returncode, "below 50.0% in 'refunds'" in gate.stdout) == (1, True)


@pytest.mark.slow
def test_the_command_exits_as_the_gate_does_or_with_4(endpoint, tmp_path):
    arguments = write_inputs(endpoint, tmp_path, graded({"a": 0.1}, 100))
    arguments += ["--until-decided", "--candidate", "new", "--baseline", "old"]
    endpoint.respond = prefers_good
    assert command(*arguments, "--max-calls", 20).returncode == 3
    done = command(*arguments)
    assert (done.returncode, "FAIL: 'new'" in done.stdout, len(endpoint.requests) < 200) == (
        1,
        True,
        True,
    )
    endpoint.respond = lambda _: "Hmm."
    assert command(*arguments, "--max-calls", 4, "--cache-dir", tmp_path / "other").returncode == 4
