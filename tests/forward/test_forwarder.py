"""The command as a process, between a real gateway and a receiver on loopback."""

import json
import signal

import pytest

from benchmarks.forward_chaos import chaos, findings
from tests.support.boards import batch
from tests.support.cluster import eventually
from tests.support.command import command
from tests.support.jobs import quick
from tests.support.receiver import SECRET

pytestmark = pytest.mark.slow
WRITER, READER = "writer-token-0123456789", "reader-token-0123456789"


def cancel_a_job(gateway):
    """Makes an event with no need of a worker, and returns the job's id."""
    with gateway.client() as client:
        return client.submit(quick()).cancel().id


def wait_for(receiver, text):
    eventually(lambda: any(text.encode() in each.body for each in receiver.requests))


def field(receiver, name):
    return [each.json.get(name) for each in receiver.requests]


def test_a_read_only_token_forwards_each_outcome_once(cluster, receiver, other_receiver, tmp_path):
    (tokens := tmp_path / "tokens").write_text(f"{WRITER}\n{READER},read-only\n")
    cluster.worker()
    gateway = cluster.gateway("--data-dir", cluster.folder, "--token-file", tokens)
    variables = {
        "EVENHAND_TOKEN": READER,
        "EVENHAND_WEBHOOK": f"{receiver.url}/hush",
        "EVENHAND_WEBHOOK_SECRET": SECRET,
        "EVENHAND_SLACK": f"{other_receiver.url}/hush",
    }
    forwarder = cluster.forwarder(gateway, variables=variables)
    with gateway.client(token=WRITER) as client:
        board = client.board("chat")
        board.set(baseline="old")
        board.add(batch(1, rate=0.1, prompts=200))
        assert board.gate("new", labels={"commit": "abc"}).decision == "fail"
        # Labels alone do not make it a board's refit.
        job = client.submit(quick(), labels={"board": "chat", "revision": "1"})
        wait_for(receiver, job.id)
        wait_for(receiver, "Gate FAILED")
        wait_for(other_receiver, "Gate FAILED for 'new' against 'old' on the board 'chat'")
    assert sorted(field(receiver, "type")) == [
        "evenhand.board.decision",
        "evenhand.board.result",
        "evenhand.job.result",
    ]
    assert not any("." in each for each in field(receiver, "id"))  # As Standard Webhooks asks.
    assert forwarder.stop(signal.SIGTERM) == 0
    kept = forwarder.log + (cluster.folder / "state.json").read_text()
    assert [each for each in ("hush", receiver.url, SECRET, READER) if each in kept] == []

    variables["EVENHAND_TOKEN"] = "another-token-0123456789"
    refused = cluster.forwarder(gateway, variables=variables, ready="")
    assert (refused.process.wait(60), "token" in refused.log) == (4, True)
    assert "Traceback" not in refused.log


def test_each_destination_keeps_its_own_place(cluster, receiver, other_receiver):
    gateway = cluster.gateway()  # It keeps no boards.
    flags = ["--kind", "cancellation,decision", "--webhook", receiver.url]
    cancel_a_job(gateway)
    first = cluster.forwarder(gateway, *flags)
    first.stop()
    assert "keeps no boards" in first.log

    # The first start saved the present. Slack is new, and the webhook is now dead.
    while_stopped, receiver.status = cancel_a_job(gateway), 404
    second = cluster.forwarder(gateway, *flags, "--slack", other_receiver.url)
    latest = cancel_a_job(gateway)
    wait_for(other_receiver, latest)
    wait_for(receiver, while_stopped)
    assert (len(other_receiver.requests), set(field(receiver, "subject"))) == (1, {while_stopped})

    second.stop()
    receiver.status = 200
    receiver.requests.clear()
    third = cluster.forwarder(gateway, *flags)
    wait_for(receiver, latest)
    assert field(receiver, "subject")[-2:] == [while_stopped, latest]
    assert "a slack URL that is not given now" in third.log


def test_a_gap_in_jobs_is_announced_and_what_is_left_follows(cluster, receiver):
    gateway = cluster.gateway()
    forwarder = cluster.forwarder(gateway, "--kind", "cancellation", "--webhook", receiver.url)
    forwarder.stop()
    cancel_a_job(gateway)
    redis = cluster.connect()
    for key in redis.keys("*:events"):
        redis.xtrim(key, maxlen=0, approximate=False)
    kept = cancel_a_job(gateway)
    forwarder.start()
    wait_for(receiver, kept)
    assert field(receiver, "type") == ["evenhand.job.gap", "evenhand.job.cancellation"]
    assert "MISSED" in forwarder.log


def test_a_gap_in_boards_is_announced_and_what_is_left_follows(cluster, receiver, tmp_path):
    gateway = cluster.gateway("--data-dir", tmp_path / "boards")
    forwarder = cluster.forwarder(gateway, "--kind", "settings", "--webhook", receiver.url)
    with gateway.client() as client:
        for name in ("one", "two", "three"):
            client.board(name).set(baseline="old")
        wait_for(receiver, "'three'")
        forwarder.stop()
        gateway.stop()
        (tmp_path / "boards").rename(tmp_path / "lost")
        gateway.start().ready()
        client.board("four").set(baseline="old")
    forwarder.start()
    wait_for(receiver, "'four'")
    assert field(receiver, "type")[-2:] == ["evenhand.board.gap", "evenhand.board.settings"]


def test_it_waits_for_a_gateway_that_is_down_at_the_start(cluster, receiver):
    gateway = cluster.gateway()
    gateway.stop()
    flags = ["--kind", "cancellation", "--webhook", receiver.url]
    forwarder = cluster.forwarder(gateway, *flags, ready="cannot reach")
    gateway.start().ready()
    eventually(lambda: "Forwarding from" in forwarder.log)
    wait_for(receiver, cancel_a_job(gateway))

    forwarder.stop()
    state = json.loads((file := cluster.folder / "state.json").read_text())
    next(iter(state["destinations"].values()))["job"] = "nonsense"
    file.write_text(json.dumps(state))
    common = ["forward", "--server", gateway.address, "--webhook", receiver.url]
    assert "is damaged" in command(*common, "--state", file).stderr
    assert "--kind names only events of boards" in command(*common, "--kind", "decision").stderr


def test_through_kills_every_event_arrives_in_order():
    made, received = chaos(events=60, kills=3)
    assert set(made) == {"forwarder", "gateway", "receiver"}
    for arrivals in received.values():
        assert [each for each in findings(arrivals, 60) if each[1] != each[2]] == []


def test_a_board_that_was_deleted_unread_is_a_gap_and_repeats_nothing(cluster, receiver):
    gateway = cluster.gateway("--data-dir", cluster.folder)
    with gateway.client() as client:
        client.board("before").set(baseline="old")
        forwarder = cluster.forwarder(gateway, "--kind", "settings", "--webhook", receiver.url)
        forwarder.stop()
        for name in ("first", "deleted", "last"):
            client.board(name).set(baseline="old")
        client.board("deleted").delete()
    forwarder.start()
    wait_for(receiver, "'last'")
    assert field(receiver, "subject") == ["first", None, "last"]
    assert field(receiver, "type")[1] == "evenhand.board.gap"
