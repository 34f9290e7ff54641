"""Finds a board, takes its lock, and appends to its history."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row
from sqlalchemy.dialects import postgresql, sqlite

from evenhand._core.errors import InputError, NotFoundError
from evenhand._core.text import listed, name_key, quoted
from evenhand._core.votes.columns import as_count
from evenhand._core.wire.protocol import CHANGES, check_board_name
from evenhand.v1.boards_pb2 import BoardEvent, Entry
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.admission import check_header
from evenhand_server.boards import positions
from evenhand_server.boards.database import Database
from evenhand_server.boards.schema import boards, events, pack, unpack
from evenhand_server.fingerprint import request_id_reused, request_key
from evenhand_server.limits import Limits


def board_or_none(sql: Connection, name: str, lock: bool = False) -> Row[Any] | None:
    check_board_name(name)
    query = boards.select().where(boards.c.name_gist == name_key(name))
    board = sql.execute(query.with_for_update() if lock else query).first()
    if board and board.name != name:  # Or a typo would silently split a board's votes.
        raise InputError(
            f"there is a board {quoted(board.name)}, and {quoted(name)} differs from that only in "
            "letter case or form; spell it alike, or choose another name"
        )
    return board


def find_board(
    sql: Connection, name: str, lock: bool = False, board_id: str | None = None
) -> Row[Any]:
    """The board's row. With `board_id`, a board that was deleted and made again is not found."""
    board = board_or_none(sql, name, lock)
    if board is None or board_id not in (None, board.id):
        names = listed(sql.scalars(sa.select(boards.c.name).order_by(boards.c.name))) or "none"
        message = f"there is no board {quoted(name)}; there are {names}"
        raise NotFoundError(message, "BOARD_NOT_FOUND")
    return board


def stored_event(board: Row[Any], data: bytes) -> BoardEvent:
    """An event from its stored form, which has neither its board's name nor its id."""
    return _identified(board, unpack(BoardEvent, data))


def _identified(board: Row[Any], event: BoardEvent) -> BoardEvent:
    event.board, event.id = board.name, f"{board.id}-{event.cursor}"
    return event


def change_at(sql: Connection, board: Row[Any], revision: int) -> BoardEvent:
    """The event that made a revision."""
    if not 0 < revision <= board.revision:
        raise InputError(f"revision is {revision}; the board has 1 to {board.revision}")
    where = events.c.board_id == board.id, events.c.revision == revision, events.c.kind.in_(CHANGES)
    if (data := sql.scalar(sa.select(events.c.data).where(*where))) is None:
        raise NotFoundError(f"the board {quoted(board.name)} was deleted", "BOARD_NOT_FOUND")
    return stored_event(board, data)


def event_for_request(sql: Connection, board: Row[Any], request_id: str) -> BoardEvent | None:
    where = events.c.board_id == board.id, events.c.request == request_key(request_id)
    data = sql.scalar(sa.select(events.c.data).where(*where)) if request_id else None
    return stored_event(board, data) if data else None


@dataclass
class LockedBoard:
    """One request's write transaction. `board` is the board's row, which is locked."""

    sql: Connection
    board: Row[Any]
    entry: Entry
    submitter: str
    limits: Limits
    # What needs a position among all boards' events when the transaction ends.
    happenings: list[positions.Happening] = field(default_factory=list)

    def earlier_event(self, kind: str) -> BoardEvent | None:
        """The event that this request id made before, if any. Raises if it is of another kind."""
        event = event_for_request(self.sql, self.board, self.entry.request_id)
        if event and event.kind != kind:
            raise request_id_reused(self.entry.request_id)
        return event

    def update(self, **values: Any) -> None:
        change = boards.update().where(boards.c.id == self.board.id).values(**values)
        self.board = self.sql.execute(change.returning(boards)).one()

    def add_revision(self, event: BoardEvent, **values: Any) -> BoardEvent:
        """Makes a new revision, writes `values` to the board's row, and appends `event`."""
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
        return self.add_event(event, as_of=totals)

    def add_event(self, event: BoardEvent, as_of: BoardEvent) -> BoardEvent:
        """Appends `event`, with the revision and the totals of the event `as_of`."""
        self.update(last_event=self.board.last_event + 1)
        event.revision, event.votes, event.batches = as_of.revision, as_of.votes, as_of.batches
        event.submitter = self.submitter
        event.labels.update(self.entry.labels)
        event.time.FromMicroseconds(round(1e6 * time.time()))
        # The random part tells this event from another of its number, as after a restore.
        event.cursor = f"{self.board.last_event}-{secrets.token_hex(6)}"
        row = {
            "board_id": self.board.id,
            "number": self.board.last_event,
            "kind": event.kind,
            "revision": event.revision,
            "request": request_key(self.entry.request_id) or None,
            "data": pack(event),
        }
        self.sql.execute(events.insert(), row)
        self.happenings.append(positions.Happening(self.board.last_event, event.kind))
        return _identified(self.board, event)

    def delete(self) -> None:
        """Deletes the board, and with it all its rows but those of the feed."""
        self.sql.execute(boards.delete().where(boards.c.id == self.board.id))
        self.happenings.append(positions.DELETION)


@contextmanager
def lock_board(
    database: Database,
    limits: Limits,
    entry: Entry,
    submitter: str = "",
    *,
    create: bool = False,
    board_id: str | None = None,
) -> Iterator[LockedBoard]:
    """Locks the entry's board for one transaction. With `create`, a missing board is made first."""
    check_entry(entry, limits)
    with database.writing() as sql:
        # A board that another writer made first can be deleted before this one has locked it.
        while create and board_or_none(sql, entry.board, lock=True) is None:
            _create(sql, entry.board, limits)
        board = find_board(sql, entry.board, True, board_id)
        yield (locked := LockedBoard(sql, board, entry, submitter, limits))
        positions.append(sql, board.id, locked.happenings)


def check_entry(entry: Entry, limits: Limits) -> None:
    """Checks the board's name, and holds the request id and labels to a job's limits."""
    check_board_name(entry.board)
    header = JobHeader(request_id=entry.request_id, labels=entry.labels, task=Task(fit=FitTask()))
    check_header(header, limits)


def _create(sql: Connection, name: str, limits: Limits) -> None:
    count = sql.scalar(sa.select(sa.func.count()).select_from(boards)) or 0
    limits.check("max_boards", "the number of boards", count + 1)
    row: dict[str, Any] = {column.name: 0 for column in boards.c if not column.nullable}
    row |= {"id": secrets.token_hex(12), "name": name, "name_gist": name_key(name)}
    row |= {"catalog": pack(Catalog()), "column_names": []}
    insert = (sqlite if sql.dialect.name == "sqlite" else postgresql).insert(boards)
    sql.execute(insert.on_conflict_do_nothing(), row)  # Another gateway may have just made it.
