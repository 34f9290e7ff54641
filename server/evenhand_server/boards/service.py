"""Answers the requests of board_service.proto, for a gateway and for local commands alike.

A caller calls `prepare`, runs the fit that the result asks for, if any, and then calls `answer`.
Nothing here waits for anything but the database.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, assert_never

from google.protobuf.message import Message
from sqlalchemy import Row

from evenhand._core.gate.rules import Rules
from evenhand._core.votes.columns import as_count
from evenhand._core.wire.chunks import CHUNK_BYTES, upload_messages
from evenhand._core.wire.versions import check_understood
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1.boards_pb2 import Board, Entry
from evenhand_server.boards import batches, gating, history, schema, settings, stored_votes
from evenhand_server.boards.batch_upload import BatchUpload
from evenhand_server.boards.database import Database
from evenhand_server.boards.fits import BoardFit, FitRequest, FitStore
from evenhand_server.boards.listing import LIGHT_ROWS
from evenhand_server.boards.locking import change_at, check_entry, find_board, lock_board
from evenhand_server.boards.windows import MovingWindows
from evenhand_server.limits import Limits

# A refit starts automatically this long after the last change, so a burst of changes shares one.
QUIET_SECONDS = 1.0
# If changes keep coming, it starts this long after the first.
MOST_STALE_SECONDS = 10.0

# The requests that add an event to a board's history.
EventRequest = (
    pb.RetractBatchRequest
    | pb.SetBoardRequest
    | pb.PinBoardRequest
    | pb.UnpinBoardRequest
    | pb.GateBoardRequest
)
# Every request but an upload (see `Boards.add`) and a watch (see `watches.py`).
BoardRequest = (
    EventRequest
    | pb.ListBoardsRequest
    | pb.GetBoardRequest
    | pb.ReadBoardResultRequest
    | pb.ReadBoardHistoryRequest
    | pb.ExportBoardRequest
    | pb.DeleteBoardRequest
)


@dataclass(frozen=True)
class PreparedRequest:
    """A request, with the fit that it needs and, for a gate, its rules."""

    request: BoardRequest
    submitter: str
    needs: FitRequest | None = None
    rules: Rules | None = None


class Boards:
    def __init__(self, database: Database, limits: Limits) -> None:
        self.database, self.limits, self.fits = database, limits, FitStore(database, limits)
        self.windows = MovingWindows(database, limits, self.fits.joined)
        self._lock = partial(lock_board, database, limits)

    def add(self, upload: BatchUpload, submitter: str) -> pb.AddBatchResponse:
        batch = upload.finish()
        with self._lock(batch.header.entry, submitter, create=True) as locked:
            return batches.add(locked, batch)

    def prepare(self, request: BoardRequest, submitter: str) -> PreparedRequest:
        """Works out which fit the request needs. The answer will use no older revision."""
        check_understood(request, "gateway")
        needs, rules = None, None
        if isinstance(request, pb.ReadBoardResultRequest):
            if not (exact := request.HasField("revision")):
                self.windows.move(request.board)
            with self.database.reading() as sql:
                board = find_board(sql, request.board)
            revision = request.revision if exact else board.revision
            needs = FitRequest(board.name, board.id, revision, exact, request.baseline or None)
        elif isinstance(request, pb.PinBoardRequest | pb.GateBoardRequest):
            check_entry(request.entry, self.limits)
            self.windows.move(request.entry.board)
            with self.database.reading() as sql:
                board = find_board(sql, request.entry.board)
                needs = FitRequest(board.name, board.id, board.revision)
                if isinstance(request, pb.GateBoardRequest):
                    rules = gating.rules_for(sql, board, request)
                    by_category = request.by_category if request.HasField("by_category") else None
                    needs = replace(needs, baseline=rules.baseline, by_category=by_category)
        return PreparedRequest(request, submitter, needs, rules)

    def answer(self, prepared: PreparedRequest, fit: BoardFit | None) -> Iterator[Message]:
        """Yields the responses. `fit` is the one that `prepared.needs` asks for, if any."""
        match request := prepared.request:
            case pb.ListBoardsRequest():
                yield pb.ListBoardsResponse(boards=map(board_message, self.list_rows()))
            case pb.GetBoardRequest():
                yield pb.GetBoardResponse(board=self.describe(request.board))
            case pb.ReadBoardResultRequest():
                assert fit
                whole, revision = fit.summary.SerializeToString(), fit.change.revision
                for start in range(0, len(whole), CHUNK_BYTES):
                    piece = whole[start : start + CHUNK_BYTES]
                    yield pb.ReadBoardResultResponse(summary_piece=piece, revision=revision)
            case pb.ReadBoardHistoryRequest():
                kinds, models = request.kinds, {*request.models}
                for event in history.history(self.database, request.board, kinds, models):
                    yield pb.ReadBoardHistoryResponse(event=event)
            case pb.ExportBoardRequest():
                yield from self._export(request)
            case pb.DeleteBoardRequest():
                with self._lock(Entry(board=request.board)) as locked:
                    locked.delete()
                yield pb.DeleteBoardResponse()
            case _:
                yield self._write(request, prepared.submitter, fit, prepared.rules)

    def list_rows(self) -> list[Row[Any]]:
        """Every board's row, by name, without its two large columns."""
        with self.database.reading() as sql:
            return sorted(sql.execute(LIGHT_ROWS), key=lambda board: board.name)

    def describe(self, name: str) -> Board:
        with self.database.reading() as sql:
            board = find_board(sql, name)
            task, rules = settings.settings_at(sql, board).task, settings.gate_rules(sql, board)
        whole = board_message(board)
        whole.MergeFrom(
            Board(settings=settings.without_pin(task), pinned=task.HasField("pin"), rules=rules)
        )
        return whole

    def _write(
        self, request: EventRequest, submitter: str, fit: BoardFit | None, rules: Rules | None
    ) -> Message:
        create = isinstance(request, pb.SetBoardRequest)
        board_id = fit.board_id if fit else None
        with self._lock(request.entry, submitter, create=create, board_id=board_id) as locked:
            match request:
                case pb.RetractBatchRequest():
                    return pb.RetractBatchResponse(event=batches.retract(locked, request))
                case pb.SetBoardRequest():
                    return pb.SetBoardResponse(event=settings.change(locked, request))
                case pb.UnpinBoardRequest():
                    return pb.UnpinBoardResponse(event=settings.unpin(locked))
                case pb.PinBoardRequest():
                    assert fit
                    event = settings.pin(locked, fit.summary, fit.change.revision)
                    return pb.PinBoardResponse(event=event)
                case pb.GateBoardRequest():
                    assert fit
                    assert rules
                    return pb.GateBoardResponse(event=gating.decide(locked, rules, fit))
                case _:
                    assert_never(request)

    def _export(self, request: pb.ExportBoardRequest) -> Iterator[pb.ExportBoardResponse]:
        with self.database.reading() as sql:
            board = find_board(sql, request.board)
            if request.HasField("batch"):
                number, table = batches.find_batch(sql, board, request.batch).number, schema.batches
                which, count = (table.c.board_id == board.id) & (table.c.number == number), 1
            else:
                revision = request.revision if request.HasField("revision") else board.revision
                which = batches.live_at(board.id, revision)
                count = change_at(sql, board, revision).batches
        listed = stored_votes.listing(self.database, which, count)
        for header, columns in stored_votes.read(self.database, board.id, listed):
            yield from upload_messages(pb.ExportBoardResponse, header, columns)


def is_refit_due(board: Row[Any]) -> bool:
    """Whether it is time to refit a board automatically."""
    if not (board.vote_count and board.stale_since):
        return False
    due = min(board.changed_at + QUIET_SECONDS, board.stale_since + MOST_STALE_SECONDS)
    return bool(time.time() >= max(due, board.retry_at))


def board_message(board: Row[Any]) -> Board:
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
