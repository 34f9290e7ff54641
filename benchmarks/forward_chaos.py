"""Forwards events while the forwarder, the gateway and the receiver are killed.

The arguments are the numbers of events and of kills. Half are jobs' results, and half decisions.
"""

import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, groupby

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks import Webhook

from benchmarks.common import Scorecard
from tests.support.boards import batch
from tests.support.cluster import Cluster, eventually, free_port
from tests.support.jobs import quick
from tests.support.receiver import SECRET, recorded

DESTINATIONS = ("webhook", "slack", "otlp")


def read(request):
    """The destination, the event's number and its id. The standards' own libraries parse it."""
    if request.path == "/webhook":
        Webhook(SECRET).verify(request.body, request.headers)
        event = from_http_event(HTTPMessage(request.headers, request.body))
        assert event.get_id() == request.headers["webhook-id"]
        return "webhook", int(event.get_data()["labels"]["n"]), event.get_id()
    if request.path == "/slack":  # It has no id, so a repeat must have the same text.
        text = request.json["text"]
        return "slack", int(text.rpartition("'n=")[2].rstrip("'.")), text
    (logs,) = ExportLogsServiceRequest.FromString(request.body).resource_logs
    (record,) = logs.scope_logs[0].log_records
    facts = {each.key: each.value.string_value for each in record.attributes}
    return "otlp", int(facts["evenhand.label.n"]), facts["log.record.uid"]


def chaos(events, kills, seed=0):
    """The kills that were made, and each destination's (number, id) pairs as they arrived."""
    dice, made, port = random.Random(seed), Counter(), free_port()
    with Cluster() as cluster, ThreadPoolExecutor(1) as thread:
        (file := cluster.folder / "received").touch()
        cluster.worker()
        gateway = cluster.gateway("--data-dir", cluster.folder)
        client = gateway.client(retry_for=120)
        board = client.board("chat")
        board.add(batch(1))
        board.result(baseline="old")
        command = [sys.executable, "-m", "tests.support.receiver", port, file]
        url = f"http://127.0.0.1:{port}"
        victims = {
            "receiver": cluster.spawn(command, "Receiving").ready(),
            "forwarder": cluster.forwarder(
                gateway,
                *("--webhook", f"{url}/webhook", "--slack", f"{url}/slack", "--otlp", url),
                *("--kind", "job.result,decision"),
                variables={"EVENHAND_WEBHOOK_SECRET": SECRET},
            ),
            "gateway": gateway,
        }

        def make(numbers):
            for n in numbers:
                if n % 2:
                    board.gate("new", baseline="old", labels={"n": str(n)})
                else:
                    client.run(quick(), labels={"n": str(n)})

        for turn, name in zip(range(kills), cycle(victims)):
            numbers = range(turn * events // kills, (turn + 1) * events // kills)
            due = file.read_bytes().count(b"\n") + dice.randint(1, 2 * len(numbers))
            making = thread.submit(make, numbers)
            eventually(lambda due=due: file.read_bytes().count(b"\n") >= due, 120)
            victims[name].stop()
            victims[name].start().ready()
            made[name] += 1
            making.result()
        client.close()

        # A stream is in order, so once its last event has come, any that is absent was lost.
        last = {(name, n) for name in DESTINATIONS for n in (events - 2, events - 1)}
        eventually(lambda: file.read_bytes().count(b"\n") >= len(DESTINATIONS) * events, 120)
        eventually(lambda: last <= {read(each)[:2] for each in recorded(file)}, 120)
        arrivals = [read(each) for each in recorded(file)]
    return made, {name: [each[1:] for each in arrivals if each[0] == name] for name in DESTINATIONS}


def findings(arrivals, events):
    """What one destination's arrivals show, as (what, found, wanted)."""
    numbers = [n for n, _ in arrivals]
    streams = [[n for n, _ in groupby(n for n in numbers if n % 2 == odd)] for odd in (0, 1)]
    in_order = streams == [list(range(odd, events, 2)) for odd in (0, 1)]
    return [
        ("events that arrived", len(set(numbers)), events),
        ("in order", in_order, True),
        ("different ids", len({name for _, name in arrivals}), events),
        ("repeats under another id", len(set(arrivals)) - len(set(numbers)), 0),
    ]


def main(events=1000, kills=24):
    made, received = chaos(events, kills)
    with Scorecard() as card:
        card.add("Kills", dict(made))
        for name, arrivals in received.items():
            card.add(f"{name}, repeats", len(arrivals) - len(set(arrivals)))
            for what, found, wanted in findings(arrivals, events):
                card.add(f"{name}, {what}", found, str(wanted), found == wanted)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
