"""Retries against a real HTTP server. The pauses are recorded, and not waited for."""

import asyncio
import logging
import time
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from evenhand._forward import delivery
from evenhand._forward.destinations.otlp import PROTOBUF, Otlp
from evenhand._forward.destinations.slack import Slack
from evenhand._forward.destinations.webhook import Webhook
from evenhand._forward.notices import gap_notice
from tests.support.receiver import SECRET, Receiver

PRIVATE = "/T0KEN/hush?key=hush"


@pytest.fixture(autouse=True)
def _nothing_private_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    text = "".join(record.getMessage() for record in caplog.get_records("call"))
    assert [word for word in ("T0KEN", "hush", "127.0.0.1", SECRET) if word in text] == []


def deliver(destination, in_pause=lambda: None):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)
        in_pause()

    async def run():
        courier = delivery.Courier(destination, sleep)
        await courier.deliver(gap_notice("job", "1-0"))
        await courier.close()

    asyncio.run(run())
    return pauses


@pytest.mark.parametrize("kind", [Webhook, Slack, Otlp])
def test_no_refusal_drops_an_event(receiver, caplog, kind):
    statuses = [400, 401, 403, 404, 410, 413, 422, 429, 500, 503]
    receiver.answers += [(status, {}, f"Cannot POST {PRIVATE}".encode()) for status in statuses]
    pauses = deliver(kind(receiver.url + PRIVATE))
    assert len(receiver.requests) == len(statuses) + 1
    assert all(0.25 <= pause <= 60 for pause in pauses)
    assert "HTTP 410" in caplog.text


def test_a_retry_is_the_same_event(receiver):
    receiver.answers.append((500, {}, b""))
    deliver(Webhook(receiver.url, SECRET))
    first, second = receiver.requests
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])


def test_retry_after_is_kept_in_both_forms_and_nonsense_is_not(receiver):
    asked = ["nan", "-5", "soon", formatdate(0, usegmt=True), "120", "9" * 30]
    asked.append(formatdate(time.time() + 7200, usegmt=True))
    receiver.answers += [(429, {"Retry-After": each}, b"") for each in asked]
    *ignored, seconds, longest, date = deliver(Slack(receiver.url))
    assert all(0 < pause <= 4 for pause in ignored)
    assert (seconds, longest) == (120, delivery.LONGEST_RETRY_AFTER)
    assert 3600 < date <= 7200


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(receiver, other_receiver, caplog, status):
    receiver.answers.append((status, {"Location": other_receiver.url + PRIVATE}, b""))
    deliver(Webhook(receiver.url, SECRET))
    assert (len(receiver.requests), other_receiver.requests) == (2, [])
    assert "give the final URL" in caplog.text


def test_a_receiver_that_is_silent_is_tried_again(monkeypatch, caplog):
    monkeypatch.setattr(delivery, "SECONDS_A_TRY", 0.05)
    silent = Receiver()  # It listens, and answers only once it is entered.

    def wake():
        monkeypatch.setattr(delivery, "SECONDS_A_TRY", 30)
        silent.__enter__()

    assert len(deliver(Slack(silent.url + PRIVATE), wake)) == 1
    silent.__exit__()
    assert "no answer in" in caplog.text


def test_a_receiver_that_is_down_is_tried_again(caplog):
    with Receiver() as gone:
        later = []
    deliver(Slack(gone.url + PRIVATE), lambda: later.append(Receiver(gone.server_port).__enter__()))
    later[0].__exit__()
    assert len(later[0].requests) == 1
    assert "Connection refused" in caplog.text


def test_loopback_is_not_reached_through_a_proxy(receiver, other_receiver, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", other_receiver.url)
    deliver(Slack(receiver.url))
    assert (len(receiver.requests), other_receiver.requests) == (1, [])


def test_a_partial_success_is_logged_and_not_sent_again(receiver, caplog):
    partial = {"rejected_log_records": 1, "error_message": "too old for T0KEN and hush2"}
    body = ExportLogsServiceResponse(partial_success=partial).SerializeToString()
    receiver.answers.append((200, {"Content-Type": PROTOBUF}, body))
    assert deliver(Otlp(receiver.url + "/T0KEN", "key=hush2")) == []
    assert "rejected it" in caplog.text
    assert "too old" in caplog.text


def test_an_answer_that_is_not_a_collectors_is_no_delivery(receiver):
    receiver.answers += [(200, {"Content-Type": kind}, b"<p>") for kind in ("text/html", PROTOBUF)]
    assert len(deliver(Otlp(receiver.url))) == 2
