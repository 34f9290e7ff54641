"""Routes each URL to its page, and gathers the page's data."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from evenhand._core.checks import check_choice
from evenhand._core.errors import EvenhandError, InputError, NotFoundError
from evenhand._core.text import quoted
from evenhand._render.pages.page import Page, policy
from evenhand.v1.boards_pb2 import Board
from evenhand_server.boards import history
from evenhand_server.boards.decision_basis import bases_of, retracted_numbers
from evenhand_server.boards.service import Boards, board_message
from evenhand_server.gateway.boards.manager import BoardManager, require_manager
from evenhand_server.gateway.listener import Listener
from evenhand_server.store.census import Census
from evenhand_server.store.connection import Connection
from evenhand_server.store.jobs import Jobs
from evenhand_server.web.access import refusal, safety_headers
from evenhand_server.web.board_pages import boards_page, changes_page, report_page
from evenhand_server.web.decision_pages import decision_page, decisions_page
from evenhand_server.web.frame import Gateway, board_url, served
from evenhand_server.web.jobs_page import LATEST_FAILURES, POOLS, STATES, JobsView, Query, jobs_page
from evenhand_server.web.ratings_page import ratings_page

# As many as page.js shows of a table, so that a page needs no "Show all" beside its "Older".
PAGE_ROWS = 25
MOST_RESULTS = 200
DrawBoard = Callable[[Boards, Board, Request], Page]


class Site:
    """`address` is where the gateway listens for gRPC. `listener` is that of the pages."""

    def __init__(
        self, listener: Listener, address: str, connection: Connection, manager: BoardManager | None
    ) -> None:
        self._listener, self._address, self._manager = listener, address, manager
        self._jobs, self._census = Jobs(connection), Census(connection)

    def app(self) -> Starlette:
        of_boards: dict[str, tuple[str, DrawBoard]] = {
            "": ("Report", self._report),
            "/ratings": ("Ratings", self._ratings),
            "/decisions": ("Decisions", self._decisions),
            "/decisions/{cursor}": ("", self._decision),
            "/changes": ("Changes", self._changes),
        }
        routes = [Route("/", self._list_boards), Route("/jobs", self._list_jobs)]
        routes += [
            Route(f"/boards/{{name}}{path}", partial(self._of_board, here, draw))
            for path, (here, draw) in of_boards.items()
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
        page = Page("Not found" if is_absent else "Not available", message[0].upper() + message[1:])
        return HTMLResponse(served(page, _version(message)), 404 if is_absent else 503)

    def _gateway(self, request: Request) -> Gateway:
        host, _, port = self._address.rpartition(":")
        if host in ("0.0.0.0", "[::]"):  # Any of this computer's names will do, such as the page's.
            host = re.sub(r":\d+$", "", request.url.netloc)
        listener = self._listener
        return Gateway(f"{host}:{port}", bool(listener.tls_cert), listener.tokens.are_required)

    async def _list_boards(self, request: Request) -> Response:
        manager = require_manager(self._manager)
        rows = await manager.in_thread(manager.boards.list_rows)
        failing = {row.name for row in rows if row.failures and row.stale_since}

        def drawn(version: str) -> str:
            page = boards_page(list(map(board_message, rows)), failing, self._gateway(request))
            return served(page, version, here="Boards")

        state = [(each.id, each.last_event, each.stale_since) for each in rows], self._address
        return await _unless_current(request, state, drawn)

    async def _list_jobs(self, request: Request) -> Response:
        query = Query(*(request.query_params.get(name, "") for name in Query._fields))
        check_choice("the state", query.state or "failed", list(STATES))
        check_choice("the pool", query.pool or "cpu", POOLS)
        entries = await self._census.take()
        ids = query.select(entries)
        failed = Query("failed").select(entries) if query == Query() else []
        view = JobsView(
            query,
            Counter((each.state, each.pool) for each in entries),
            await self._jobs.get_many(ids[:PAGE_ROWS]),
            len(ids[PAGE_ROWS:]),
            await self._jobs.get_many(failed[:LATEST_FAILURES]),
            await self._jobs.workers(),
        )
        return await _unless_current(
            request, view, lambda version: served(jobs_page(view), version, here="Jobs")
        )

    async def _of_board(self, here: str, draw: DrawBoard, request: Request) -> Response:
        manager, name = require_manager(self._manager), request.path_params["name"]
        # Read before the page is, so that a change in between is drawn next time.
        state = await manager.in_thread(history.state_of, manager.boards.database, name)

        def drawn(version: str) -> str:
            page = draw(manager.boards, manager.boards.describe(name), request)
            return served(page, version, name, here)

        return await _unless_current(request, state, drawn, manager.in_thread)

    def _report(self, boards: Boards, board: Board, request: Request) -> Page:
        fit = boards.fits.newest(board.name)
        return report_page(board, fit, _failure(boards, board), self._gateway(request))

    def _ratings(self, boards: Boards, board: Board, request: Request) -> Page:
        results = history.newest(boards.database, board.name, ["result"], MOST_RESULTS)
        chosen = request.query_params.getlist("model")
        return ratings_page(board, results, chosen, _failure(boards, board))

    def _decisions(self, boards: Boards, board: Board, request: Request) -> Page:
        database, name, before = boards.database, board.name, request.query_params.get("before", "")
        found = history.newest(database, name, ["decision"], PAGE_ROWS + 1, before)[::-1]
        events, here = found[:PAGE_ROWS], partial(board_url, name, "/decisions")
        links = before and here(), here(before=events[-1].cursor) if found[PAGE_ROWS:] else ""
        bases, total = bases_of(database, name, events), history.count(database, name, "decision")
        return decisions_page(board, events, bases, total, links, self._gateway(request))

    def _decision(self, boards: Boards, board: Board, request: Request) -> Page:
        event = history.event_at(boards.database, board.name, request.path_params["cursor"])
        if event is None or event.kind != "decision":
            raise NotFoundError("the board has no such decision")
        return decision_page(board, event, *bases_of(boards.database, board.name, [event]))

    def _changes(self, boards: Boards, board: Board, request: Request) -> Page:
        last = min(_revision(request, "last", board.revision), board.revision)
        first = max(_revision(request, "first", 1), last - PAGE_ROWS + 1)
        events = history.changes(boards.database, board.name, first, last)
        return changes_page(board, events, retracted_numbers(boards.database, board.name))


def _failure(boards: Boards, board: Board) -> str:
    """Why the refit of the board's present revision failed, if it did."""
    events = history.newest(boards.database, board.name, ["failure", "result"], 1)
    return "".join(event.failure.message for event in events if event.revision == board.revision)


def _revision(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not re.fullmatch("[0-9]{1,9}", text):
        raise InputError(f"{name} is {quoted(text)}; it must be the number of a revision")
    return int(text)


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
