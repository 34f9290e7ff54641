"""Flags and state files that cannot work. Each is refused before anything is sent."""

import json
import os
import sys

import pytest

from evenhand._core.errors import EvenhandError
from evenhand._forward.state import open_state
from tests.support.command import command

GOOD = {"evenhand_forward": 1, "server": "here:1", "destinations": {"slack-1": {"job": "1-0"}}}


@pytest.fixture
def forward(receiver):
    """Runs the command. The receiver's address also stands for a gateway, which is never called."""

    def run(words):
        server = receiver.url.removeprefix("http://")
        words = words.replace("URL", f"{receiver.url}/hush").split(" ")
        done = command("forward", "--server", server, *words)
        assert (done.returncode, receiver.requests) == (2, [])
        assert "hush" not in done.stdout + done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--kind result", "give --webhook, --slack or --otlp"),
        (
            "--slack URL --webhook-secret hush",
            "_SECRET) needs --webhook",
        ),
        ("--slack URL --otlp-headers a=hush", "needs --otlp"),
        ("--webhook URL --webhook-secret hush", "24 to 64 bytes"),
        ("--webhook URL --webhook-secret=", "24 to 64 bytes"),
        (f"--webhook URL --webhook-secret whsec_{'hush-é' * 9}", "24 to 64 bytes"),
        ("--otlp URL --otlp-headers hush", "--otlp-headers must"),
        ("--otlp URL --otlp-headers a=hush%0D%0Ab", "--otlp-headers must"),
        ("--slack hush", "--slack must be one URL"),
        ("--slack=", "--slack must be one URL"),
        ("--webhook ftp://127.0.0.1/hush", "--webhook must be one URL"),
        ("--webhook http://127.0.0.1:hush", "--webhook must be one URL"),
        ("--otlp http://[hush", "--otlp must be one URL"),
        ("--slack URL --slack URL", "give it once"),
        ("--slack URL --kind URL", "--kind takes result"),
        ("--slack URL --kind job.decision", "--kind takes result"),
        ("--slack URL --kind ,", "--kind takes result"),
        ("--slack URL --state URL", "--state takes a file"),
        ("--slack URL --state .", "not a file"),
        ("URL", "no flag before it"),
        ("--webhook --slack URL", "no flag before it"),
        ("--slackURL", "no flag before it"),
        ("--slak=URL", "No such option: --slak"),
    ],
)
def test_what_cannot_work_is_refused_by_name_and_no_secret_is_repeated(forward, words, message):
    assert message in forward(words)


def test_without_the_extra_it_says_how_to_get_it(forward, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("evenhand._forward.dest")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "standardwebhooks", None)
    assert "pip install '.[forward]'" in forward("--slack URL")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        (json.dumps(GOOD)[:-5], "damaged"),
        (json.dumps(GOOD | {"destinations": {"slack-1": {"job": 7}}}), "damaged"),
        (json.dumps(GOOD | {"destinations": {"slack-1": {"job": ""}}}), "damaged"),
        (json.dumps(GOOD | {"destinations": {"slack-1": {"jub": "1-0"}}}), "damaged"),
        (json.dumps({"evenhand_forward": 2}), "a newer Evenhand"),
        (json.dumps(GOOD), "follows the service at 'here:1'"),
    ],
)
def test_a_state_file_that_cannot_be_trusted_is_left_alone(forward, tmp_path, content, message):
    (file := tmp_path / "state.json").write_text(content)
    said = forward(f"--slack URL --state {file}")
    assert (message in said, str(file) in said, file.read_text()) == (True, True, content)


def test_a_second_forwarder_is_kept_out_even_through_a_link(forward, tmp_path):
    with open_state(None, "here:1") as state:
        (link := tmp_path / "link.json").symlink_to(state.path)
        assert "another forwarder" in forward("--slack URL")
        assert "another forwarder" in forward(f"--slack URL --state {link}")


def test_a_write_that_fails_leaves_the_last_state_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with open_state(tmp_path / "state.json", "here:1") as state:
        state.move("slack-1", "job", "1-0")
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(EvenhandError, match="No space left"):
            state.move("slack-1", "job", "2-0")
    assert json.loads(state.path.read_text()) == GOOD
    assert state.path.stat().st_mode & 0o777 == 0o600
