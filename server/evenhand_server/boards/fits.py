"""Which fit a caller is owed, what goes into it, and what is kept of it.

Who runs it is the one thing in which a gateway and a local command differ.
"""

import hashlib
import time
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row

from evenhand._core.errors import EvenhandError, InputError
from evenhand._core.tasks.payload import Payload, payload_of
from evenhand._core.text import quoted
from evenhand._core.votes.joining import join_sets
from evenhand._core.votes.vote_set import VoteSet
from evenhand._core.wire.chunks import from_chunk
from evenhand.v1.boards_pb2 import BoardEvent, Entry, Place, Refit
from evenhand.v1.jobs_pb2 import Failure
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.boards import batches
from evenhand_server.boards.database import Database
from evenhand_server.boards.ledger import Ledger, change_at, find, ledger_of
from evenhand_server.boards.schema import pack, results, unpack
from evenhand_server.boards.settings import settings_at
from evenhand_server.limits import Limits

# The variant of a fit with the board's settings as they are.
OWN = ""
LONGEST_RETRY_SECONDS = 600


@dataclass(frozen=True)
class Want:
    """A fit of a board at `revision` or, unless that is `exact`, at any later one."""

    name: str
    board_id: str
    revision: int
    exact: bool = False
    # Where they are given, these take the place of the board's settings.
    baseline: str | None = None
    by_category: bool = False


@dataclass(frozen=True)
class Order:
    """One fit, of the board as `change` left it. `key` is the same on every gateway."""

    want: Want
    change: BoardEvent
    task: FitTask
    variant: str
    key: str


@dataclass(frozen=True)
class Fitted:
    board_id: str
    change: BoardEvent
    summary: FitSummary


class Fits:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database, self._limits = database, limits

    def look_up(self, want: Want) -> Fitted | Order:
        """A stored fit that will do, or else the order for one."""
        with self._database.reading() as sql:
            board = find(sql, want.name, board_id=want.board_id)
            change = change_at(sql, board, want.revision if want.exact else board.revision)
            own, since, _ = settings_at(sql, board, change.revision)
            task = copy(own)
            task.MergeFrom(FitTask(baseline=want.baseline, by_category=want.by_category))
            variant = OWN if task == own else _hashed(repr((task.baseline, task.by_category)))
            stored = _stored(sql, board, variant)
            if stored and max(want.revision, since) <= stored.revision <= change.revision:
                summary = unpack(FitSummary, stored.data)
                return Fitted(board.id, change_at(sql, board, stored.revision), summary)
        if not change.batches:
            raise InputError(f"the board {quoted(want.name)} has no votes; add some")
        return Order(want, change, task, variant, _hashed(board.id + change.cursor + variant))

    def newest(self, name: str) -> Fitted | None:
        """The board's last result, however old. Whoever shows it must say if it is stale."""
        with self._database.reading() as sql:
            if (stored := _stored(sql, board := find(sql, name), OWN)) is None:
                return None
            change = change_at(sql, board, stored.revision)
        return Fitted(board.id, change, unpack(FitSummary, stored.data))

    def payload(self, order: Order) -> Payload:
        """What `Fit` would send for the same votes and settings."""
        board_id, change = order.want.board_id, order.change
        stored = batches.read(
            self._database, board_id, batches.live_at(board_id, change.revision), change.batches
        )
        votes = join_sets(
            [
                VoteSet.from_wire(
                    copy(b.header.catalog), from_chunk(b.votes), b.header.judges_are_guessed
                )
                for b in stored
            ],
            quietly=True,
        )
        task = copy(order.task)
        if "length" in votes.unusable and not (task.HasField("controls") or task.HasField("pin")):
            raise InputError("only some of the board's batches have lengths; set its controls")
        if not task.HasField("gold") and (gold := votes.sheet_judge()):
            task.gold = gold
        return payload_of(Task(fit=task), votes)

    def keep(self, order: Order, summary: FitSummary) -> Fitted:
        """Store a result, unless one as new is there. The board's own goes in its history too."""
        want, change = order.want, order.change
        with self._database.reading() as sql:
            batches.mark_repeats(sql, batches.live_at(want.board_id, change.revision), summary)
        data = pack(summary)
        with self._ledger(want) as ledger:
            sql, board = ledger.sql, ledger.board
            stored = _stored(sql, board, order.variant)
            if stored is None or stored.revision < change.revision:
                # Other variants are only spared work, and an outdated one is never asked for.
                is_outdated = (results.c.variant != OWN) | (results.c.variant == order.variant)
                older = results.c.board_id == board.id, results.c.revision < change.revision
                sql.execute(results.delete().where(*older, is_outdated))
                row = {"board_id": board.id, "variant": order.variant, "revision": change.revision}
                sql.execute(results.insert(), row | {"data": data})
            if order.variant == OWN and board.fitted_revision < change.revision:
                is_fresh = board.revision == change.revision
                following = None if is_fresh else change_at(sql, board, change.revision + 1)
                stale_since = following and following.time.ToMicroseconds() / 1e6
                ledger.update(fitted_revision=change.revision, stale_since=stale_since)
                ledger.record(BoardEvent(kind="result", result=_in_brief(summary)), change)
        return Fitted(want.board_id, change, summary)

    def note_failure(self, order: Order, error: EvenhandError) -> None:
        """Put off the next try of the board's own fit. Its first failure goes in the history."""
        with self._ledger(order.want) as ledger:
            board = ledger.board
            if (
                order.variant != OWN
                or not board.fitted_revision < board.revision == order.change.revision
            ):
                return
            pause = min(2 ** min(board.failures, 30), LONGEST_RETRY_SECONDS)
            ledger.update(failures=board.failures + 1, retry_at=time.time() + pause)
            if not board.failures:
                failure = Failure(reason=error.reason, message=str(error))
                ledger.record(BoardEvent(kind="failure", failure=failure), order.change)

    def _ledger(self, want: Want) -> AbstractContextManager[Ledger]:
        entry = Entry(board=want.name)
        return ledger_of(self._database, self._limits, entry, board_id=want.board_id)


def _stored(sql: Connection, board: Row[Any], variant: str) -> Row[Any] | None:
    mine = results.c.board_id == board.id, results.c.variant == variant
    return sql.execute(results.select().where(*mine)).first()


def _in_brief(summary: FitSummary) -> Refit:
    places = [
        Place(
            model=row.model,
            rank=row.rank,
            rating=row.rating,
            provisional=row.provisional,
            group=row.group,
        )
        for row in summary.leaderboard
        if row.HasField("rating")
    ]
    for place in places:
        place.rating.ClearField("standard_error")
    codes = dict.fromkeys(warning.code for warning in summary.warnings)
    return Refit(places=places, warning_codes=codes, baseline=summary.settings.baseline)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
