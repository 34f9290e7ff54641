"""Counts votes by weight, lets old results expire, and stores large batches in pieces."""

import numpy as np
import sqlalchemy as sa
from alembic import op

from evenhand.v1.board_service_pb2 import AddBatchRequest
from evenhand_server.boards.schema import unpack

revision, down_revision = "evenhand_2", "evenhand_1"

_THIS_BATCH = "board_id = :board AND {} = :number"


def upgrade() -> None:
    of_board = sa.ForeignKey("boards.id", ondelete="CASCADE")
    op.create_table(
        "board_vote_pieces",
        sa.Column("board_id", sa.String, of_board, primary_key=True),
        sa.Column("batch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.add_column(
        "boards", sa.Column("expired_through", sa.Integer, nullable=False, server_default="0")
    )
    for table in ("boards", "board_batches"):
        op.add_column(
            table, sa.Column("total_weight", sa.Double, nullable=False, server_default="0")
        )
    op.execute("UPDATE board_batches SET total_weight = vote_count")
    sql = op.get_bind()
    listing = sa.text("SELECT board_id, number, column_names FROM board_batches")
    for board, number, columns in sql.execute(listing.columns(column_names=sa.JSON)).all():
        if "weight" not in columns:
            continue
        batch = {"board": board, "number": number}
        stored = sa.text(f"SELECT data FROM board_votes WHERE {_THIS_BATCH.format('batch')}")
        weights = unpack(AddBatchRequest, sql.scalar(stored, batch)).votes.weight
        change = (
            f"UPDATE board_batches SET total_weight = :total WHERE {_THIS_BATCH.format('number')}"
        )
        sql.execute(sa.text(change), batch | {"total": float(np.sum(weights))})
    op.execute(
        "UPDATE boards SET total_weight = (SELECT COALESCE(SUM(total_weight), 0) "
        "FROM board_batches WHERE board_id = boards.id AND retracted IS NULL)"
    )
