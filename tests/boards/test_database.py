"""The database itself: versions, limits, names, and many writers."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import evenhand as eh
from evenhand_server.boards import locking, retention, schema
from evenhand_server.boards.database import Database
from tests.support.boards import assert_same, batch, undated
from tests.support.cluster import free_port
from tests.support.command import command
from tests.support.postgres import PASSWORD, program

# Adds every fourth model's votes as a batch, through a gateway or straight to a database.
ADDER = """
import sys, evenhand as eh, polars as pl
file, place, turn = sys.argv[1:]
board = eh.open_board("alpaca", place) if "://" in place else eh.Client(place).board("alpaca")
for part in pl.read_parquet(file).partition_by("model_a")[int(turn) :: 4]:
    board.add(eh.read(part))
"""


def add_at_once(file, places):
    script = [sys.executable, "-c", ADDER, file]
    adders = [subprocess.Popen([*script, place, str(n)]) for n, place in enumerate(places)]
    assert [adder.wait(120) for adder in adders] == [0] * 4


@pytest.mark.slow
def test_real_votes_from_four_processes_show_what_fit_prints(data, database, cluster):
    file = data / "alpacaeval2.parquet"
    if database.startswith("sqlite"):
        places, where = [database] * 4, ["--database", database]
    else:
        cluster.worker()
        places = [cluster.gateway("--database", database).address for _ in range(2)] * 2
        where = ["--server", places[0]]
    add_at_once(file, places)
    shown = command("board", "show", "alpaca", "--format", "json", *where)
    assert_same(shown.stdout, eh.run_local(eh.Fit(eh.read(file))))
    events = json.loads(command("board", "history", "alpaca", "--format", "json", *where).stdout)
    kinds = [event["kind"] for event in events["events"]]
    assert (kinds.count("batch"), kinds[-1]) == (57, "result")


def test_racing_writers_make_one_database_one_board_and_one_batch(database):
    def add(_):
        return eh.open_board("chat", database).add(batch(0), request_id="same").number

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(add, range(4))) == [1] * 4


def test_an_add_that_races_a_deletion_makes_the_board_again(postgres, monkeypatch):
    board, create = eh.open_board("chat", postgres.new_database()), locking._create

    def create_too_late(*arguments):
        monkeypatch.setattr(locking, "_create", create)
        board.add(batch(0))
        create(*arguments)
        board.delete()

    monkeypatch.setattr(locking, "_create", create_too_late)
    assert board.add(batch(1)).number == 1
    assert undated(board.export()) == batch(1)


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
def test_writers_share_a_database_of_any_encoding_with_or_without_a_pooler(
    request, server, encoding
):
    url = request.getfixturevalue(server).new_database(encoding)

    def add(number):
        return eh.open_board("café 日本", url).add(batch(number, prompts=2)).number

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(add, range(8))) == list(range(1, 9))
    pooled = Database(url, pooled=True)
    for _ in range(12):  # psycopg would prepare a statement that it has run five times.
        with pooled.writing() as sql:
            assert locking.find_board(sql, "café 日本", lock=True).batch_count == 8
    pooled.close()


def test_a_local_call_gives_up_at_its_timeout_while_the_database_is_locked(database):
    board = eh.open_board("chat", database)
    board.add(batch(0))
    with Database(database).writing() as sql:
        locking.find_board(sql, "chat", lock=True)
        for call in (board.result, board.history, partial(board.set, baseline="old")):
            with pytest.raises(eh.JobTimeoutError):
                call(timeout=0.1)
    assert board.result(timeout=60).votes == 200


def test_opening_gives_up_on_a_database_that_is_frozen_behind_a_pooler(
    postgres, pgbouncer, monkeypatch
):
    url = pgbouncer.new_database()
    Database(url)
    monkeypatch.setattr("evenhand_server.boards.database.WAIT_SECONDS", 0.2)
    with postgres.frozen(), pytest.raises(eh.UnavailableError, match="did not answer"):
        eh.open_board("chat", url)


def test_old_results_expire_unless_a_decision_or_a_pin_rests_on_them(database, monkeypatch):
    def refit(number):
        board.add(batch(number))
        return board.result()

    def expired():
        results = board.history(kinds="result")
        assert all(e.result.expired != bool(e.result.places) for e in results)
        return [event.revision for event in results if event.result.expired]

    board = eh.open_board("chat", database)
    board.set(baseline="old")
    first = refit(0)
    refit(1)
    board.gate("new")
    refit(2)
    pinned = board.pin().revision - 1
    board.unpin()
    refit(3)
    refit(4)
    before = board.history()
    assert (expired(), board.history(kinds="decision")[0].revision, pinned) == ([], 3, 4)

    monkeypatch.setenv("EVENHAND_MAX_BOARD_RESULTS", "2")
    monkeypatch.setattr(retention, "MOST_AT_ONCE", 3)
    board = eh.open_board("chat", database)
    refit(5)
    assert expired() == [2]
    refit(6)
    assert expired() == [2, 7, 8]
    assert [e.cursor for e in board.history()[: len(before)]] == [e.cursor for e in before]
    assert_same(board.result(revision=2), first)
    where = "--database", database
    assert command("board", "history", "chat", *where).stdout.count("have expired") == 3
    assert "3 expired results" in command("board", "history", "chat", "--model=new", *where).stderr


def test_the_migrations_give_the_tables_that_the_code_uses(database):
    with Database(database).reading() as sql:
        assert compare_metadata(MigrationContext.configure(sql), schema.metadata) == []


def test_deleting_leaves_nothing_but_the_positions_and_kinds_of_events(database):
    board = eh.open_board("chat", database)
    board.add(batch(0))
    board.pin()
    board.delete()
    with Database(database).reading() as sql:
        left = {t.name: sql.execute(t.select()).all() for t in schema.metadata.sorted_tables}
    positions = sorted(left.pop("board_feed"))
    assert list(left.values()) == [[]] * 7
    assert [row.kind for row in positions] == ["batch", "result", "pin", "deletion"]
    assert "chat" not in str(positions)


def test_a_database_of_a_later_version_is_refused_untouched(database, tmp_path):
    board = eh.open_board("chat", database)
    board.add(batch(0))
    opened = Database(database)
    with opened.writing() as sql:
        sql.execute(sa.text("UPDATE alembic_version SET version_num = 'evenhand_99'"))

    def contents():
        with opened.reading() as sql:
            rows = [sql.execute(table.select()).all() for table in schema.metadata.sorted_tables]
        return rows, [file.read_bytes() for file in tmp_path.glob("boards.sqlite*")]

    before = contents()
    for use in (lambda: eh.open_board("chat", database), lambda: board.add(batch(1))):
        with pytest.raises(eh.ServiceError, match="evenhand_99") as refusal:
            use()
        assert (refusal.value.reason, PASSWORD in str(refusal.value)) == ("UPGRADE_NEEDED", False)
    assert contents() == before


def test_a_backup_as_the_manual_makes_it_restores_the_board(database, postgres, tmp_path):
    board = eh.open_board("chat", database)
    board.add(batch(0))
    board.gate("new", baseline="old")
    history = board.history()
    if database.startswith("sqlite"):
        restored = tmp_path / "backup.sqlite"
        backup = (
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))"
        )
        subprocess.run(
            [sys.executable, "-c", backup, tmp_path / "boards.sqlite", restored], check=True
        )
    else:
        restored, dump = postgres.new_database(), tmp_path / "boards.dump"
        subprocess.run([program("pg_dump"), "-Fc", "-f", dump, database], check=True)
        subprocess.run([program("pg_restore"), "--no-owner", "-d", restored, dump], check=True)
    board.add(batch(1))
    lost = board.history()[-1].cursor
    again = eh.open_board("chat", restored)
    assert (again.history(), undated(again.export())) == (history, batch(0))
    again.add(batch(2))
    with pytest.raises(eh.NotFoundError, match="deleted or restored"):
        again.watch(after=lost)


@pytest.mark.parametrize(
    ("limit", "value"),
    [("BOARDS", 1), ("BATCHES", 1), ("VOTES", 399), ("MODELS", 2), ("BATCH_BYTES", 1000)],
)
def test_limits_are_refused(database, monkeypatch, limit, value):
    eh.open_board("chat", database).add(batch(0))
    monkeypatch.setenv(f"EVENHAND_MAX_{limit}", str(value))
    board = eh.open_board("code" if limit == "BOARDS" else "chat", database)
    with pytest.raises(eh.InputError, match=f"EVENHAND_MAX_{limit}"):
        board.add(batch(1, candidate="third"))
    assert eh.open_board("chat", database).status().revision == 1


@pytest.mark.parametrize("name", ["", "..", "a/b", "x" * 101, "a\0", "a\n", "a ", "-a", 5, "Chat"])
def test_an_unfit_name_is_refused(tmp_path, name):
    eh.open_board("chat", tmp_path / "db").add(batch(0))
    with pytest.raises(eh.InputError, match=r"cannot be called|letter case"):
        eh.open_board(name, tmp_path / "db").add(batch(0))


@pytest.mark.parametrize(
    "location",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:x@hunter2@127.0.0.1/db",
        "postgresql://me:x@127.0.0.1/hunter2@127.0.0.1/db",
        "postgresql:/me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "postgres://me:hunter2@127.0.0.1:{port}/db",
        "sqlite://",
        "votes.csv",
    ],
)
def test_an_unusable_database_is_named_without_its_password(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    shutil.copy(__file__, "votes.csv")
    with pytest.raises(eh.EvenhandError, match="database") as refusal:
        eh.open_board("chat", location.format(port=free_port()))
    assert "hunter2" not in str(refusal.value)
    assert [file.name for file in tmp_path.iterdir()] == ["votes.csv"]
