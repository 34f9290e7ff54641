"""Reads all boards' events as one stream, in the order that `positions.py` gave them."""

import re
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from evenhand._core.errors import InputError, NotFoundError
from evenhand._core.text import counted, quoted
from evenhand._core.wire.protocol import BEGINNING, OUTCOMES
from evenhand.v1.board_service_pb2 import WatchBoardsRequest, WatchBoardsResponse
from evenhand_server.boards.database import Database
from evenhand_server.boards.history import BOARD_CURSOR, PAGE, check_kinds, trimmed
from evenhand_server.boards.locking import stored_event
from evenhand_server.boards.positions import DELETION, last_entry
from evenhand_server.boards.schema import boards, events, feed

_CURSOR = re.compile(r"all-([0-9]{1,18})-([0-9a-f]{1,12})(?:-([0-9]{1,18}))?")
_deletions = feed.alias("deletions")
_IS_ITS_DELETION = sa.and_(
    _deletions.c.number == DELETION.number, _deletions.c.board_id == feed.c.board_id
)


class Cursor(NamedTuple):
    """The last row that a watcher has passed. The default is before the first row."""

    position: int = 0
    token: str = "0"
    # The watcher expects nothing of the boards that were deleted at or before this position:
    # either it began later, or it has been told what it missed.
    deleted_through: int = 0

    def __str__(self) -> str:
        # A board's events come before its deletion, so a deletion that was passed hides none.
        ahead = f"-{self.deleted_through}" if self.deleted_through > self.position else ""
        return f"all-{self.position}-{self.token}{ahead}"

    def at(self, row: Row[Any] | None) -> "Cursor":
        position, token = (row.position, row.token) if row else Cursor()[:2]
        return Cursor(position, token, self.deleted_through)


class FeedWatch:
    """A cursor into all boards' events. It starts where the request says; `read` advances it."""

    def __init__(self, database: Database, request: WatchBoardsRequest) -> None:
        check_kinds(request.kinds)
        self._database, self._kinds = database, list(request.kinds or OUTCOMES)
        with database.reading() as sql:
            if request.after == BEGINNING:
                newest = sa.select(sa.func.max(feed.c.position))
                deleted = sql.scalar(newest.where(feed.c.number == DELETION.number))
                self._cursor = Cursor(deleted_through=deleted or 0)
            elif request.after:
                self._cursor = _parsed(request.after)
                self._following(sql, 0)  # Raises now if the cursor is not of this database.
            else:
                self._cursor = Cursor().at(last_entry(sql))

    def heartbeat(self) -> WatchBoardsResponse:
        return WatchBoardsResponse(cursor=str(self._cursor))

    def read(self) -> list[WatchBoardsResponse]:
        """The next events, and a heartbeat if others follow them. Empty if nothing is new."""
        with self._database.reading() as sql:
            page = self._following(sql, PAGE)
            if page and self._is_missed(page[0]):
                raise self._gap(sql)
        found, reported = [], self._cursor
        for row in page:
            if self._is_missed(row):  # The next read raises, once all before it is delivered.
                break
            self._cursor = self._cursor.at(row)
            if row.data is not None:
                event = trimmed(stored_event(row, row.data))
                event.cursor, reported = str(self._cursor), self._cursor
                found.append(WatchBoardsResponse(cursor=event.cursor, event=event))
        return found if reported == self._cursor else [*found, self.heartbeat()]

    def _following(self, sql: Connection, count: int) -> list[Row[Any]]:
        """The next rows. One statement reads them, so it sees a deletion whole or not at all."""
        is_wanted = sa.and_(
            events.c.board_id == feed.c.board_id,
            events.c.number == feed.c.number,
            feed.c.kind.in_(self._kinds),
        )
        deleted = sa.select(_deletions.c.position).where(_IS_ITS_DELETION).scalar_subquery()
        name = sa.select(boards.c.name).where(boards.c.id == feed.c.board_id).scalar_subquery()
        data = sa.select(events.c.data).where(is_wanted).scalar_subquery()
        query = feed.select().add_columns(
            feed.c.board_id.label("id"),
            name.label("name"),
            data.label("data"),
            deleted.label("deleted"),
        )
        cursor = self._cursor
        query = query.where(feed.c.position >= cursor.position).order_by(feed.c.position)
        rows = list(sql.execute(query.limit(count + 1)))
        if not cursor.position:
            return rows
        if not rows or cursor.at(rows[0]) != cursor:
            # Positions follow the clock, so what was written since then has a higher one.
            resume = cursor.at(last_entry(sql, feed.c.position < cursor.position))
            raise _expired(
                f"the database has no event at cursor {cursor}, so it was restored from a backup "
                "or is a different database",
                str(resume),
            )
        return rows[1:]

    def _is_missed(self, row: Row[Any]) -> bool:
        return row.kind in self._kinds and (row.deleted or 0) > self._cursor.deleted_through

    def _gap(self, sql: Connection) -> NotFoundError:
        """One error for all that deletions have taken from this watcher so far."""
        missed = sa.select(sa.func.count(), sa.func.max(_deletions.c.position)).where(
            _IS_ITS_DELETION,
            feed.c.position > self._cursor.position,
            feed.c.kind.in_(self._kinds),
            _deletions.c.position > self._cursor.deleted_through,
        )
        count, last = sql.execute(missed).one()
        return _expired(
            f"deleting a board removed {counted(count, 'event')} that this watch had not read",
            str(self._cursor._replace(deleted_through=last)),
        )


def _parsed(text: str) -> Cursor:
    if BOARD_CURSOR.fullmatch(text):
        raise _expired(f"the cursor {text} is of one board, and not of all boards", BEGINNING)
    if not (parts := _CURSOR.fullmatch(text)):
        raise InputError(f"the cursor is {quoted(text)}; it must be one from a watch of all boards")
    return Cursor(int(parts[1]), parts[2], int(parts[3] or 0))


def _expired(what: str, resume_after: str) -> NotFoundError:
    message = f"{what}; to get every event that is left, resume after {resume_after}"
    return NotFoundError(message, "CURSOR_EXPIRED", resume_after)
