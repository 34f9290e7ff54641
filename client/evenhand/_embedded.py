"""The one place where the client loads the server, and only when asked to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

from evenhand._core.deadline import Deadline
from evenhand._core.extras import needs_extra

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from evenhand._api.tasks import R_co, Task
    from evenhand._client.blocking.board import Board
    from evenhand._client.blocking.transport import Upload
    from evenhand._client.rpcs import Response, Watched, WatchRequest


def run_local(
    task: Task[R_co],
    *,
    device: str = "auto",
    on_progress: Callable[[str, float], None] | None = None,
) -> R_co:
    """Runs a task in this process, as a worker would, and returns its result.

    Args:
        task: A `Fit`, an `Audit` or an `Arbitrate`.
        device: "auto", "cpu" or "cuda:N".
        on_progress: Called with each stage and the share of it that is done.

    Raises:
        InputError: The task is past a limit, or the device is wrong.
        JobFailedError: Memory ran out. Its `reason` is OUT_OF_MEMORY.
        MissingDependencyError: The `worker` extra is not installed.
    """
    from evenhand._api.results import view
    from evenhand._api.tasks import check_is_task
    from evenhand._core.tasks.payload import name_voters

    check_is_task(task)
    with needs_extra("worker", "running locally", " (or use a server)"):
        from evenhand_server.analysis.local import analyse_locally

    message, catalog, votes = task._payload()
    summary, columns = analyse_locally(message, catalog, votes, device, on_progress)
    name_voters(summary, task.votes._set.catalog)
    result: R_co = view(summary, columns)
    return result


def open_board(name: str, database: str | PathLike[str] | None = None) -> Board:
    """Returns a handle on a board that needs no gateway, and is fitted in this process.

    Args:
        name: The board, which need not exist yet.
        database: A URL or an SQLite file. By default EVENHAND_DATABASE, or else the file in the
            user's data folder that `evenhand serve` uses too.

    Raises:
        InputError: The name is not allowed.
        MissingDependencyError: The `worker` extra is not installed.
    """
    from evenhand._client.blocking.board import Board
    from evenhand._core.wire.protocol import check_board_name

    check_board_name(name)  # Before a database is made for it.
    return Board(name, LocalTransport(database))


class LocalTransport:
    """Answers the RPCs on boards in this process, as a gateway would."""

    def __init__(self, database: str | PathLike[str] | None) -> None:
        with needs_extra("worker", "a local board", " (or use a server)"):
            from evenhand_server.boards.local import LocalBoards

            self._boards = LocalBoards(database)

    def call(self, request: Message, response: type[Response], deadline: Deadline) -> Response:
        return self.download(request, response, deadline)[0]

    def upload(self, messages: Upload, response: type[Response], deadline: Deadline) -> Response:
        (answer,) = self._boards.answer(messages(), deadline)
        assert isinstance(answer, response)
        return answer

    def download(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> list[Response]:
        answers = self._boards.answer([request], deadline)
        return [answer for answer in answers if isinstance(answer, response)]

    def watch(self, request: WatchRequest, response: type[Watched]) -> Iterator[Watched]:
        from evenhand.v1.board_service_pb2 import WatchBoardRequest, WatchBoardsRequest

        assert isinstance(request, WatchBoardRequest | WatchBoardsRequest)
        responses: Iterator[Message] = self._boards.follow(request)
        next(responses)  # The opening heartbeat, which fixes what "now" means.
        return (each for each in responses if isinstance(each, response))


def serve(**options: Any) -> None:
    with needs_extra("worker" if options["workers"] else "server", "evenhand serve"):
        from evenhand_server.serve.command import run_service

        run_service(**options)


def work(**options: Any) -> None:
    with needs_extra("worker", "evenhand worker"):
        from evenhand_server.worker.command import run_worker
    run_worker(**options)
