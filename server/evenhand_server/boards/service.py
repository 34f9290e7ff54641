"""Answers the requests of board_service.proto, for a gateway and for local commands alike.

A caller `begin`s a call, gets the fit that it wants made, if any, and then asks for the `answer`.
Nothing here waits for anything but the database.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy import Row

from evenhand._core.gate.rules import Rules
from evenhand._core.votes.columns import as_count
from evenhand._core.wire.chunks import CHUNK_BYTES, from_chunk, upload_messages
from evenhand._core.wire.versions import check_understood
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1.boards_pb2 import Board, Entry
from evenhand_server.boards import batches, gating, history, schema, settings
from evenhand_server.boards.arrival import Arrival
from evenhand_server.boards.database import Database
from evenhand_server.boards.fits import Fits, Fitted, Want
from evenhand_server.boards.ledger import change_at, check_entry, find, ledger_of
from evenhand_server.limits import Limits

# A refit that nobody waits for begins once a board has been quiet this long, or stale for that.
QUIET_SECONDS, MOST_STALE_SECONDS = 1.0, 10.0


@dataclass(frozen=True)
class Call:
    """A request, with the fit that it needs and, for a gate, its rules."""

    request: Any
    submitter: str
    want: Want | None = None
    rules: Rules | None = None


class Boards:
    def __init__(self, database: Database, limits: Limits) -> None:
        self.database, self.limits, self.fits = database, limits, Fits(database, limits)
        self._ledger = partial(ledger_of, database, limits)

    def add(self, arrival: Arrival, submitter: str) -> pb.AddBatchResponse:
        batch = arrival.finish()
        with self._ledger(batch.header.entry, submitter, create=True) as ledger:
            return batches.add(ledger, batch, self.limits)

    def begin(self, request: Message, submitter: str) -> Call:
        """Fixes the revision that the answer may not be older than."""
        check_understood(request, "gateway")
        if isinstance(request, pb.ReadBoardResultRequest):
            with self.database.reading() as sql:
                board = find(sql, request.board)
            exact = request.HasField("revision")
            revision = request.revision if exact else board.revision
            want = Want(board.name, board.id, revision, exact, request.baseline or None)
            return Call(request, submitter, want)
        if not isinstance(request, pb.PinBoardRequest | pb.GateBoardRequest):
            return Call(request, submitter)
        check_entry(request.entry, self.limits)
        with self.database.reading() as sql:
            board = find(sql, request.entry.board)
            if isinstance(request, pb.PinBoardRequest):
                return Call(request, submitter, Want(board.name, board.id, board.revision))
            rules = gating.rules_for(sql, board, request)
        by_category = rules.category_at_least is not None
        want = Want(board.name, board.id, board.revision, False, rules.baseline, by_category)
        return Call(request, submitter, want, rules)

    def answer(self, call: Call, fitted: Fitted | None) -> Iterator[Message]:
        """The call's responses. `fitted` is what it wanted."""
        match request := call.request:
            case pb.ListBoardsRequest():
                yield pb.ListBoardsResponse(boards=map(described, self.census()))
            case pb.GetBoardRequest():
                yield pb.GetBoardResponse(board=self.describe(request.board))
            case pb.ReadBoardResultRequest() if fitted:
                whole, revision = fitted.summary.SerializeToString(), fitted.change.revision
                for start in range(0, len(whole), CHUNK_BYTES):
                    piece = whole[start : start + CHUNK_BYTES]
                    yield pb.ReadBoardResultResponse(summary_piece=piece, revision=revision)
            case pb.ReadBoardHistoryRequest():
                events = history.history(
                    self.database, request.board, request.kinds, {*request.models}
                )
                yield from (pb.ReadBoardHistoryResponse(event=event) for event in events)
            case pb.ExportBoardRequest():
                yield from self._export(request)
            case pb.DeleteBoardRequest():
                with self._ledger(Entry(board=request.board)) as ledger:
                    mine = schema.boards.c.id == ledger.board.id
                    ledger.sql.execute(schema.boards.delete().where(mine))
                yield pb.DeleteBoardResponse()
            case _:
                yield self._write(call, fitted)

    def census(self) -> list[Row[Any]]:
        """Each board's row, without what is bulky in it."""
        light = [c for c in schema.boards.c if c.name not in ("catalog", "column_names")]
        with self.database.reading() as sql:
            return sorted(sql.execute(sa.select(*light)), key=lambda board: board.name)

    def describe(self, name: str) -> Board:
        with self.database.reading() as sql:
            board = find(sql, name)
            task = settings.settings_at(sql, board).task
        whole = described(board)
        whole.MergeFrom(Board(settings=settings.without_pin(task), pinned=task.HasField("pin")))
        return whole

    def _write(self, call: Call, fitted: Fitted | None) -> Message:
        request, limits = call.request, self.limits
        create = isinstance(request, pb.SetBoardRequest)
        board_id = fitted.board_id if fitted else None
        with self._ledger(
            request.entry, call.submitter, create=create, board_id=board_id
        ) as ledger:
            match request:
                case pb.RetractBatchRequest():
                    return pb.RetractBatchResponse(event=batches.retract(ledger, request))
                case pb.SetBoardRequest():
                    event = ledger.earlier("settings") or settings.change(ledger, request, limits)
                    return pb.SetBoardResponse(event=event)
                case pb.UnpinBoardRequest():
                    event = ledger.earlier("unpin") or settings.unpin(ledger, limits)
                    return pb.UnpinBoardResponse(event=event)
                case pb.PinBoardRequest() if fitted:
                    summary, revision = fitted.summary, fitted.change.revision
                    event = ledger.earlier("pin") or settings.pin(ledger, summary, revision, limits)
                    return pb.PinBoardResponse(event=event)
                case pb.GateBoardRequest() if fitted and call.rules:
                    return pb.GateBoardResponse(event=gating.decide(ledger, call.rules, fitted))
        raise TypeError(f"{type(request).__name__} has no answer")

    def _export(self, request: pb.ExportBoardRequest) -> Iterator[pb.ExportBoardResponse]:
        with self.database.reading() as sql:
            board = find(sql, request.board)
            if request.HasField("batch"):
                number, table = batches.find_batch(sql, board, request.batch).number, schema.batches
                which, count = (table.c.board_id == board.id) & (table.c.number == number), 1
            else:
                revision = request.revision if request.HasField("revision") else board.revision
                which = batches.live_at(board.id, revision)
                count = change_at(sql, board, revision).batches
        for batch in batches.read(self.database, board.id, which, count):
            yield from upload_messages(
                pb.ExportBoardResponse, batch.header, from_chunk(batch.votes)
            )


def is_due(board: Row[Any]) -> bool:
    """Whether to refit a board unasked. Waiting for a lull makes one refit of a burst."""
    now = time.time()
    if not (board.vote_count and board.stale_since and board.retry_at <= now):
        return False
    return bool(
        now >= min(board.changed_at + QUIET_SECONDS, board.stale_since + MOST_STALE_SECONDS)
    )


def described(board: Row[Any]) -> Board:
    is_stale = board.stale_since and board.vote_count
    message = Board(
        name=board.name,
        revision=board.revision,
        fitted_revision=board.fitted_revision,
        votes=as_count(board.total_weight),
        batches=board.batch_count,
        models=board.model_count,
        stale_seconds=max(0, time.time() - board.stale_since) if is_stale else 0,
    )
    message.change_time.FromMilliseconds(round(1000 * board.changed_at))
    return message
