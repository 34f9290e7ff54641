"""Drops the places of a board's old results, which are most of the size of its history."""

import sqlalchemy as sa

from evenhand.v1.boards_pb2 import BoardEvent
from evenhand_server.boards.locking import LockedBoard
from evenhand_server.boards.schema import events, pack, settings, unpack

# A backlog, as after the limit is lowered, is spread over refits, so none holds the lock for long.
MOST_AT_ONCE = 100


def expire_results(locked: LockedBoard) -> None:
    """Expires all but the newest `max_board_results`, and those that a decision or pin rests on."""
    sql, board = locked.sql, locked.board
    results = sa.select(events.c.number, events.c.revision).where(
        events.c.board_id == board.id,
        events.c.kind == "result",
        events.c.number > board.expired_through,
    )
    newest_first = results.order_by(events.c.number.desc())
    last = sql.scalar(newest_first.offset(locked.limits.max_board_results).limit(1))
    if last is None:
        return
    oldest_first = results.where(events.c.number <= last).order_by(events.c.number)
    old = sql.execute(oldest_first.limit(MOST_AT_ONCE)).all()
    needed = _rested_on(locked, [result.revision for result in old])
    for number in (result.number for result in old if result.revision not in needed):
        this = events.c.board_id == board.id, events.c.number == number
        event = unpack(BoardEvent, sql.scalars(sa.select(events.c.data).where(*this)).one())
        event.result.ClearField("places")
        event.result.expired = True
        sql.execute(events.update().where(*this).values(data=pack(event)))
    locked.update(expired_through=old[-1].number)


def _rested_on(locked: LockedBoard, revisions: list[int]) -> set[int]:
    """Those of the revisions that were ever decided on or pinned."""
    board_id = locked.board.id
    decided = sa.select(events.c.revision).where(
        events.c.board_id == board_id, events.c.kind == "decision", events.c.revision.in_(revisions)
    )
    pinned = sa.select(settings.c.pinned_revision).where(
        settings.c.board_id == board_id, settings.c.pinned_revision.in_(revisions)
    )
    return set(locked.sql.scalars(decided.union(pinned)))
