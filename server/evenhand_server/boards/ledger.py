"""Finds a board, takes its lock, and appends to its history."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row
from sqlalchemy.dialects import postgresql, sqlite

from evenhand._core.errors import InputError, NotFoundError
from evenhand._core.text import gist, listed, quoted
from evenhand._core.votes.columns import as_count
from evenhand._core.wire.protocol import CHANGES, check_board_name
from evenhand.v1.boards_pb2 import BoardEvent, Entry
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.admission import check_header
from evenhand_server.boards.database import Database
from evenhand_server.boards.schema import boards, events, pack, unpack
from evenhand_server.limits import Limits


def look_for(sql: Connection, name: str, lock: bool = False) -> Row[Any] | None:
    check_board_name(name)
    query = boards.select().where(boards.c.name_gist == gist(name))
    board = sql.execute(query.with_for_update() if lock else query).first()
    if board and board.name != name:  # Or a slip would split a board's votes in silence.
        raise InputError(
            f"there is a board {quoted(board.name)}, and {quoted(name)} differs from that only in "
            "letter case or form; spell it alike, or choose another name"
        )
    return board


def find(sql: Connection, name: str, lock: bool = False, board_id: str | None = None) -> Row[Any]:
    """The board's row. With `board_id`, it must still be that same board."""
    board = look_for(sql, name, lock)
    if board is None or board_id not in (None, board.id):
        names = listed(sql.scalars(sa.select(boards.c.name).order_by(boards.c.name))) or "none"
        raise NotFoundError(
            f"there is no board {quoted(name)}; there are {names}", "BOARD_NOT_FOUND"
        )
    return board


def change_at(sql: Connection, board: Row[Any], revision: int) -> BoardEvent:
    """The event that made a revision."""
    if not 0 < revision <= board.revision:
        raise InputError(f"revision is {revision}; the board has 1 to {board.revision}")
    mine = events.c.board_id == board.id, events.c.revision == revision, events.c.kind.in_(CHANGES)
    if (data := sql.scalar(sa.select(events.c.data).where(*mine))) is None:
        raise NotFoundError(f"the board {quoted(board.name)} was deleted", "BOARD_NOT_FOUND")
    return unpack(BoardEvent, data)


def made_by(sql: Connection, board: Row[Any], request_id: str) -> BoardEvent | None:
    mine = events.c.board_id == board.id, events.c.request == _hashed(request_id)
    data = sql.scalar(sa.select(events.c.data).where(*mine)) if request_id else None
    return unpack(BoardEvent, data) if data else None


def reused(request_id: str) -> InputError:
    message = f"request_id {quoted(request_id)} was used for other content; choose a new one"
    return InputError(message, "REQUEST_ID_REUSED")


class Ledger:
    """One request's turn at a board. `board` is its row, which nobody else can change meanwhile."""

    def __init__(self, sql: Connection, board: Row[Any], entry: Entry, submitter: str) -> None:
        self.sql, self.board, self.entry, self._submitter = sql, board, entry, submitter

    def earlier(self, kind: str) -> BoardEvent | None:
        """The event, if this request has been made before."""
        event = made_by(self.sql, self.board, self.entry.request_id)
        if event and event.kind != kind:
            raise reused(self.entry.request_id)
        return event

    def update(self, **values: Any) -> None:
        change = boards.update().where(boards.c.id == self.board.id).values(**values)
        self.board = self.sql.execute(change.returning(boards)).one()

    def change(self, event: BoardEvent, **values: Any) -> BoardEvent:
        """Make a new revision, with these `values` in the board's row."""
        now = time.time()
        self.update(
            revision=self.board.revision + 1,
            changed_at=now,
            stale_since=self.board.stale_since or now,
            failures=0,
            retry_at=0,
            **values,
        )
        board = self.board
        totals = BoardEvent(
            revision=board.revision, votes=as_count(board.total_weight), batches=board.batch_count
        )
        return self.record(event, resting_on=totals)

    def record(self, event: BoardEvent, resting_on: BoardEvent) -> BoardEvent:
        """Append an event, with the revision and totals of the change that it rests on."""
        self.update(last_event=self.board.last_event + 1)
        event.revision, event.votes = resting_on.revision, resting_on.votes
        event.batches, event.submitter = resting_on.batches, self._submitter
        event.labels.update(self.entry.labels)
        event.time.GetCurrentTime()
        # The random part tells this event from another of its number, as after a restore.
        event.cursor = f"{self.board.last_event}-{secrets.token_hex(6)}"
        row = {
            "board_id": self.board.id,
            "number": self.board.last_event,
            "kind": event.kind,
            "revision": event.revision,
            "request": _hashed(self.entry.request_id),
            "data": pack(event),
        }
        self.sql.execute(events.insert(), row)
        return event


@contextmanager
def ledger_of(
    database: Database,
    limits: Limits,
    entry: Entry,
    submitter: str = "",
    *,
    create: bool = False,
    board_id: str | None = None,
) -> Iterator[Ledger]:
    """All that is done with it takes effect together, or not at all."""
    check_entry(entry, limits)
    with database.writing() as sql:
        if create and look_for(sql, entry.board, lock=True) is None:
            _create(sql, entry.board, limits)
        yield Ledger(sql, find(sql, entry.board, True, board_id), entry, submitter)


def check_entry(entry: Entry, limits: Limits) -> None:
    """Its id and labels have the limits of a job's."""
    check_board_name(entry.board)
    check_header(
        JobHeader(request_id=entry.request_id, labels=entry.labels, task=Task(fit=FitTask())),
        limits,
    )


def _create(sql: Connection, name: str, limits: Limits) -> None:
    count = sql.scalar(sa.select(sa.func.count()).select_from(boards)) or 0
    limits.check("max_boards", "the number of boards", count + 1)
    row: dict[str, Any] = {column.name: 0 for column in boards.c if not column.nullable}
    row |= {"id": secrets.token_hex(12), "name": name, "name_gist": gist(name)}
    row |= {"catalog": pack(Catalog()), "column_names": []}
    insert = (sqlite if sql.dialect.name == "sqlite" else postgresql).insert(boards)
    sql.execute(insert.on_conflict_do_nothing(), row)  # Another gateway may be as quick.


def _hashed(request_id: str) -> str | None:
    return hashlib.sha256(request_id.encode()).hexdigest() if request_id else None
