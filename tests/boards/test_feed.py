"""One stream of all boards' events, read straight from each kind of database."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import evenhand as eh
from evenhand._client.blocking.board import watch_boards
from evenhand._embedded import LocalTransport
from evenhand.v1.board_service_pb2 import WatchBoardsRequest
from evenhand.v1.boards_pb2 import BoardEvent, Entry
from evenhand_server.boards import feed, listing, positions, schema
from evenhand_server.boards.database import Database
from evenhand_server.boards.locking import lock_board
from evenhand_server.limits import Limits
from tests.support.boards import batch
from tests.support.cluster import eventually
from tests.support.postgres import program


@pytest.fixture
def opened(database):
    opened = Database(database, pooled=True)
    yield opened
    opened.close()


def locked(opened, name):
    return lock_board(opened, Limits(), Entry(board=name), create=True)


def write(opened, names, kind="decision"):
    """Adds an event to each of the boards, whose names are letters."""
    for name in names:
        with locked(opened, name) as board:
            board.add_revision(BoardEvent(kind=kind))


def delete(opened, name):
    with locked(opened, name) as board:
        board.delete()


def watch(opened, after="", kinds=()):
    return feed.FeedWatch(opened, WatchBoardsRequest(after=after, kinds=kinds))


def events_of(watcher):
    return [r.event for page in iter(watcher.read, []) for r in page if r.HasField("event")]


def boards_of(watcher):
    return "".join(event.board for event in events_of(watcher))


def gap_in(call):
    with pytest.raises(eh.NotFoundError) as refusal:
        call()
    assert refusal.value.reason == "CURSOR_EXPIRED"
    assert refusal.value.resume_after in str(refusal.value)
    return refusal.value


def test_a_watch_resumes_after_any_cursor_and_includes_later_boards(opened, monkeypatch):
    monkeypatch.setattr(feed, "PAGE", 2)
    empty = watch(opened).heartbeat().cursor
    write(opened, "ab")
    from_now = watch(opened)
    write(opened, "cabc")
    assert boards_of(from_now) == "cabc"
    events = events_of(watch(opened, eh.BEGINNING))
    assert events == events_of(watch(opened, empty))
    assert len({event.id for event in events}) == 6
    for read, event in enumerate(events, 1):
        assert events_of(watch(opened, event.cursor)) == events[read:]


def test_the_cursor_moves_past_other_kinds(opened):
    watcher = watch(opened)
    write(opened, "a")
    write(opened, "ab", "batch")
    event, heartbeat = watcher.read()
    assert (event.cursor, heartbeat) == (event.event.cursor, watch(opened).heartbeat())
    assert boards_of(watch(opened, event.cursor, ["batch"])) == "ab"


def test_an_event_is_the_same_in_every_stream_but_for_its_cursor(database):
    board, stream = eh.open_board("chat", database), watch_boards(LocalTransport(database), "", ())
    change = board.set(baseline="old")
    board.add(batch(0))
    event = next(stream)  # A local watch refits the board.
    first, _, own = board.history()
    assert (first, event.board, event.id) == (change, "chat", own.id)
    assert own == next(board.watch(after=eh.BEGINNING))
    event.cursor = own.cursor
    assert event == own
    rate, exact = event.result.places[0].vs_baseline, board.result().standing("new").vs_baseline
    assert (rate.estimate, rate.low, rate.high) == (exact.estimate, exact.low, exact.high)
    assert not rate.HasField("standard_error")
    board.set(baseline=None)
    board.result()
    assert [place.HasField("vs_baseline") for place in next(stream).result.places] == [False] * 2


def test_a_deletion_is_an_error_only_where_it_took_unread_events_of_the_chosen_kinds(opened):
    behind = watch(opened)
    write(opened, "axbxyc")
    level = watch(opened)
    write(opened, "x", "batch")
    delete(opened, "y")
    delete(opened, "x")
    write(opened, "x")
    assert boards_of(level) == "x"

    assert [response.event.board for response in behind.read()] == ["a"]
    gap = gap_in(behind.read)
    assert "3 events" in str(gap)
    assert gap_in(watch(opened, behind.heartbeat().cursor).read).resume_after == gap.resume_after
    assert boards_of(watch(opened, gap.resume_after)) == "bcx"

    delete(opened, "b")
    again = gap_in(lambda: events_of(watch(opened, gap.resume_after)))
    assert "1 event " in str(again)
    assert boards_of(watch(opened, again.resume_after)) == "cx"


def test_the_beginning_is_all_that_is_kept_even_across_a_reconnection(opened):
    write(opened, "axbxc")
    delete(opened, "x")
    watcher = watch(opened, eh.BEGINNING)
    opening, events = watcher.heartbeat().cursor, events_of(watcher)
    assert boards_of(watch(opened, opening)) == "abc"
    assert boards_of(watch(opened, events[0].cursor)) == "bc"
    delete(opened, "c")
    gap_in(lambda: events_of(watch(opened, opening)))


def test_after_a_restore_a_watch_resumes_with_what_was_written_since(
    database, opened, postgres, tmp_path
):
    write(opened, "ab")
    kept = watch(opened).heartbeat().cursor
    if database.startswith("sqlite"):
        copy = shutil.copy(tmp_path / "boards.sqlite", tmp_path / "backup.sqlite")
    else:
        copy, dump = postgres.new_database(), tmp_path / "boards.dump"
        subprocess.run([program("pg_dump"), "-Fc", "-f", dump, database], check=True)
        subprocess.run([program("pg_restore"), "--no-owner", "-d", copy, dump], check=True)
    write(opened, "cd")
    lost, restored = watch(opened).heartbeat().cursor, Database(copy)
    write(restored, "efg")
    gap = gap_in(lambda: watch(restored, lost))
    assert boards_of(watch(restored, gap.resume_after)) == "efg"
    assert boards_of(watch(restored, kept)) == "efg"


def test_a_cursor_from_elsewhere_is_refused(database, opened, tmp_path, monkeypatch):
    monkeypatch.setattr(positions.time, "time_ns", lambda: 10**18)  # So positions coincide.
    other = Database(tmp_path / "other.sqlite")
    write(other, "a")
    foreign = watch(other).heartbeat().cursor
    gap_in(lambda: watch(opened, foreign))
    write(opened, "ab", "settings")
    gap = gap_in(lambda: watch(opened, foreign))
    assert boards_of(watch(opened, gap.resume_after, ["settings"])) == "ab"

    board = eh.open_board("a", database)
    assert gap_in(lambda: watch(opened, board.history()[0].cursor)).resume_after == eh.BEGINNING
    with pytest.raises(eh.InputError, match="this board's own"):
        board.watch(after=foreign)
    for wrong in ("now", "all-1", f"all-{'9' * 30}-0", "1700000000000-0", f"{foreign}\n"):
        with pytest.raises(eh.InputError, match="cursor"):
            watch(opened, wrong)
    with pytest.raises(eh.InputError, match="kind"):
        watch(opened, kinds=["deletion"])


def test_a_clock_that_goes_back_hides_no_event(opened, monkeypatch):
    write(opened, "a")
    watcher = watch(opened)
    monkeypatch.setattr(positions.time, "time_ns", lambda: 1000)
    write(opened, "bc")
    assert boards_of(watcher) == "bc"


def test_a_live_watcher_misses_nothing_of_concurrent_writers(opened):
    watcher, seen = watch(opened), []
    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write, opened, names * 15) for names in ("ab", "ba", "c", "da")]
        while not all(writer.done() for writer in writers):
            seen += events_of(watcher)
        assert [writer.exception() for writer in writers] == [None] * 4
    seen += events_of(watcher)
    assert seen == events_of(watch(opened, eh.BEGINNING))
    for name, count in {"a": 45, "b": 30, "c": 15, "d": 15}.items():
        assert [e.revision for e in seen if e.board == name] == list(range(1, count + 1))


def test_a_slow_write_holds_up_no_other_board_and_takes_its_position_last(postgres):
    opened = Database(postgres.new_database())
    watcher = watch(opened)
    with locked(opened, "a") as slow:
        slow.add_revision(BoardEvent(kind="decision"))
        write(opened, "b")
        assert boards_of(watcher) == "b"
    assert boards_of(watcher) == "a"


def test_a_later_position_cannot_commit_first(postgres, monkeypatch):
    opened, append = Database(postgres.new_database()), positions.append
    has_position, may_commit, watcher = threading.Event(), threading.Event(), watch(opened)

    def append_and_wait(*arguments):
        monkeypatch.setattr(positions, "append", append)
        append(*arguments)
        has_position.set()
        may_commit.wait(60)

    def is_anyone_waiting():
        with opened.reading() as sql:
            return sql.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    monkeypatch.setattr(positions, "append", append_and_wait)
    monkeypatch.setattr(positions, "LONGEST_HOLD", "60s")
    with ThreadPoolExecutor(2) as threads:
        threads.submit(write, opened, "a")
        assert has_position.wait(60)
        second = threads.submit(write, opened, "b")
        eventually(lambda: second.done() or is_anyone_waiting())
        early = boards_of(watcher)
        may_commit.set()
    assert (early, boards_of(watcher)) == ("", "ab")


def test_a_writer_that_freezes_with_the_shared_lock_loses_it(postgres, monkeypatch):
    opened, append = Database(postgres.new_database()), positions.append

    def append_and_freeze(*arguments):
        append(*arguments)
        monkeypatch.undo()
        write(opened, "b")

    monkeypatch.setattr(positions, "append", append_and_freeze)
    monkeypatch.setattr(positions, "LONGEST_HOLD", "200ms")
    with pytest.raises(eh.UnavailableError):
        write(opened, "a")
    assert boards_of(watch(opened, eh.BEGINNING)) == "b"


def test_the_cached_listing_is_always_what_a_fresh_one_would_be(opened, monkeypatch):
    monkeypatch.setattr(listing, "MOST_NEWS", 4)
    cache = listing.ListingCache(opened)

    def fail(has_event):
        with locked(opened, "b") as board:
            board.update(failures=board.board.failures + 1, vote_count=1)
            if has_event:
                board.add_event(BoardEvent(kind="failure"), BoardEvent())

    def restore():
        with opened.writing() as sql:
            sql.execute(schema.boards.delete())
            sql.execute(schema.feed.delete())
        write(opened, "z")

    for change in (
        lambda: write(opened, "ab"),
        lambda: write(opened, "c"),
        lambda: write(opened, "aaaade"),
        lambda: delete(opened, "a"),
        lambda: fail(has_event=True),
        lambda: fail(has_event=False),
        restore,
    ):
        before = cache.read()
        change()
        after = cache.read()
        assert before != after == listing.ListingCache(opened).read()
        assert cache.read() is after
