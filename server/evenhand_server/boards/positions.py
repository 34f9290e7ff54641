"""Gives every event a position in one order across boards. `feed.py` reads them in that order.

A reader that has seen a position must never find a new row below it. A sequence cannot promise
that, since a later number can commit first. So a writer takes one lock that all boards share, and
holds it until it commits. It does that last, when its votes are written and it needs no other
lock, so a large upload holds up no other board and there can be no deadlock.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from evenhand_server.boards.schema import feed

# The id of the PostgreSQL advisory lock. In SQLite, a writer has already locked the whole file.
FEED_LOCK = 0x66656564
# A writer that freezes with that lock loses it after this long.
LONGEST_HOLD = "5s"


class Happening(NamedTuple):
    """An event of a board, by its number and kind."""

    number: int
    kind: str


# It takes a position too, but no watcher receives it.
DELETION = Happening(0, "deletion")


def append(sql: Connection, board_id: str, happenings: Sequence[Happening]) -> None:
    """Gives them the next positions. The transaction must commit straight afterwards."""
    if not happenings:
        return
    if sql.dialect.name != "sqlite":
        hold = sa.func.set_config("idle_in_transaction_session_timeout", LONGEST_HOLD, True)
        sql.execute(sa.select(hold, sa.func.pg_advisory_xact_lock(FEED_LOCK)))
    last = last_entry(sql)
    first = max(time.time_ns() // 1000, last.position + 1 if last else 0)
    rows = [
        {"position": position, "token": secrets.token_hex(6), "board_id": board_id} | each._asdict()
        for position, each in enumerate(happenings, first)
    ]
    sql.execute(feed.insert(), rows)


def last_entry(sql: Connection, *where: sa.ColumnElement[bool]) -> Row[Any] | None:
    """The newest row of the feed, among those that meet the conditions."""
    query = feed.select().where(*where)
    return sql.execute(query.order_by(feed.c.position.desc()).limit(1)).first()
