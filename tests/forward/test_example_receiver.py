"""The receiver that the manual tells users to start from."""

import json
import sys
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

from standardwebhooks import Webhook

from tests.support import ROOT
from tests.support.cluster import Process, free_port

SECRET, OTHER_SECRET = "whsec_" + "a" * 32, "whsec_" + "b" * 32


def signed(text, secret=SECRET, age=timedelta()):
    body = json.dumps({"id": text, "type": "evenhand.board.decision", "data": {"text": text}})
    time = datetime.now(UTC) - age
    return body, {
        "webhook-id": text,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": Webhook(secret).sign(text, time, body),
    }


def test_it_prints_only_rightly_signed_events_and_each_once(tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def status_of(body, headers):
        connection = HTTPConnection(address, timeout=30)
        try:
            connection.request("POST", "/", body.encode(), headers)
            return connection.getresponse().status
        finally:
            connection.close()

    body, headers = signed("FAILED")
    refused = [
        (body, {}),
        (body, headers | {"webhook-signature": "nonsense"}),
        (body.replace("FAILED", "PASSED"), headers),
        signed("PASSED", OTHER_SECRET),
        signed("PASSED", age=timedelta(hours=1)),
    ]
    command = [sys.executable, ROOT / "examples/receiver.py", address]
    receiver = Process(command, tmp_path / "log", "Listening", {"EVENHAND_WEBHOOK_SECRET": SECRET})
    try:
        receiver.ready()
        assert [status_of(*post) for post in refused] == [401] * 5
        assert [status_of(body, headers) for _ in range(2)] == [204, 204]
    finally:
        receiver.stop()
    verified = [line for line in receiver.log.splitlines() if line.startswith("Verified")]
    assert verified == ["Verified evenhand.board.decision: FAILED"]
