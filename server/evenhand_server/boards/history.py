"""Reads a board's events, from the start or from a cursor."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError, NotFoundError
from evenhand._core.text import quoted
from evenhand._core.wire.protocol import BEGINNING, CHANGES, OUTCOMES
from evenhand.v1.board_service_pb2 import WatchBoardRequest, WatchBoardResponse
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand_server.boards.database import Database
from evenhand_server.boards.locking import board_or_none, find_board, stored_event
from evenhand_server.boards.schema import events

START = "0-0"
BOARD_CURSOR = re.compile(r"[0-9]{1,9}-[0-9a-f]{1,12}")
PAGE = 100
# So that an event stays far below gRPC's limit on a message.
MOST_PLACES = 1000


def history(
    database: Database, name: str, kinds: Sequence[str], models: Collection[str] = ()
) -> Iterator[BoardEvent]:
    """The events so far of these `kinds`, or of all, oldest first."""
    check_kinds(kinds)
    with database.reading() as sql:
        board = find_board(sql, name)
    for after in range(0, board.last_event, PAGE):
        with database.reading() as sql:
            find_board(sql, name, board_id=board.id)
            page = _between(sql, board, after, min(after + PAGE, board.last_event))
        yield from (trimmed(e, models) for e in page if e.kind in kinds or not kinds)


def newest(
    database: Database, name: str, kinds: Sequence[str], count: int, before: str = ""
) -> list[BoardEvent]:
    """The last `count` events of these kinds, oldest first. `before` is a cursor to stop at."""
    with database.reading() as sql:
        board = find_board(sql, name)
        where = [events.c.board_id == board.id, events.c.kind.in_(kinds)]
        where += [events.c.number < _number_in(before)] if before else []
        query = sa.select(events.c.data).where(*where).order_by(events.c.number.desc()).limit(count)
        found = sql.scalars(query).all()
    return [trimmed(stored_event(board, data)) for data in found[::-1]]


def count(database: Database, name: str, kind: str) -> int:
    with database.reading() as sql:
        where = events.c.board_id == find_board(sql, name).id, events.c.kind == kind
        return sql.scalars(sa.select(sa.func.count()).where(*where)).one()


def changes(database: Database, name: str, first: int, last: int) -> list[BoardEvent]:
    """The events that made the revisions from `first` to `last`."""
    with database.reading() as sql:
        board = find_board(sql, name)
        where = events.c.board_id == board.id, events.c.revision.between(first, last)
        query = sa.select(events.c.data).where(*where, events.c.kind.in_(CHANGES))
        return [stored_event(board, data) for data in sql.scalars(query.order_by(events.c.number))]


def state_of(database: Database, name: str) -> object:
    """A value that changes when the board has a new event, or comes to need a refit."""
    with database.reading() as sql:
        board = find_board(sql, name)
        last = _between(sql, board, board.last_event - 1, board.last_event)
    return [event.cursor for event in last], board.stale_since


def event_at(database: Database, name: str, cursor: str) -> BoardEvent | None:
    number = _number_in(cursor)
    with database.reading() as sql:
        found = _between(sql, find_board(sql, name), number - 1, number)
    return next((event for event in found if event.cursor == cursor), None)


def _number_in(cursor: str) -> int:
    if not BOARD_CURSOR.fullmatch(cursor):
        raise InputError(
            f"the cursor is {quoted(cursor)}; it must be one from an event, in this board's own "
            "history or watch"
        )
    return int(cursor.partition("-")[0])


class Watch:
    """A cursor into a board's history. It starts where the request says, and `read` advances it."""

    def __init__(self, database: Database, request: WatchBoardRequest) -> None:
        check_kinds(request.kinds)
        self._database, self._name, self._kinds = database, request.board, request.kinds or OUTCOMES
        self.cursor = START if request.after in ("", BEGINNING) else request.after
        with database.reading() as sql:
            board = board_or_none(sql, self._name)
            if board and not request.after:
                (last,) = _between(sql, board, board.last_event - 1, board.last_event)
                self.cursor = last.cursor
            self._following(sql, 0)  # Raises now if the cursor is invalid.

    def heartbeat(self) -> WatchBoardResponse:
        return WatchBoardResponse(cursor=self.cursor)

    def read(self) -> list[WatchBoardResponse]:
        """The next events of the requested kinds. The list is empty only if there are none yet."""
        while True:
            with self._database.reading() as sql:
                page = self._following(sql, PAGE)
            self.cursor = page[-1].cursor if page else self.cursor
            wanted = [trimmed(event) for event in page if event.kind in self._kinds]
            if wanted or not page:
                return [WatchBoardResponse(cursor=event.cursor, event=event) for event in wanted]

    def _following(self, sql: Connection, count: int) -> list[BoardEvent]:
        board, number = board_or_none(sql, self._name), _number_in(self.cursor)
        found = _between(sql, board, number - 1, number + count) if board else []
        if self.cursor == START:
            return found
        if not found or found[0].cursor != self.cursor:
            raise NotFoundError(
                f"the board {quoted(self._name)} has no event at cursor {self.cursor}, so it was "
                "deleted or restored; watch from now, or from the beginning",
                "CURSOR_EXPIRED",
            )
        return found[1:]


def _between(sql: Connection, board: Row[Any], after: int, last: int) -> list[BoardEvent]:
    where = events.c.board_id == board.id, events.c.number.between(after + 1, last)
    found = sql.scalars(sa.select(events.c.data).where(*where).order_by(events.c.number))
    return [stored_event(board, data) for data in found]


def trimmed(event: BoardEvent, models: Collection[str] = ()) -> BoardEvent:
    if event.HasField("result"):
        places = [place for place in event.result.places if place.model in models or not models]
        event.result.ClearField("places")
        event.result.places.extend(places[:MOST_PLACES])
    return event


def check_kinds(kinds: Sequence[str]) -> None:
    for kind in kinds:
        check_choice("the kind of event", kind, (*CHANGES, *OUTCOMES))
