"""Windows and exclusions on the command line and in policy files."""

import json
import shlex

import pytest

from tests.support.arenas import arena, kept_by_hand, rows_of
from tests.support.command import command

COLUMNS = arena(1500)
POLICY = """
[fit]
baseline = "m0"
since = 2026-03-01
until = "2026-05-31"
exclude_model = "m3"
exclude_judge = ["retired"]
exclude_voter = ["v7", "v1"]
"""
SENTENCE = f"Left out {(~kept_by_hand(COLUMNS)).sum():,} votes: "
GATE = ("gate", "votes.csv", "--candidate", "m1")


@pytest.fixture(autouse=True)
def _files(repo):
    rows_of(COLUMNS).write(repo / "votes.csv")
    (repo / "evenhand.toml").write_text(POLICY)


@pytest.mark.parametrize("style", ["table", "csv", "markdown", "junit"])
def test_every_format_of_a_gate_says_what_was_left_out(repo, style):
    assert SENTENCE in command(*GATE, "--format", style, "--report", "gate.html").stdout
    assert SENTENCE in (repo / "gate.html").read_text()


def test_a_fit_and_the_losses_follow_the_policy_and_say_so(repo):
    assert SENTENCE in command("fit", "votes.csv", "--report", "fit.html").stdout.replace("\n", "")
    assert SENTENCE in (repo / "fit.html").read_text()
    assert SENTENCE in command("fit", "votes.csv", "--format", "csv").stderr
    losses = command("losses", *GATE[1:], "--baseline", "m0", "--format", "json")
    assert json.loads(losses.stdout)["left_out"].startswith(SENTENCE)


def test_a_flag_that_excludes_more_or_moves_the_window_is_recorded_as_loosening():
    def gate(*flags):
        return json.loads(command(*GATE, "--format", "json", *flags).stdout)

    assert gate("--exclude-voter", "v1", "--since", "2026-03-01")["loosened"] == []
    decision = gate("--exclude-voter", "v2", "--exclude-voter", "v1", "--since", "2026-04-01")
    assert decision["settings"]["exclude_voter"] == ["v1", "v2", "v7"]
    assert decision["loosened"] == [
        "since is '2026-04-01', not the policy's '2026-03-01'",
        "exclude_voter adds 'v2', which the policy does not exclude",
    ]


def test_a_board_takes_them_from_a_policy_and_must_keep_to_it():
    command("board", "add", "arena", "votes.csv")
    assert command("board", "set", "arena", "--config", "evenhand.toml").returncode == 0
    gate = ("board", "gate", "arena", "--candidate", "m1")
    assert SENTENCE in command(*gate).stdout
    assert SENTENCE in command("board", "history", "arena").stdout
    changed = command("board", "set", "arena", "--exclude-voter", "v2")
    assert "exclude_voter no longer has 'v1', 'v7'" in changed.stderr
    assert "not fitted with the exclude_voter of evenhand.toml" in command(*gate).stderr


def test_a_policy_with_a_wrong_date_is_refused_by_name(repo):
    (repo / "evenhand.toml").write_text('[fit]\nsince = "last month"')
    assert "evenhand.toml: since is 'last month'" in command("fit", "votes.csv").stderr


def test_the_losses_command_of_a_gate_reads_the_same_votes_on_a_later_day():
    flags = "--baseline", "m2", "--until", "1h", "--exclude-voter", "v2", "--at-least", "0.9"
    printed = command(*GATE, *flags).stdout.splitlines()
    (words,) = (shlex.split(line) for line in printed if "evenhand losses" in line)
    assert "1h" not in words
    assert json.loads(command(*words[1:], "--format", "json").stdout)["left_out"] in printed
