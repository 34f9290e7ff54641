"""A board's window: where it is at each revision, when it moves, and which votes it stands for.

An age such as "30d" is counted from the moment of a revision, so every revision has one window for
ever. When a vote ages out, the board gets a new revision, and everything that caches by revision
is then out of date by itself.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from evenhand._core.errors import EvenhandError, InputError, UnavailableError
from evenhand._core.tasks.windows import EDGES, Window, age_of
from evenhand.v1.boards_pb2 import BoardEvent, Entry
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.boards import batches, schema, stored_votes
from evenhand_server.boards.database import Database
from evenhand_server.boards.joined_votes import JoinedVotes
from evenhand_server.boards.locking import change_at, find_board, lock_board
from evenhand_server.boards.settings import settings_at
from evenhand_server.limits import Limits

# An edge moves in steps, or a busy board would be refitted for every vote that ages out. A step is
# this share of the age, and at most an hour.
STEP_SHARE, LONGEST_STEP_SECONDS = 0.01, 3600


def window_at(task: FitTask, now: float) -> Window:
    """An age is rounded inwards to a whole step, so no vote in the window is past its age."""
    edges = Window.of(task, now)._asdict()
    for edge, inwards in zip(EDGES, (math.ceil, math.floor), strict=True):
        if age := age_of(getattr(task, edge)):
            step = max(min(round(age * STEP_SHARE), LONGEST_STEP_SECONDS), 1)
            edges[edge] = step * inwards(edges[edge] / step)
    return Window(**edges)


def window_of(task: FitTask, change: BoardEvent) -> Window:
    """The window at the revision that `change` made."""
    return window_at(task, change.time.ToSeconds())


def windows_on_arrival(sql: Connection, board_id: str, change: BoardEvent) -> list[Window]:
    """For each batch up to `change`, in order, where the window that it arrived under is by then.

    A window stands for the votes that arrived under it: it was chosen before they were seen.
    """
    settings, table = schema.settings, schema.batches
    query = sa.select(settings.c.revision, settings.c.data).where(
        settings.c.board_id == board_id, settings.c.revision <= change.revision
    )
    revisions, windows = [], [Window()]
    for revision, data in sql.execute(query.order_by(settings.c.revision)):
        revisions.append(revision)
        windows.append(window_of(schema.unpack(FitTask, data), change))
    added = sa.select(table.c.added).where(batches.added_by(board_id, change.revision))
    return [windows[bisect_left(revisions, n)] for n in sql.scalars(added.order_by(table.c.number))]


class MovingWindows:
    """Gives a board a new revision when its window has moved past any of its votes."""

    def __init__(self, database: Database, limits: Limits, joined: JoinedVotes) -> None:
        self._database, self._limits, self._joined = database, limits, joined
        # By board's id: a revision, its `since` and `until`, and the last window that was found to
        # hold the same votes. It only saves work.
        self._checked: dict[str, tuple[int, FitTask, Window]] = {}

    def move_all(self, boards: Iterable[Row[Any]]) -> None:
        """Looks only at the boards that changed, or whose window took a step, since last time."""
        rows = {board.id: board for board in boards if board.vote_count}
        self._checked = {key: each for key, each in self._checked.copy().items() if key in rows}
        for board in rows.values():
            if not self._is_checked(board):
                try:
                    self.move(board.name)
                except UnavailableError:
                    raise
                except EvenhandError:  # As when it was deleted. The others must still move.
                    continue

    def move(self, name: str) -> None:
        while not self._try_to_move(name):
            pass

    def _is_checked(self, board: Row[Any]) -> bool:
        revision, edges, window = self._checked.get(board.id, (None, FitTask(), None))
        return revision == board.revision and window == window_at(edges, time.time())

    def _try_to_move(self, name: str) -> bool:
        """False if the board changed meanwhile."""
        with self._database.reading() as sql:
            board = find_board(sql, name)
            if not board.vote_count or self._is_checked(board):
                return True
            task, change = settings_at(sql, board).task, change_at(sql, board, board.revision)
        edges = FitTask(since=task.since or None, until=task.until or None)
        was, now = window_of(edges, change), window_at(edges, time.time())
        # A gateway whose clock is behind must not move the window back.
        if now <= was or not self._differ(board, was, now):
            self._checked[board.id] = board.revision, edges, now
            return True
        with lock_board(
            self._database, self._limits, Entry(board=name), board_id=board.id
        ) as locked:
            if locked.board.revision != board.revision:
                return False
            now.write_to(edges)
            locked.add_revision(BoardEvent(kind="window", settings=edges))
        return True

    def _differ(self, board: Row[Any], was: Window, now: Window) -> bool:
        """Whether they hold different votes. Retracted ones count, as a gate puts those back."""
        which = batches.added_by(board.id, board.revision)
        listed = stored_votes.listing(self._database, which, board.last_batch)
        try:
            votes = self._joined.get(board.id, listed, board.last_batch > board.batch_count)
        except InputError:  # The retracted batches cannot be joined to the rest.
            which = batches.live_at(board.id, board.revision)
            listed = stored_votes.listing(self._database, which, board.batch_count)
            votes = self._joined.get(board.id, listed, False)
        times = votes.columns["time"]
        return bool((was.holds(times) != now.holds(times)).any())
