"""Boards with no gateway: the same requests, answered and fitted in the caller's process."""

import getpass
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from google.protobuf.message import Message

from evenhand._core.deadline import Deadline
from evenhand._core.errors import InputError, MissingDependencyError
from evenhand._core.extras import needs_extra
from evenhand.v1 import board_service_pb2 as pb
from evenhand_server.boards.arrival import Arrival
from evenhand_server.boards.database import FILE_NAME, Database, default_folder
from evenhand_server.boards.fits import Fitted, Order, Want
from evenhand_server.boards.history import Watch
from evenhand_server.boards.service import Boards, is_due
from evenhand_server.limits import Limits

POLL_SECONDS = 0.25


class LocalBoards:
    """Nothing runs in the background, so a board is refitted when it is read or watched."""

    def __init__(self, database: str | os.PathLike[str] | None) -> None:
        location = database or os.getenv("EVENHAND_DATABASE") or default_folder() / FILE_NAME
        self._boards, self._user = Boards(Database(location), Limits.load()), ""
        with suppress(KeyError, OSError):  # A container's user may have no name.
            self._user = getpass.getuser()

    def answer(self, messages: Iterable[Message], deadline: Deadline) -> list[Message]:
        """The responses to a request, or to the messages of an upload."""
        request, *rest = messages
        if isinstance(request, pb.AddBatchRequest):
            arrival = Arrival(request, self._boards.limits)
            for message in rest:
                assert isinstance(message, pb.AddBatchRequest)
                arrival.add(message)
            return [self._boards.add(arrival, self._user)]
        if isinstance(request, pb.ReadBoardHistoryRequest):
            self._catch_up(request.board, wait_for_lull=False)
        call = self._boards.begin(request, self._user)
        fitted = self._fitted(call.want, deadline) if call.want else None
        return list(self._boards.answer(call, fitted))

    def follow(self, request: pb.WatchBoardRequest) -> Iterator[pb.WatchBoardResponse]:
        watch = Watch(self._boards.database, request)
        yield watch.heartbeat()
        while True:
            yield from (found := watch.read())
            if not found:
                time.sleep(POLL_SECONDS)
                self._catch_up(request.board, wait_for_lull=True)

    def _catch_up(self, name: str, wait_for_lull: bool) -> None:
        for board in self._boards.census():
            if board.name == name and (is_due(board) if wait_for_lull else board.stale_since):
                # A fit that is refused shows in the history, which needs no torch to be read.
                with suppress(InputError, *([] if wait_for_lull else [MissingDependencyError])):
                    self._fitted(Want(name, board.id, board.revision), Deadline())

    def _fitted(self, want: Want, deadline: Deadline) -> Fitted:
        fits = self._boards.fits
        if not isinstance(order := fits.look_up(want), Order):
            return order
        with needs_extra("worker", "fitting a board locally", " (or use a server)"):
            from evenhand_server.analysis.local import analyse_locally

        def check_time(_stage: str, _done: float) -> None:
            deadline.check("the board's fit was not done after {}")

        try:
            task, catalog, columns = fits.payload(order)
            summary, _ = analyse_locally(task, catalog, columns, "auto", check_time)
        except InputError as error:
            fits.note_failure(order, error)
            raise
        return fits.keep(order, summary.fit)
