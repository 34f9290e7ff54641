"""Routes each URL to its page, and gathers the page's data."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from evenhand._core.errors import EvenhandError, InputError, NotFoundError
from evenhand._core.wire.protocol import CHANGES
from evenhand._render.pages.page import policy
from evenhand.v1.boards_pb2 import Board
from evenhand_server.boards import history
from evenhand_server.boards.service import Boards, board_message
from evenhand_server.gateway.boards.manager import BoardManager, require_manager
from evenhand_server.gateway.listener import Listener
from evenhand_server.store.jobs import Jobs
from evenhand_server.web import pages
from evenhand_server.web.access import refusal, safety_headers

MOST_JOBS, MOST_EVENTS = 100, 200


class Site:
    def __init__(self, listener: Listener, jobs: Jobs, manager: BoardManager | None) -> None:
        self._listener, self._jobs, self._manager = listener, jobs, manager

    def app(self) -> Starlette:
        of_boards = {
            "": self._report,
            "/ratings": self._ratings,
            "/decisions": self._decisions,
            "/decisions/{cursor}": self._decision,
            "/changes": self._changes,
        }
        routes = [Route("/", self._list_boards), Route("/jobs", self._list_jobs)]
        routes += [
            Route(f"/boards/{{name}}{path}", partial(self._of_board, draw))
            for path, draw in of_boards.items()
        ]
        return Starlette(
            routes=routes,
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guard)],
            exception_handlers={EvenhandError: self._problem, 404: self._problem},
        )

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        response = refusal(self._listener, request.headers) or await answer(request)
        response.headers.update(safety_headers(policy(is_served=True)))
        return response

    async def _problem(self, _: Request, error: Exception) -> Response:
        is_absent = isinstance(error, HTTPException | NotFoundError | InputError)
        message = f"{error}." if isinstance(error, EvenhandError) else "There is no such page."
        title = "Not found" if is_absent else "Not available"
        html = pages.problem_page(title, message[0].upper() + message[1:], _version(message))
        return HTMLResponse(html, 404 if is_absent else 503)

    async def _list_boards(self, request: Request) -> Response:
        manager = require_manager(self._manager)
        rows = await manager.in_thread(manager.boards.list_rows)
        draw = partial(pages.boards_page, list(map(board_message, rows)))
        return await _unless_current(request, [(each.id, each.last_event) for each in rows], draw)

    async def _list_jobs(self, request: Request) -> Response:
        jobs, _ = await self._jobs.page("", MOST_JOBS)
        workers = await self._jobs.workers()
        draw = partial(pages.jobs_page, jobs, workers)
        return await _unless_current(request, [jobs, workers], draw)

    async def _of_board(
        self, draw: Callable[[Boards, Board, Request, str], str], request: Request
    ) -> Response:
        manager, name = require_manager(self._manager), request.path_params["name"]
        # Read before the page is, so that a change in between is drawn next time.
        cursor = await manager.in_thread(history.newest_cursor, manager.boards.database, name)

        def drawn(version: str) -> str:
            return draw(manager.boards, manager.boards.describe(name), request, version)

        return await _unless_current(request, cursor, drawn, manager.in_thread)

    def _report(self, boards: Boards, board: Board, _: Request, version: str) -> str:
        failures = history.newest(boards.database, board.name, ["failure"], 1)
        failure = "".join(e.failure.message for e in failures if e.revision == board.revision)
        fit = boards.fits.newest(board.name)
        newest = (fit.change, fit.summary) if fit else None
        return pages.report_page(board, newest, failure, version)

    def _ratings(self, boards: Boards, board: Board, request: Request, version: str) -> str:
        results = history.newest(boards.database, board.name, ["result"], MOST_EVENTS)
        return pages.ratings_page(board, results, request.query_params.getlist("model"), version)

    def _decisions(self, boards: Boards, board: Board, _: Request, version: str) -> str:
        events = history.newest(boards.database, board.name, ["decision"], MOST_EVENTS)
        return pages.decisions_page(board, events, version)

    def _decision(self, boards: Boards, board: Board, request: Request, version: str) -> str:
        event = history.event_at(boards.database, board.name, request.path_params["cursor"])
        if event is None or event.kind != "decision":
            raise NotFoundError("the board has no such decision")
        return pages.decision_page(board, event, version)

    def _changes(self, boards: Boards, board: Board, _: Request, version: str) -> str:
        events = history.newest(boards.database, board.name, CHANGES, MOST_EVENTS)
        return pages.changes_page(board, events, version)


def _version(state: object) -> str:
    return hashlib.sha256(repr(state).encode()).hexdigest()[:20]


async def _unless_current(
    request: Request,
    state: object,
    draw: Callable[[str], str],
    in_thread: Callable[..., Awaitable[str]] = asyncio.to_thread,
) -> Response:
    """Draws the page, or answers 304 if `state` is as it was when the browser last polled."""
    version = _version(state)
    headers = {"ETag": f'"{version}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return HTMLResponse(await in_thread(draw, version), headers=headers)
