"""When a run waits, when it gives up, and when it does not start."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import pytest

import evenhand as eh
from tests.support.cluster import free_port
from tests.support.endpoint import A, answers, completion, graded, prefers_good

DECIDING = {"until_decided": True, "candidate": "new", "baseline": "old"}


def test_the_timeout_bounds_a_call_whose_reply_trickles_in_for_ever(endpoint):
    hung_up = threading.Event()

    class Trickle(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(200)
            self.end_headers()
            try:
                while not hung_up.wait(0.02):
                    self.wfile.write(b"\n")
            except ConnectionError:
                hung_up.set()

    endpoint.RequestHandlerClass = Trickle
    votes = eh.Panel([endpoint.judge(timeout=0.3, retries=0)]).judge(answers(1))
    assert votes.abstentions == 2
    assert hung_up.wait(60)


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (402, {"Retry-After": "0"}, "Insufficient credits"),
        (402, {}, "This would exceed your credits, given your in-flight requests"),
        (403, {"Retry-After": "0"}, "Slow down"),
        (498, {}, "Flex tier capacity exceeded"),
    ],
)
def test_a_judge_that_is_told_to_come_back_waits(endpoint, status, headers, words):
    endpoint.headers = headers
    busy = [(status, {"error": {"message": words}})]
    endpoint.respond = lambda _: busy.pop() if busy else A
    votes = eh.Panel([endpoint.judge(retries=0)]).judge(answers(2))
    assert (len(votes), votes.abstentions) == (4, 0)


def test_a_judge_on_loopback_is_not_reached_through_a_proxy(endpoint, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    assert eh.Panel([endpoint.judge()]).judge(answers(1)).abstentions == 0


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (answers(500, ("old", "new")), "length cannot be told apart from the models"),
        (graded({"all": 0.9}, 29), "needs 30 prompts"),
    ],
    ids=["constant lengths", "too few prompts"],
)
def test_a_run_that_could_never_decide_does_not_start(endpoint, rows, why):
    with pytest.raises(eh.InputError, match=why):
        eh.Panel([endpoint.judge()]).judge(rows, **DECIDING)
    assert not endpoint.requests


def test_a_run_stops_once_more_prompts_do_not_lift_what_blocks_it(caplog):
    asked = []

    def often_silent(prompt):
        asked.append(prompt)
        return "" if "0?" in prompt or "5?" in prompt or "7?" in prompt else prefers_good(prompt)

    caplog.set_level("INFO", "evenhand")
    panel = eh.Panel([eh.Judge("judge", function=often_silent)])
    panel.judge(graded({"all": 0.9}, 500), **DECIDING)
    assert len(asked) <= 200
    assert "LOW_COVERAGE" in caplog.text
    assert "more prompts have not changed that" in caplog.text


@pytest.mark.parametrize("cap", ["max_tokens", "max_completion_tokens"])
def test_either_cap_on_a_reply_is_counted_against_the_budget(endpoint, cap):
    judge = endpoint.judge(price={"input": 0, "output": 1000}, parameters={cap: 5000})
    assert eh.Panel([judge]).plan(answers(1))["judge"]["estimated_cost"] == 2 * 5
    assert len(eh.Panel([judge]).judge(answers(1), max_cost=9)) == 0


@pytest.mark.parametrize(
    "answer", ["-" * 40_000, " responsibilities" * 2000], ids=["dashes", "loop"]
)
def test_an_answer_of_few_tokens_for_its_size_is_no_sign_of_truncation(endpoint, answer):
    endpoint.respond = lambda asked: completion(A, prompt_tokens=200 + len(asked.prompt.split()))
    rows = answers(10)
    rows[0]["answer"] = answer
    assert eh.Panel([endpoint.judge()]).judge(rows).abstentions == 0


@pytest.mark.parametrize("name", ["", "  "])
def test_an_empty_name_in_a_panel_file_is_refused(tmp_path, name):
    entry = f'[[judges]]\nname = {json.dumps(name)}\nmodel = "m"\nbase_url = "http://127.0.0.1:1"'
    (tmp_path / "panel.toml").write_text(entry)
    with pytest.raises(eh.InputError, match="name is empty"):
        eh.Panel.from_file(tmp_path / "panel.toml")
