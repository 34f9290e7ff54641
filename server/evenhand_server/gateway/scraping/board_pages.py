"""Keeps the boards' series ready for the next scrape.

Everything comes from the database. So all gateways agree, a restart loses no count, and what a
local command writes is seen too.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from evenhand._core.errors import ServiceError
from evenhand._core.text import quoted
from evenhand_server.boards import monitored
from evenhand_server.boards.service import Boards, board_message
from evenhand_server.gateway.boards.manager import SILENT_SECONDS
from evenhand_server.gateway.scraping import series
from evenhand_server.gateway.scraping.text import Lines, Page, lines_of

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5


@dataclass
class _Board:
    """What has been read of one board, and its lines, each renewed only when out of date."""

    id: str
    name: str
    status: list[series.Series] = field(default_factory=list)
    last_event: int = 0
    decisions: monitored.DecisionCounts = field(default_factory=monitored.DecisionCounts)
    # The result's version, which is None if it has none to show, and the sizes of its parts.
    version: tuple[int, int] | None = None
    sizes: list[int] = field(default_factory=list)
    # The version and the share of the limit that the result's lines were made for.
    rendered: object = None
    lines: Lines = field(default_factory=dict)
    result_lines: Lines = field(default_factory=dict)
    is_damaged: bool = False


@dataclass(frozen=True)
class Pages:
    without_scores: Page
    with_scores: Page
    # Whether every board could be read.
    are_complete: bool


NO_PAGES = Pages(Page({}, []), Page({}, []), are_complete=False)


class BoardPages:
    def __init__(self, boards: Boards) -> None:
        self._source, self._database, self._limits = boards, boards.database, boards.limits
        # By id, so that a board which is made again starts with nothing of its namesake's.
        self._boards: dict[str, _Board] = {}
        self._pages, self._has_changed, self._read_at = NO_PAGES, True, 0.0

    def current(self) -> Pages:
        """While the database is down or silent there are no series, since they may be untrue."""
        return self._pages if time.monotonic() - self._read_at < SILENT_SECONDS else NO_PAGES

    @contextmanager
    def kept_fresh(self) -> Iterator[None]:
        stopping = threading.Event()

        def poll() -> None:
            while not stopping.is_set():
                self.refresh()
                stopping.wait(POLL_SECONDS)

        threading.Thread(target=poll, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def refresh(self) -> None:
        try:
            self._read_changes()
        except ServiceError:  # The manager of boards logs an outage.
            self._pages, self._has_changed = NO_PAGES, True
            return
        if self._has_changed:
            boards = self._boards.values()
            lines = [board.lines | board.result_lines for board in boards]
            self._pages = Pages(
                Page(series.OPEN, lines),
                Page(series.OPEN | series.SCORES, lines),
                not any(board.is_damaged for board in boards),
            )
            self._has_changed = False
        self._read_at = time.monotonic()

    def _read_changes(self) -> None:
        # In this order, a result is never older than its board's staleness says.
        rows, versions = self._source.list_rows(), monitored.result_versions(self._database)
        known = self._boards
        self._boards = {row.id: known.get(row.id) or _Board(row.id, row.name) for row in rows}
        self._has_changed |= known.keys() != self._boards.keys()
        boards = list(self._boards.values())
        for board, row in zip(boards, rows, strict=True):
            version = versions.get(row.id)
            if row.stale_since or row.last_event != board.last_event or version != board.version:
                with self._isolating(board, row.last_event):
                    self._read(board, row, version)
        if self._has_changed:
            shares = series.share_out(self._limits.max_score_series, [b.sizes for b in boards])
            for board, share in zip(boards, shares, strict=True):
                if board.rendered != (board.version, share):
                    with self._isolating(board, board.last_event):
                        self._render_result(board, share)

    def _read(self, board: _Board, row: Any, version: tuple[int, int] | None) -> None:
        message = board_message(row)
        if (status := series.of_status(message)) != board.status:
            board.status, self._has_changed = status, True
            board.lines |= lines_of(board.name, status)
        if board.last_event != row.last_event:
            while board.decisions.count_more(self._database, board.id):
                pass
            board.lines = lines_of(board.name, [*status, *series.of_decisions(board.decisions)])
            board.last_event, board.is_damaged, self._has_changed = row.last_event, False, True
        if board.is_damaged:
            return
        # A board whose batches are all retracted keeps its last result, and is never refitted.
        if not row.vote_count or message.stale_seconds > self._limits.stale_score_seconds:
            version = None
        if board.version != version:
            board.sizes = list(map(len, self._parts(board.id))) if version else []
            board.version, self._has_changed = version, True

    def _render_result(self, board: _Board, share: int) -> None:
        # The result is read again, because holding every board's whole result would be unbounded.
        shown: list[series.Series] = []
        for part in self._parts(board.id) if share else ():
            if len(shown) + len(part) > share:
                break
            shown += part
        left_out = series.Series("board_series_left_out", {}, sum(board.sizes) - share)
        board.result_lines = lines_of(board.name, [*shown, left_out])
        board.rendered = board.version, share

    def _parts(self, board_id: str) -> Iterator[list[series.Series]]:
        return series.of_result(monitored.newest_result(self._database, board_id))

    @contextmanager
    def _isolating(self, board: _Board, last_event: int) -> Iterator[None]:
        """Keeps a damaged board from stopping the others. It is tried again at its next event."""
        try:
            yield
        except ServiceError:
            raise
        except Exception:
            log.exception("The board %s cannot be read for its metrics", quoted(board.name))
            board.version, board.sizes, board.result_lines = None, [], {}
            board.last_event, board.is_damaged, self._has_changed = last_event, True, True
