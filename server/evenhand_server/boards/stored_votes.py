"""Writes the votes of a board's batches to SQL, and reads them back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection

from evenhand._core.errors import NotFoundError, ServiceError
from evenhand._core.votes.columns import PROMPT_NAMES, REQUIRED
from evenhand._core.wire.chunks import Columns, from_chunk, join
from evenhand.v1.board_service_pb2 import AddBatchRequest
from evenhand.v1.boards_pb2 import BatchHeader, BoardEvent
from evenhand.v1.comparisons_pb2 import VoteColumns
from evenhand_server.boards.batch_upload import CheckedBatch
from evenhand_server.boards.database import Database
from evenhand_server.boards.prompt_table import NAMES_AT_ONCE
from evenhand_server.boards.schema import batches, events, unpack, vote_pieces, votes

# Batches are read about this many votes at a time, so that no read holds up writers for long.
PAGE_VOTES = 500_000
PAGE_BATCHES = 500


class ListedBatch(NamedTuple):
    """After a database is restored, a number may be given to other votes. The digest tells."""

    number: int
    digest: str
    vote_count: int


def write(sql: Connection, board_id: str, number: int, batch: CheckedBatch) -> None:
    row = {"board_id": board_id, "batch": number}
    sql.execute(votes.insert(), row | {"data": batch.data})
    for index, piece in enumerate(chain.from_iterable(batch.columns.pieces.values())):
        sql.execute(vote_pieces.insert(), row | {"number": index, "data": piece})


def listing(database: Database, which: ColumnElement[bool], expected: int) -> list[ListedBatch]:
    """The batches that `which` selects, in order. Raises unless it finds `expected`."""
    query = sa.select(batches.c.number, batches.c.digest, batches.c.vote_count).where(which)
    with database.reading() as sql:
        found = [ListedBatch(*row) for row in sql.execute(query.order_by(batches.c.number))]
    if len(found) != expected:
        raise _deleted()
    return found


def read(
    database: Database, board_id: str, wanted: Sequence[ListedBatch]
) -> Iterator[tuple[BatchHeader, Columns]]:
    """Each batch's header and columns. A vote with no time takes that of its batch."""
    for page in _pages(wanted):
        pieces = defaultdict(list)
        with database.reading() as sql:
            # The pieces are read first, so that the count below shows a deletion at any moment.
            of = vote_pieces.c
            query = sa.select(of.batch, of.data).where(of.board_id == board_id, of.batch.in_(page))
            for number, data in sql.execute(query.order_by(of.batch, of.number)):
                pieces[number].append(data)
            added_at = _times_added(sql, board_id, page)
            where = votes.c.board_id == board_id, votes.c.batch.in_(page)
            found = sql.scalars(sa.select(votes.c.data).where(*where).order_by(votes.c.batch)).all()
        if not len(found) == len(added_at) == len(page):
            raise _deleted()
        for number, data in zip(page, found, strict=True):
            header, columns = _unpacked(number, pieces.pop(number, []), data)
            own = columns.get("time", np.full(header.catalog.vote_count, np.nan))
            yield header, columns | {"time": np.where(np.isnan(own), added_at[number], own)}


def _times_added(sql: Connection, board_id: str, numbers: Sequence[int]) -> dict[int, float]:
    """When each batch was added, in seconds. Every version has recorded that in its event."""
    made_it = (events.c.board_id == board_id) & (events.c.revision == batches.c.added)
    query = sa.select(batches.c.number, events.c.data).join_from(batches, events, made_it)
    where = batches.c.board_id == board_id, batches.c.number.in_(numbers), events.c.kind == "batch"
    return {
        number: unpack(BoardEvent, data).time.ToMicroseconds() / 1e6
        for number, data in sql.execute(query.where(*where))
    }


def _pages(wanted: Sequence[ListedBatch]) -> list[list[int]]:
    pages, in_page = list[list[int]](), 0
    for number, _, size in wanted:
        if not pages or in_page >= PAGE_VOTES or len(pages[-1]) == PAGE_BATCHES:
            pages.append([])
            in_page = 0
        pages[-1].append(number)
        in_page += size
    return pages


def _unpacked(number: int, pieces: list[bytes], data: bytes) -> tuple[BatchHeader, Columns]:
    last = unpack(AddBatchRequest, data)
    messages = chain((unpack(VoteColumns, piece) for piece in pieces), [last.votes])
    columns = join(chain.from_iterable(map(_chunks, messages)))
    sizes = {len(columns.get(name, ())) for name in {*REQUIRED, *columns} - {PROMPT_NAMES}}
    if sizes != {last.header.catalog.vote_count}:
        raise ServiceError(f"the database lacks part of batch {number}; restore it from a backup")
    return copy(last.header), columns  # Without the copy, the header would keep the votes alive.


def _chunks(message: VoteColumns) -> Iterator[Columns]:
    """Version 0.1 stored a batch as one message, which may have millions of names."""
    names = message.prompt_names
    for start in range(0, len(names), NAMES_AT_ONCE):
        yield {PROMPT_NAMES: np.array(names[start : start + NAMES_AT_ONCE], object)}
    message.ClearField("prompt_names")
    yield from_chunk(message)


def _deleted() -> NotFoundError:
    return NotFoundError("the board was deleted, or some of its votes", "BOARD_NOT_FOUND")
