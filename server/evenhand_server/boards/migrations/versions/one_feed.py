"""Puts all boards' events in one order: by time, and within a board by number."""

import sqlalchemy as sa
from alembic import op

from evenhand.v1.boards_pb2 import BoardEvent
from evenhand_server.boards.schema import unpack

revision, down_revision = "evenhand_3", "evenhand_2"

_AT_ONCE = 200
_NEXT_EVENTS = sa.text(
    "SELECT board_id, number, kind, data FROM board_events "
    f"WHERE (board_id, number) > (:board, :number) ORDER BY board_id, number LIMIT {_AT_ONCE}"
)


def upgrade() -> None:
    feed = op.create_table(
        "board_feed",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("token", sa.String, nullable=False),
        sa.Column("board_id", sa.String, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
    )
    op.create_index("board_feed_by_event", "board_feed", ["number", "board_id"])
    sql, found = op.get_bind(), []
    board, number, moment = "", 0, 0
    while page := sql.execute(_NEXT_EVENTS, {"board": board, "number": number}).all():
        for row in page:
            event = unpack(BoardEvent, row.data)
            # Writers' clocks can disagree, and a board's own order comes first.
            moment = max(event.time.ToMicroseconds(), moment if row.board_id == board else 0)
            board, number = row.board_id, row.number
            # Nothing here is random, so a backup that is migrated again has the same cursors.
            found.append((moment, board, number, row.kind, event.cursor.partition("-")[2]))
    found.sort()
    position = 0
    for start in range(0, len(found), _AT_ONCE):
        rows = []
        for moment, board, number, kind, token in found[start : start + _AT_ONCE]:
            position = max(moment, position + 1)
            entry = {"board_id": board, "number": number, "kind": kind}
            rows.append(entry | {"position": position, "token": token})
        sql.execute(feed.insert(), rows)
