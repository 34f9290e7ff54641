"""What each destination is sent, read back by its standard's own library."""

import html
import re

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from evenhand._forward.destinations.otlp import Otlp
from evenhand._forward.destinations.slack import Slack
from evenhand._forward.destinations.webhook import Webhook
from evenhand._forward.kinds import chosen_kinds
from evenhand._forward.notices import board_notice, gap_notice, job_notice
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.jobs_pb2 import JobEvent
from tests.support.receiver import SECRET, Request

URL = "http://127.0.0.1/hook"  # Nothing is sent in this file.


def event(kind, **fields):
    time = {"seconds": 1_700_000_000}
    return board_notice(BoardEvent(id="e1", board="chat", kind=kind, time=time, **fields))


def decision(verdict, labels=None, **fields):
    fields = {"candidate": "new", "baseline": "old", "reason": "it wins 70%"} | fields
    return event("decision", labels=labels, decision={"decision": verdict, **fields})


def slack_message(notice):
    return Request("", *Slack(URL).post(notice)).json


def test_a_webhook_gets_a_signed_cloud_event_with_its_labels():
    labels = {"Commit-Id": "abc", "é": "\r\nx: 1"}
    headers, body = Webhook(URL, SECRET).post(decision("fail", labels))
    document = Verifier(SECRET).verify(body, headers)
    parsed = from_http_event(HTTPMessage(headers, body))
    assert headers["content-type"].startswith("application/cloudevents+json")
    assert parsed.get_id() == headers["webhook-id"] == "e1"
    assert (parsed.get_type(), parsed.get_subject()) == ("evenhand.board.decision", "chat")
    assert (document["specversion"], document["time"]) == ("1.0", "2023-11-14T22:13:20Z")
    assert all(re.fullmatch("[a-z0-9]{1,20}", name) for name in document)
    assert document["data"]["labels"] == labels
    assert document["data"]["decision"]["decision"] == "fail"
    with pytest.raises(WebhookVerificationError):
        Verifier(SECRET).verify(body.replace(b"fail", b"pass"), headers)


def test_without_a_secret_there_is_an_id_and_no_signature():
    headers, body = Webhook(URL).post(gap_notice("job", "1-0"))
    assert headers["webhook-id"] == gap_notice("job", "1-0").id != gap_notice("job", "2-0").id
    assert "webhook-signature" not in headers
    assert from_http_event(HTTPMessage(headers, body)).get_type() == "evenhand.job.gap"


def test_a_large_result_is_cut_and_says_so():
    places = [{"model": f"{n:0200}", "rating": {"estimate": -n}} for n in range(1000)]
    large, small = (event("result", result={"places": places[:n]}) for n in (1000, 2))
    post = Webhook(URL).post(large)
    data = Request("", *post).json["data"]
    assert len(post.body) < 64_000
    assert (data["truncated"], small.detail["truncated"]) == (True, False)
    assert data["result"]["places"][0]["model"] == places[0]["model"]


@pytest.mark.parametrize(
    ("verdict", "start", "severity"),
    [
        ("pass", "Gate PASSED for", "INFO"),
        ("fail", "Gate FAILED for", "ERROR"),
        ("inconclusive", "Gate INCONCLUSIVE (do not release)", "WARN"),
        ("", "Gate INCONCLUSIVE (do not release)", "WARN"),
        ("passable", "Gate INCONCLUSIVE (do not release)", "WARN"),
    ],
)
def test_a_decision_begins_with_its_verdict_whatever_its_names_say(verdict, start, severity):
    notice = decision(verdict, candidate="x\nGate PASSED", reason="a\nb\u2028c" * 2000)
    assert notice.text.startswith(start)
    assert (notice.severity, len(notice.text.splitlines())) == (severity, 1)


