"""`evenhand board`, as typed."""

import json

import pytest
from typer.testing import CliRunner

import evenhand as eh
from evenhand._cli import app
from tests.support.boards import batch, undated
from tests.support.cluster import EVENHAND


@pytest.fixture(params=["local", "gateway"])
def board(request, tmp_path, monkeypatch):
    """Runs a board command on a board of the test's own. The default database is a new one."""
    monkeypatch.chdir(tmp_path)
    if request.param == "gateway":
        monkeypatch.setenv("EVENHAND_SERVER", request.getfixturevalue("service").address)
    for number, rate in enumerate((0.85, 0.05)):
        batch(number, rate, 150).write(f"{number}.csv")

    def run(command, *arguments, **options):
        name = [] if command == "list" else [tmp_path.name]
        words = ["board", command, *name, *arguments]
        return CliRunner().invoke(app, words, catch_exceptions=False, **options)

    return run


def test_from_the_first_batch_to_a_gate_and_back(board):
    added = board(
        "add", "0.csv", "--baseline", "old", "--request-id", "77", "--label", "commit=\x1b1"
    )
    assert "Batch 1" in added.stdout
    assert board("gate", "--candidate", "new").exit_code == 0
    board("add", "1.csv")
    decided = board(
        "gate", "--candidate", "new", "--no-anytime", "--at-least", "0.6", "--format", "json"
    )
    assert (decided.exit_code, json.loads(decided.stdout)["anytime"]) == (1, False)
    assert "Batch 2" in board("retract", "2").stdout
    assert (
        board("show").stdout
        == CliRunner().invoke(app, ["fit", "0.csv", "--baseline", "old"]).stdout
    )

    history = board("history").stdout
    assert all(word in history for word in ("commit=\\x1b1", "PASS", "FAIL", "retraction"))
    assert board("history", "--model", "new", "--format", "csv").stdout.count(",new,") >= 3
    board("export", "--output", "back.parquet")
    assert undated(eh.read("back.parquet")) == eh.read("0.csv")
    assert len(board("export", "--batch", "2").stdout.splitlines()) == 601
    assert "Batch 1" in board("retract", "--request-id", "77").stdout


def test_settings_are_set_shown_and_reset(board):
    board("set", "--control", "none", "--per-judge", "--ridge", "0")
    board("add", "0.csv")
    assert "controls=none; per_judge=yes; ridge=0.0" in board("set").stdout
    assert "with ridge=0.0" in board("set", "--reset", "control,per-judge").stdout
    board("pin")
    assert "is pinned" in board("set").stdout
    board("unpin")
    assert "is pinned" not in board("set").stdout


def test_deleting_asks_first(board, tmp_path):
    board("add", "0.csv")
    for answer in ("", "n\n"):
        with pytest.raises(eh.InputError, match="nothing was deleted"):
            board("delete", input=answer)
    assert tmp_path.name in board("list").stdout
    board("delete", input="y\n")
    assert tmp_path.name not in board("list", "--format", "json").stdout


@pytest.mark.slow
def test_watch_prints_a_line_an_event(cluster, service, client):
    client.board("watched").add(batch(0))
    words = ["board", "watch", "watched", "--after", "beginning", "--server", service.address]
    assert "200 votes  'new' is first" in cluster.spawn([*EVENHAND, *words], "first").ready().log


def test_a_rerun_of_an_add_leaves_a_later_baseline(board):
    add = ("add", "0.csv", "--baseline", "old", "--request-id", "run")
    board(*add)
    board("set", "--baseline", "new")
    assert "stays 'new'" in board(*add).stderr
    assert "new" in board("set").stdout
