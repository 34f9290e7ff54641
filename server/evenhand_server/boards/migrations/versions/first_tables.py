"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "evenhand_1", None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _table_of_a_board(name: str, key: str, key_kind: Any, *parts: Any) -> None:
    board = sa.ForeignKey("boards.id", ondelete="CASCADE")
    op.create_table(
        name,
        sa.Column("board_id", sa.String, board, primary_key=True),
        sa.Column(key, key_kind, primary_key=True, autoincrement=False),
        *parts,
    )


def upgrade() -> None:
    op.create_table(
        "boards",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("name_gist", sa.String, nullable=False, unique=True),
        *_required(sa.Integer, "revision", "fitted_revision", "last_event", "last_batch"),
        *_required(sa.Integer, "vote_count", "batch_count", "model_count", "failures"),
        *_required(sa.Double, "changed_at", "retry_at"),
        sa.Column("stale_since", sa.Double),
        *_required(sa.JSON, "column_names"),
        *_required(sa.LargeBinary, "catalog"),
    )
    _table_of_a_board(
        "board_batches",
        "number",
        sa.Integer,
        *_required(sa.String, "digest"),
        *_required(sa.Integer, "added", "vote_count"),
        sa.Column("retracted", sa.Integer),
        *_required(sa.JSON, "column_names"),
        *_required(sa.LargeBinary, "catalog"),
    )
    op.create_index("board_batches_by_digest", "board_batches", ["board_id", "digest"])
    _table_of_a_board("board_votes", "batch", sa.Integer, *_required(sa.LargeBinary, "data"))
    _table_of_a_board(
        "board_settings",
        "revision",
        sa.Integer,
        sa.Column("pinned_revision", sa.Integer),
        *_required(sa.LargeBinary, "data"),
    )
    _table_of_a_board(
        "board_events",
        "number",
        sa.Integer,
        *_required(sa.String, "kind"),
        *_required(sa.Integer, "revision"),
        sa.Column("request", sa.String),
        *_required(sa.LargeBinary, "data"),
        sa.UniqueConstraint("board_id", "request", name="board_events_by_request"),
    )
    op.create_index("board_events_by_revision", "board_events", ["board_id", "revision"])
    _table_of_a_board(
        "board_results",
        "variant",
        sa.String,
        *_required(sa.Integer, "revision"),
        *_required(sa.LargeBinary, "data"),
    )