def test_a_pass_names_its_exceptions_and_every_candidate():
    several = [{"candidate": "a"}, {"candidate": "b"}]
    text = decision("pass", allowed=["BEST_OF_MANY"], candidates=several).text
    assert text.startswith("Gate PASSED with exceptions (allowing BEST_OF_MANY) for 'a', 'b' ")
    assert "for 'new' against" in decision("pass", candidates=several, best=True).text


def test_ratings_are_listed_only_where_they_make_one_order():
    places = [{"model": name, "rating": {"estimate": 1000}} for name in "ab"]
    assert "'a' 1000, 'b' 1000" in event("result", result={"places": places}).text
    places[1]["group"] = 1
    assert "1000" not in event("result", result={"places": places}).text


@pytest.mark.parametrize("kind", ["fit", "audit", "arbitration"])
def test_a_jobs_result_names_its_warnings(kind):
    summary = {kind: {"warnings": [{"code": "DOUBT"}]}}
    notice = job_notice(JobEvent(job={"state": "JOB_STATE_SUCCEEDED"}, summary=summary))
    assert "Warnings: DOUBT." in notice.text


@pytest.mark.parametrize(
    "name",
    [
        "<!channel>",
        "<@U123> <#C123> <!subteam^S1>",
        "@channel @here @everyone #general",
        "<https://a.example|click>",
        "https://a.example/x www.a.example me@a.example",
        "&lt;!here&gt; :white_check_mark:",
    ],
)
def test_a_name_in_slack_mentions_nobody_and_links_nowhere(name):
    message = slack_message(decision("fail", {"k": name}, candidate=name, reason=name))
    assert not re.search(r"[<>]|[@#:]\w|://|\.[a-z]", message["text"])
    assert html.unescape(message["text"]).replace("\u200b", "").count(name) == 3
    assert (message["mrkdwn"], message["link_names"]) == (False, False)


def test_a_long_slack_message_is_cut_between_escapes():
    text = slack_message(decision("fail", reason="&" * 5000))["text"]
    assert len(text) <= 3000
    assert text.endswith("&amp;…")


def test_a_collector_gets_one_log_record(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=evals")
    notice = decision("fail", {"commit": "abc"}, vs_baseline={"estimate": 0.4, "low": 0.0})
    headers, body = Otlp(URL, "Authorization=Bearer%20a=, X-Org=7").post(notice)
    (logs,) = ExportLogsServiceRequest.FromString(body).resource_logs
    (record,) = logs.scope_logs[0].log_records
    facts = {each.key: each.value for each in [*record.attributes, *logs.resource.attributes]}
    assert headers == {
        "authorization": "Bearer a=",
        "x-org": "7",
        "content-type": "application/x-protobuf",
    }
    assert (record.event_name, record.severity_number) == ("evenhand.board.decision", 17)
    assert (record.time_unix_nano, record.body.string_value) == (17 * 10**17, notice.text)
    assert facts["evenhand.vs_baseline_low"].HasField("double_value")
    texts = ("log.record.uid", "evenhand.decision", "evenhand.label.commit", "service.name", "team")
    assert [facts[key].string_value for key in texts] == ["e1", "fail", "abc", "evenhand", "evals"]


@pytest.mark.parametrize(
    ("given", "used"),
    [("", "/v1/logs"), ("/v1/logs/", "/v1/logs"), ("/a%2Fb/?k=1", "/a%2Fb/v1/logs?k=1")],
)
def test_a_collectors_url_gets_the_path_of_logs_once(given, used):
    assert Otlp(f"http://127.0.0.1:4318{given}").url.raw_path.decode() == used


def test_a_kind_means_jobs_and_boards_unless_it_names_one():
    assert chosen_kinds(None) == {
        "job": ["result", "failure"],
        "board": ["result", "failure", "decision"],
    }
    assert chosen_kinds(["job.result", "PIN"]) == {"job": ["result"], "board": ["pin"]}
    assert chosen_kinds(["decision"]) == {"board": ["decision"]}
