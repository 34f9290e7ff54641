"""Whole runs of a panel."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import evenhand as eh
from tests.support import ROOT
from tests.support.cluster import EVENHAND, eventually
from tests.support.command import command
from tests.support.endpoint import A, answers, prefers_longer


@pytest.fixture
def arguments(endpoint, tmp_path):
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, answers())))
    panel = '[[judges]]\nname = "j"\nmodel = "m"\nfamily = "f"\n'
    panel += f'base_url = "{endpoint.url}"\nconcurrency = 3'
    (tmp_path / "panel.toml").write_text(panel)
    return [
        "judge",
        tmp_path / "answers.jsonl",
        "--panel",
        tmp_path / "panel.toml",
        "--output",
        tmp_path / "votes.jsonl",
    ]


def test_votes_record_both_orders_and_are_read_as_they_are(endpoint, arguments, tmp_path):
    done = command(*arguments)
    assert (done.returncode, "WEAK_PANEL" in done.stderr) == (0, True)
    first, second, *_ = map(json.loads, arguments[-1].read_text().splitlines())
    assert (first["model_a"], first["length_a"], first["outcome"]) == ("large-2", 8, 1)
    assert (second["model_a"], second["length_a"], second["outcome"]) == ("small-1", 7, 0)
    assert (first["prompt_tokens"], first["completion_tokens"], first["bold_b"]) == (100, 7, 0)
    assert first["judge_fingerprint"] == second["judge_fingerprint"]
    assert endpoint.requests[0].body.keys() == {"model", "messages"}
    votes = eh.read(arguments[-1])
    assert eh.run_local(eh.Fit(votes, controls=[])).leaderboard[0].model == "large-2"
    assert eh.run_local(eh.Audit(votes, families=tmp_path / "panel.toml")).judges[0].family == "f"
    assert {v.winner for v in eh.run_local(eh.Arbitrate(votes)).verdicts} == {"large-2"}


def test_a_rerun_repeats_no_call_unless_asked_to(endpoint):
    endpoint.respond = lambda request: "Hmm." if "Question 3" in request.prompt else A
    panel = eh.Panel([endpoint.judge()])
    assert [(panel.judge(answers()).abstentions, len(endpoint.requests)) for _ in range(2)] == [
        (2, 20)
    ] * 2
    endpoint.respond = lambda _: A
    assert (panel.judge(answers(), retry_unreadable=True).abstentions, len(endpoint.requests)) == (
        0,
        22,
    )


@pytest.mark.parametrize(
    ("judge", "rubric", "calls"),
    [
        ({"model": "newer"}, None, 4),
        ({"parameters": {"temperature": 0}}, None, 4),
        ({}, "Prefer rhyme.", 4),
        ({"timeout": 5}, None, 2),
    ],
)
def test_the_cache_misses_when_what_shapes_a_reply_changes(endpoint, judge, rubric, calls):
    eh.Panel([endpoint.judge()]).judge(answers(1))
    eh.Panel([endpoint.judge(**judge)], rubric=rubric).judge(answers(1))
    assert len(endpoint.requests) == calls
    assert (rubric or "") in endpoint.requests[-1].prompt
    assert endpoint.requests[-1].body.items() >= judge.get("parameters", {}).items()


@pytest.mark.parametrize(("number", "repeated"), [(signal.SIGKILL, 3), (signal.SIGINT, 0)])
@pytest.mark.slow
def test_a_run_stopped_halfway_repeats_only_the_calls_in_flight(
    endpoint, arguments, tmp_path, number, repeated
):
    command(*arguments, "--cache-dir", tmp_path / "undisturbed")
    expected = arguments[-1].read_text()
    resume, tickets = threading.Event(), threading.Semaphore(10)
    arguments[-1].unlink()
    endpoint.requests.clear()
    endpoint.respond = lambda r: (
        (tickets.acquire(blocking=False) or resume.wait(60)) and prefers_longer(r)
    )
    with subprocess.Popen([*EVENHAND, *arguments], stderr=subprocess.PIPE, text=True) as run:
        eventually(lambda: len(endpoint.requests) == 13)
        run.send_signal(number)
        for line in run.stderr:
            if "calls in flight" in line:
                resume.set()
    resume.set()
    assert not arguments[-1].exists()
    assert command(*arguments).returncode == 0
    assert arguments[-1].read_text() == expected
    assert len(endpoint.requests) == 20 + repeated


@pytest.mark.slow
def test_a_dry_run_asks_nobody_and_a_cap_holds(endpoint, arguments):
    assert " 20 " in command(*arguments, "--dry-run").stdout
    assert not endpoint.requests
    assert "left 14 calls" in command(*arguments, "--max-calls", 6).stderr
    assert len(endpoint.requests) == len(eh.read(arguments[-1])) == 6
    plan = eh.Panel.from_file(arguments[3]).plan(arguments[1])["j"]
    assert (plan["calls"], plan["cached"]) == (14, 6)
    assert plan["estimated_tokens"] == pytest.approx(
        14 * len(endpoint.requests[0].prompt) / 4, rel=0.15
    )


def test_a_baseline_meets_each_model_and_they_do_not_meet_each_other(endpoint):
    votes = eh.Panel([endpoint.judge()]).judge(answers(2, "abcd"), baseline="c").to_pandas()
    assert len(votes) == 12
    assert ((votes.model_a == "c") | (votes.model_b == "c")).all()


def test_answers_with_no_prompt_in_common_are_an_error_with_counts(endpoint):
    given = answers(3, ["a"]) + [
        row | {"prompt_id": f"q{row['prompt_id']}"} for row in answers(2, ["b"])
    ]
    with pytest.raises(eh.InputError, match="3 of 3 by 'a', 2 of 2 by 'b'"):
        eh.Panel([endpoint.judge()]).judge(given)


def test_a_judge_that_always_picks_the_first_answer_gives_ties():
    votes = eh.Panel([eh.Judge("first", function=lambda _: A)]).judge(answers())
    verdicts = eh.run_local(eh.Arbitrate(votes)).verdicts
    assert {(v.outcome, v.ballots[0].outcome) for v in verdicts} == {(0.5, 0.5)}
    (judge,) = eh.run_local(eh.Audit(votes)).judges
    assert judge.HasField("order_consistency")
    assert judge.order_consistency == 0


def test_a_conflicted_judge_is_recused_or_never_called(endpoint, client, caplog):
    judges = [
        endpoint.judge("router", model="openrouter/openai/gpt-4o"),
        endpoint.judge("other", family="x"),
    ]
    panel = eh.Panel(judges, families={"*gpt-*": "openai"})
    pair = ("Why?", "zeta", "Because of this.", "gpt-4o-mini", "No.")
    assert panel.compare(*pair, skip_conflicted=True).ballots == (eh.Ballot("other", 1, 1),)
    assert {request.body["model"] for request in endpoint.requests} == {"other"}
    assert "an audit needs those votes" in caplog.text

    verdict = panel.compare(*pair)
    assert (verdict.model_a, verdict.winner, verdict.total_a, verdict.total_b) == (
        "zeta",
        "zeta",
        1.5,
        0,
    )
    assert verdict.ballots == (eh.Ballot("other", 1, 1), eh.Ballot("router", 1, 0.5))
    assert panel.compare(*pair, client=client) == verdict


@pytest.mark.parametrize(
    ("closed", "opened", "weak"),
    [("ab", "cd", False), ("ab", "bc", True), ("abc", "d", True), ("abc", "cd", False)],
)
def test_a_sound_panel_has_two_closed_and_two_open_families(closed, opened, weak):
    members = [(f, False) for f in closed] + [(f, True) for f in opened]
    judges = [
        eh.Judge(str(n), family=f, open_weights=o, function=str) for n, (f, o) in enumerate(members)
    ]
    assert [warning.code for warning in eh.Panel(judges).warnings] == ["WEAK_PANEL"] * weak


def test_a_key_comes_only_from_the_variable_that_the_entry_names(endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: ambient\nauthorization: ambient")
    judges = [endpoint.judge("keyless"), endpoint.judge("keyed", api_key_env="OWN_KEY")]
    with pytest.raises(eh.InputError, match="set the variable OWN_KEY"):
        eh.Panel(judges).judge(answers(1))
    monkeypatch.setenv("OWN_KEY", "own-key")
    eh.Panel(judges).judge(answers(1))
    sent = {(r.body["model"], r.headers.get("authorization")) for r in endpoint.requests}
    assert sent == {("keyless", None), ("keyed", "Bearer own-key")}
    assert not any("ambient" in str(request) for request in endpoint.requests)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[judges]\n", "not valid TOML.*line 1"),
        ('[judges]\nname = "a"', "double brackets"),
        ('[[judges]]\nname = "a"', "needs a model, and a base_url"),
        ('[[judges]]\nname = "a"\napi_key = "sk-secret"', "key is 'api_key'"),
        ('[[judges]]\nname = "a"\nopen_weights = "yes"', "true or false"),
        (
            '[[judges]]\nmodel = "a"\nbase_url = "http://127.0.0.1"\napi_key_env = "sk-secret"',
            "not hold the key",
        ),
        ('[families]\ngpt-3.5 = "openai"', "quotes on both sides"),
    ],
)
def test_a_wrong_panel_file_is_explained_without_its_secrets(tmp_path, text, complaint):
    (tmp_path / "panel.toml").write_text(text)
    with pytest.raises(eh.InputError, match=f"panel.toml.*{complaint}") as refusal:
        eh.Panel.from_file(tmp_path / "panel.toml")
    assert "sk-secret" not in str(refusal.value)


@pytest.mark.real_model
def test_a_real_model_on_a_real_server(tmp_path):
    judge = eh.Judge(
        "real",
        model=os.getenv("EVENHAND_TEST_JUDGE_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        base_url=os.environ["EVENHAND_TEST_JUDGE_URL"],
        # Without the penalty, so small a model repeats itself until it is cut off.
        parameters={"temperature": 0, "max_tokens": 150, "repeat_penalty": 1.3},
        structured=True,
        concurrency=1,
    )
    opening = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello!"}]
    lines = (ROOT / "examples" / "answers.jsonl").read_text().splitlines()
    chats = [
        row | {"prompt": [*opening, {"role": "user", "content": row["prompt"]}]}
        for row in map(json.loads, lines)
    ]
    output = tmp_path / "votes.jsonl"
    eh.Panel([judge]).judge(chats, output=output, pairs_per_prompt=1)
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    print(*((row["outcome"], row["abstention_reason"], row["reason"]) for row in rows), sep="\n")
    assert all(row["prompt_tokens"] > 100 for row in rows)
    assert any(row["reason"] for row in rows)
    assert len(eh.read(output)) == len(rows) == 8
    assert eh.read(output).abstentions < 4


def test_ctrl_c_waits_for_a_lone_slow_call_and_keeps_its_reply(tmp_path, caplog):
    asked, has_reported, main = [], threading.Event(), threading.main_thread().ident

    def main_is_waiting():
        return sys._current_frames()[main].f_code.co_filename == threading.__file__

    def interrupted(prompt):
        asked.append(prompt)
        if len(asked) == 1:
            eventually(lambda: has_reported.is_set() and main_is_waiting())
            signal.pthread_kill(main, signal.SIGINT)
            eventually(lambda: "calls in flight" in caplog.text and main_is_waiting())
        return '{"winner": "tie"}'

    panel = eh.Panel(
        [eh.Judge("j", function=interrupted, model="v1", concurrency=1)], cache_dir=tmp_path
    )
    with pytest.raises(KeyboardInterrupt):
        panel.judge(answers(1, "ab"), on_progress=lambda *_: has_reported.set())
    assert panel.plan(answers(1, "ab"))["j"]["cached"] == 1
