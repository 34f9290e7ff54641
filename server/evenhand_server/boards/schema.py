"""The tables as they are today. `migrations/` brings any older database here.

Times are seconds since 1970. Each `data` is a message, compressed with zstd.
"""

import sys
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

from evenhand._core.wire.chunks import M

# The id of the newest migration.
VERSION = "evenhand_3"
BARE_DIGEST_LENGTH = 64
metadata = MetaData()


def _board_id() -> Column[Any]:
    return Column("board_id", ForeignKey("boards.id", ondelete="CASCADE"), primary_key=True)


boards = Table(
    "boards",
    metadata,
    # Random, so that a board which is deleted and made again shares nothing with the old one.
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("name_gist", String, nullable=False, unique=True),
    Column("revision", Integer, nullable=False),
    Column("fitted_revision", Integer, nullable=False),
    Column("last_event", Integer, nullable=False),
    Column("last_batch", Integer, nullable=False),
    # Of the batches that are not retracted: their totals, a Catalog of all their names, and the
    # columns that they have once joined.
    Column("vote_count", Integer, nullable=False),
    Column("total_weight", Double, nullable=False, server_default="0"),
    Column("batch_count", Integer, nullable=False),
    Column("model_count", Integer, nullable=False),
    Column("catalog", LargeBinary, nullable=False),
    Column("column_names", JSON, nullable=False),
    Column("changed_at", Double, nullable=False),
    Column("stale_since", Double),
    # The failed refits of this revision, and when to try again.
    Column("failures", Integer, nullable=False),
    Column("retry_at", Double, nullable=False),
    # The number of the last event that `retention.py` has dealt with.
    Column("expired_through", Integer, nullable=False, server_default="0"),
)
batches = Table(
    "board_batches",
    metadata,
    _board_id(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    # A hash of its votes without times and both-bad verdicts, `BARE_DIGEST_LENGTH` long. If it has
    # either, "x" and a hash of everything follow.
    Column("digest", String, nullable=False),
    # The revisions that added and retracted it.
    Column("added", Integer, nullable=False),
    Column("retracted", Integer),
    Column("catalog", LargeBinary, nullable=False),
    Column("column_names", JSON, nullable=False),
    Column("vote_count", Integer, nullable=False),
    Column("total_weight", Double, nullable=False, server_default="0"),
    Index("board_batches_by_digest", "board_id", "digest"),
)
# An AddBatchRequest with a batch's header, and those of its votes that follow any `vote_pieces`.
# In its own table, a retraction does not rewrite it.
votes = Table(
    "board_votes",
    metadata,
    _board_id(),
    Column("batch", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
# A VoteColumns with the next part of one column of a large batch. A driver copies a value several
# times as it writes it, so no value is large.
vote_pieces = Table(
    "board_vote_pieces",
    metadata,
    _board_id(),
    Column("batch", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
# A FitTask that applies from its revision on. `pinned_revision` is that of the result it pins.
settings = Table(
    "board_settings",
    metadata,
    _board_id(),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("pinned_revision", Integer),
    Column("data", LargeBinary, nullable=False),
)
# A BoardEvent. `request` is a hash of the id of the request that made it.
events = Table(
    "board_events",
    metadata,
    _board_id(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("kind", String, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("request", String),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("board_id", "request", name="board_events_by_request"),
    Index("board_events_by_revision", "board_id", "revision"),
)
# Every event's position among all boards' events, and every deletion's. A position is the time in
# microseconds, or one more than the last if that is higher. The random token tells it from the same
# position in another database. A row has no name and no content, and it outlasts its board, so that
# a watcher can be told what it missed.
feed = Table(
    "board_feed",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("token", String, nullable=False),
    Column("board_id", String, nullable=False),
    Column("number", Integer, nullable=False),
    Column("kind", String, nullable=False),
    Index("board_feed_by_event", "number", "board_id"),
)
# The newest FitSummary: its variant is "" for the board's settings, or a hash of the overrides.
results = Table(
    "board_results",
    metadata,
    _board_id(),
    Column("variant", String, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


def pack(message: Message) -> bytes:
    # With a checksum, damage on disk raises an error and cannot be read as different votes.
    checked: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    return zstd.compress(message.SerializeToString(), options=checked)


def unpack(kind: type[M], data: bytes) -> M:
    return kind.FromString(zstd.decompress(data))
