"""Keeps a copy of every board's row, for callers that poll."""

from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from evenhand_server.boards.database import Database
from evenhand_server.boards.positions import last_entry
from evenhand_server.boards.schema import boards, feed

# A board's row without its two large columns.
LIGHT_ROWS = sa.select(*(c for c in boards.c if c.name not in ("catalog", "column_names")))
# After more news than this, it is as quick to read every row.
MOST_NEWS = 200


class Listing(NamedTuple):
    """Every board's row by its id, and the rows of those that are owed a refit."""

    rows: dict[str, Row[Any]]
    stale: list[Row[Any]]


class ListingCache:
    """Reads again only the rows that the feed says have changed. It suits one thread at a time."""

    def __init__(self, database: Database) -> None:
        self._database, self._listing = database, Listing({}, [])
        self._last: Row[Any] | None = None

    def read(self) -> Listing:
        """The boards now. If nothing has changed, it is the very object that it was last time."""
        with self._database.reading() as sql:
            last = last_entry(sql)  # Read first, so that a later change shows in the next poll.
            changed = set() if last == self._last else self._changed(sql)
            if changed is None:
                rows = {row.id: row for row in sql.execute(LIGHT_ROWS)}
            else:
                # A refit that fails again changes its board's row, and adds no event.
                changed |= {row.id for row in self._listing.stale if row.failures}
                if not changed:
                    return self._listing
                rows = {key: row for key, row in self._listing.rows.items() if key not in changed}
                found = sql.execute(LIGHT_ROWS.where(boards.c.id.in_(changed)))
                rows |= {row.id: row for row in found}
        self._last = last
        if rows != self._listing.rows:
            stale = [row for row in rows.values() if row.stale_since and row.vote_count]
            self._listing = Listing(rows, stale)
        return self._listing

    def _changed(self, sql: Connection) -> set[str] | None:
        """The ids of the boards with news, or None if any may have changed, as after a restore."""
        if self._last is None:
            return None
        query = feed.select().where(feed.c.position >= self._last.position)
        news = sql.execute(query.order_by(feed.c.position).limit(MOST_NEWS)).all()
        if len(news) in (0, MOST_NEWS) or news[0].token != self._last.token:
            return None
        return {row.board_id for row in news[1:]}
