"""The one place where the client loads the server, and only when asked to."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from evenhand._core.extras import needs_extra

if TYPE_CHECKING:
    from evenhand._model.board import Board, Keeper
    from evenhand._model.tasks import R_co, Task


def run_local(
    task: "Task[R_co]",
    *,
    device: str = "auto",
    on_progress: Callable[[str, float], None] | None = None,
) -> "R_co":
    """Run a task in this process, with the function that a worker runs.

    `on_progress` is called with each stage and the share of it that is done.
    """
    from evenhand._model.results import view
    from evenhand._model.tasks import check_is_task

    check_is_task(task)
    with needs_extra("worker", "running locally", " (or use a server)"):
        from evenhand_server.analysis.local import analyse_locally

    message, catalog, votes, _ = task._payload()
    summary, columns = analyse_locally(message, catalog, votes, device, on_progress)
    result: R_co = view(summary, columns)
    return result


def open_board(name: str, database: str | PathLike[str] | None = None) -> "Board":
    """A board with no gateway, fitted in this process.

    `database` is a URL or an SQLite file. By default it is EVENHAND_DATABASE, or else the file in
    the user's data folder that `evenhand serve` uses too.
    """
    from evenhand._core.protocol import check_board_name
    from evenhand._model.board import Board

    check_board_name(name)
    return Board(name, local_keeper(database))


def local_keeper(database: str | PathLike[str] | None) -> "Keeper":
    with needs_extra("worker", "a local board", " (or use a server)"):
        from evenhand_server.boards.local import LocalBoards

        return LocalBoards(database)


def serve(**options: Any) -> None:
    with needs_extra("worker" if options["workers"] else "server", "evenhand serve"):
        from evenhand._report.service_pages import ServicePages
        from evenhand_server.serve.command import run_service

        run_service(pages=ServicePages(), **options)


def work(**options: Any) -> None:
    with needs_extra("worker", "evenhand worker"):
        from evenhand_server.worker.command import run_worker
    run_worker(**options)
