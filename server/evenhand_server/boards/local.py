"""Boards with no gateway: the same requests, answered and fitted in the caller's process."""

import getpass
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import Row

from evenhand._core.deadline import GRACE_SECONDS, Deadline
from evenhand._core.errors import InputError, JobFailedError, MissingDependencyError, NotFoundError
from evenhand._core.extras import needs_extra
from evenhand.v1 import board_service_pb2 as pb
from evenhand.v1.results_pb2 import FitSummary
from evenhand_server.boards.background import Arguments, T, within
from evenhand_server.boards.batch_upload import BatchUpload
from evenhand_server.boards.database import FILE_NAME, Database, default_folder
from evenhand_server.boards.fits import BoardFit, FitPlan, FitRequest
from evenhand_server.boards.listing import ListingCache
from evenhand_server.boards.retracted import add_restored_readings, warn_not_restored
from evenhand_server.boards.service import BoardRequest, Boards, is_refit_due
from evenhand_server.boards.watches import WatchRequest, WatchResponse, open_watch, watched_board
from evenhand_server.limits import Limits

POLL_SECONDS = 0.25


class LocalBoards:
    """Nothing runs in the background, so a board is refitted when it is read or watched."""

    def __init__(self, database: str | os.PathLike[str] | None) -> None:
        location = database or os.getenv("EVENHAND_DATABASE") or default_folder() / FILE_NAME
        self._boards = Boards(Database(location), Limits.load())
        self._user = ""
        with suppress(KeyError, OSError):  # A container's user may have no name.
            self._user = getpass.getuser()

    def answer(self, messages: Iterable[Message], deadline: Deadline) -> list[Message]:
        """The responses to a request, or to the messages of an upload."""
        request, *rest = messages
        if isinstance(request, pb.AddBatchRequest):
            upload = BatchUpload(request, self._boards.limits)
            for message in rest:
                assert isinstance(message, pb.AddBatchRequest)
                upload.add(message)
            return [_by(deadline, self._boards.add, upload, self._user)]
        assert isinstance(request, BoardRequest)
        if isinstance(request, pb.ReadBoardHistoryRequest):
            # A failed fit shows in the history, and reading the history must not need torch.
            with suppress(InputError, MissingDependencyError):
                _by(deadline, self._boards.windows.move, request.board)
                for board in _by(deadline, self._boards.list_rows):
                    if board.name == request.board and board.stale_since:
                        self._refit(board, deadline)
        prepared = _by(deadline, self._boards.prepare, request, self._user)
        fit = self._get_fit(prepared.needs, deadline) if prepared.needs else None
        return _by(deadline, lambda: list(self._boards.answer(prepared, fit)))

    def follow(self, request: WatchRequest) -> Iterator[WatchResponse]:
        watch, name = open_watch(self._boards.database, request), watched_board(request)
        listing = ListingCache(self._boards.database)
        yield watch.heartbeat()
        while True:
            yield from (found := watch.read())
            if found:
                continue
            time.sleep(POLL_SECONDS)
            rows = listing.read().rows.values()
            self._boards.windows.move_all(row for row in rows if name in (None, row.name))
            for board in listing.read().stale:
                if name in (None, board.name) and is_refit_due(board):
                    # The watcher sees a failed fit as an event, and a deletion when it next reads.
                    with suppress(InputError, JobFailedError, NotFoundError):
                        self._refit(board, Deadline())
                    yield from watch.read()

    def _refit(self, board: Row[Any], deadline: Deadline) -> None:
        self._get_fit(FitRequest(board.name, board.id, board.revision), deadline)

    def _get_fit(self, request: FitRequest, deadline: Deadline) -> BoardFit:
        fits = self._boards.fits
        if isinstance(plan := _by(deadline, fits.look_up, request), BoardFit):
            return plan
        with needs_extra("worker", "fitting a board locally", " (or use a server)"):
            from evenhand_server.analysis.local import analyse_locally

        def check_time(_stage: str, _done: float) -> None:
            deadline.check("the board's fit was not done after {}")

        def run(each: FitPlan) -> FitSummary:
            task, catalog, columns = _by(deadline, fits.payload, each)
            return analyse_locally(task, catalog, columns, "auto", check_time)[0].fit

        try:
            summary = run(plan)
        except (InputError, JobFailedError) as error:
            _by(deadline, fits.record_failure, plan, error)
            raise
        if restoring := plan.cross_check(summary):
            try:
                add_restored_readings(summary, run(restoring), plan.taken_out(summary))
            except (InputError, JobFailedError) as error:
                warn_not_restored(summary, error, plan.taken_out(summary))
        return _by(deadline, fits.save, plan, summary)


def _by(deadline: Deadline, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Calls into the database, but waits for it only until the deadline."""
    if math.isinf(deadline.left()):
        return function(*arguments)
    return within(max(deadline.for_call(), GRACE_SECONDS), function, *arguments)
