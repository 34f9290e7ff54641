"""Looks up, prepares and stores a board's fits. The gateway or the local command runs them."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row

from evenhand._core.errors import EvenhandError, InputError, NotFoundError
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.payload import Payload, payload_of
from evenhand._core.tasks.selection import keep_rows, without_selection
from evenhand._core.tasks.windows import Window, has_window
from evenhand._core.text import quoted
from evenhand._core.votes.vote_set import VoteSet
from evenhand.v1.boards_pb2 import BoardEvent, Entry, Place, Refit
from evenhand.v1.jobs_pb2 import Failure
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.boards import batches, stored_votes
from evenhand_server.boards.database import Database
from evenhand_server.boards.joined_votes import JoinedVotes
from evenhand_server.boards.locking import LockedBoard, change_at, find_board, lock_board
from evenhand_server.boards.retention import expire_results
from evenhand_server.boards.schema import pack, results, unpack
from evenhand_server.boards.settings import has_changed_since, settings_at
from evenhand_server.boards.windows import window_of, windows_on_arrival
from evenhand_server.limits import Limits

# A fit's variant says which settings it overrides. The default one uses the board's as they are.
DEFAULT_VARIANT = ""
LONGEST_RETRY_SECONDS = 600
# How many revisions before a change of settings are searched for a refit that was left running.
MOST_OBSOLETE = 100


@dataclass(frozen=True)
class FitRequest:
    """Asks for a fit of a board at `revision`. Unless `exact`, a later revision will do too."""

    name: str
    board_id: str
    revision: int
    exact: bool = False
    # If set, these override the board's settings.
    baseline: str | None = None
    by_category: bool | None = None


@dataclass(frozen=True)
class FitPlan:
    """A fit to run, at the revision that `change` made. `key` identifies it across gateways."""

    request: FitRequest
    change: BoardEvent
    task: FitTask
    variant: str
    key: str
    # How many batches had been retracted by then.
    retracted: int
    # Where the board has a window: for each batch, the one that it arrived under.
    on_arrival: Sequence[Window] = ()
    # Whether to fit the votes that were taken out too.
    restores: bool = False

    @property
    def window(self) -> Window:
        return window_of(self.task, self.change)

    def taken_out(self, summary: FitSummary) -> str:
        """How votes were taken out of the fit, such as "retracted", or "" if none was."""
        counts, window = summary.left_out, self.window
        is_excluded = (
            counts.by_model + counts.by_judge + counts.by_voter
            or (counts.too_early and any(w.since < window.since for w in self.on_arrival))
            or (counts.too_late and any(w.until > window.until for w in self.on_arrival))
        )
        return " and ".join(["retracted"] * bool(self.retracted) + ["excluded"] * bool(is_excluded))

    def cross_check(self, summary: FitSummary) -> "FitPlan | None":
        """The plan that puts back what was taken out, if a gate on `summary` would need it."""
        has_gate = any(each.gate_evidence for each in each_criterion(summary))
        if not (has_gate and self.taken_out(summary)):
            return None
        return replace(self, key=_hashed(self.key), restores=True)


@dataclass(frozen=True)
class BoardFit:
    """A finished fit, at the revision that `change` made."""

    board_id: str
    change: BoardEvent
    summary: FitSummary


class FitStore:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database, self._limits = database, limits
        self.joined = JoinedVotes(database, limits.max_board_cache_bytes)

    def look_up(self, request: FitRequest) -> BoardFit | FitPlan:
        """A stored fit that satisfies the request, or else the plan for a new one."""
        with self._database.reading() as sql:
            board = find_board(sql, request.name, board_id=request.board_id)
            change = change_at(sql, board, request.revision if request.exact else board.revision)
            own, since, _ = settings_at(sql, board, change.revision)
            task = copy(own)
            task.MergeFrom(FitTask(baseline=request.baseline, by_category=request.by_category))
            overrides = task.baseline, task.by_category, task.HasField("by_category")
            variant = DEFAULT_VARIANT if task == own else _hashed(repr(overrides))
            stored = _stored(sql, board, variant)
            if stored and max(request.revision, since) <= stored.revision <= change.revision:
                summary = unpack(FitSummary, stored.data)
                if not _is_outdated(summary):
                    return BoardFit(board.id, change_at(sql, board, stored.revision), summary)
            retracted = (
                batches.count(sql, batches.added_by(board.id, change.revision)) - change.batches
            )
            on_arrival = windows_on_arrival(sql, board.id, change) if has_window(task) else []
        if not change.batches:
            raise InputError(f"the board {quoted(request.name)} has no votes; add some")
        key = _key(board.id, change, variant, request.exact)
        return FitPlan(request, change, task, variant, key, retracted, on_arrival)

    def is_obsolete(self, plan: FitPlan) -> bool:
        """Whether the board was deleted or, unless the plan is exact, is now fitted otherwise.

        New votes make no plan obsolete, or a busy board would never finish a fit.
        """
        request = plan.request
        with self._database.reading() as sql:
            try:
                board = find_board(sql, request.name, board_id=request.board_id)
            except (NotFoundError, InputError):  # The latter if it was made again in another case.
                return True
            return not request.exact and has_changed_since(sql, board, plan.change.revision)

    def obsolete_keys(self, plan: FitPlan) -> list[str]:
        """The keys of the unfinished refits that the plan's settings have made obsolete."""
        with self._database.reading() as sql:
            board = find_board(sql, plan.request.name, board_id=plan.request.board_id)
            since = settings_at(sql, board, plan.change.revision).since
            return [
                _key(board.id, change_at(sql, board, revision), DEFAULT_VARIANT, exact=False)
                for revision in range(board.fitted_revision + 1, since)[-MOST_OBSOLETE:]
                if has_changed_since(sql, board, revision)
            ]

    def newest(self, name: str) -> BoardFit | None:
        """The board's latest stored fit, which may be stale."""
        with self._database.reading() as sql:
            board = find_board(sql, name)
            if (stored := _stored(sql, board, DEFAULT_VARIANT)) is None:
                return None
            change = change_at(sql, board, stored.revision)
        return BoardFit(board.id, change, unpack(FitSummary, stored.data))

    def payload(self, plan: FitPlan) -> Payload:
        """What `Fit` would send for the same votes and settings."""
        board_id, change = plan.request.board_id, plan.change
        which, count = batches.live_at(board_id, change.revision), change.batches
        if plan.restores:
            which, count = batches.added_by(board_id, change.revision), count + plan.retracted
        listed = stored_votes.listing(self._database, which, count)
        votes = self.joined.get(board_id, listed, plan.restores and plan.retracted > 0)
        votes = replace(votes, catalog=copy(votes.catalog))
        votes.catalog.batch_rows.extend(batch.vote_count for batch in listed)
        task = copy(plan.task)
        plan.window.write_to(task)
        if "length" in votes.unusable and not (task.HasField("controls") or task.HasField("pin")):
            raise InputError(
                "only some of the board's batches have lengths, so length bias cannot be removed "
                "by default; set its controls with `evenhand board set`"
            )
        if plan.restores:
            task, votes = without_selection(task), _in_standing_windows(plan, votes)
        gold = votes.sheet_judge()
        if gold and not task.HasField("gold") and gold not in task.exclude_judge:
            task.gold = gold
        payload = payload_of(Task(fit=task), votes)
        with self._database.reading() as sql:
            payload.catalog.batch_copies = batches.most_repeated(sql, which).copies
        return payload

    def save(self, plan: FitPlan, summary: FitSummary) -> BoardFit:
        """Stores a fit, unless a newer one is there. The default variant also adds an event."""
        request, change = plan.request, plan.change
        with self._database.reading() as sql:
            copies, number = batches.most_repeated(
                sql, batches.live_at(request.board_id, change.revision)
            )
        if copies > 1:
            message = (
                f"Batch {number} is on the board {copies} times, with no prompt_id, so its votes "
                "count as independent and the intervals are too narrow."
            )
            for each in each_criterion(summary):
                each.warnings.add(code="REPEATED_VOTES", message=f"{message} Retract the copies.")
        data = pack(summary)
        with self._lock(request) as locked:
            sql, board = locked.sql, locked.board
            stored = _stored(sql, board, plan.variant)
            if stored is None or stored.revision <= change.revision:
                # Older fits are deleted, but the default variant stays until it is replaced.
                is_outdated = results.c.variant != DEFAULT_VARIANT
                older = results.c.board_id == board.id, results.c.revision < change.revision
                sql.execute(results.delete().where(*older, is_outdated))
                same = results.c.board_id == board.id, results.c.variant == plan.variant
                sql.execute(results.delete().where(*same))
                row = {"board_id": board.id, "variant": plan.variant, "revision": change.revision}
                sql.execute(results.insert(), row | {"data": data})
            if plan.variant == DEFAULT_VARIANT and board.fitted_revision < change.revision:
                is_fresh = board.revision == change.revision
                following = None if is_fresh else change_at(sql, board, change.revision + 1)
                stale_since = following and following.time.ToMicroseconds() / 1e6
                locked.update(fitted_revision=change.revision, stale_since=stale_since)
                locked.add_event(BoardEvent(kind="result", result=_as_refit(summary)), change)
                expire_results(locked)
        return BoardFit(request.board_id, change, summary)

    def record_failure(self, plan: FitPlan, error: EvenhandError) -> None:
        """Backs off the next automatic refit. A revision's first failure also adds an event."""
        with self._lock(plan.request) as locked:
            board = locked.board
            is_pending = board.fitted_revision < board.revision == plan.change.revision
            if plan.variant != DEFAULT_VARIANT or not is_pending:
                return
            pause = min(2 ** min(board.failures, 30), LONGEST_RETRY_SECONDS)
            locked.update(failures=board.failures + 1, retry_at=time.time() + pause)
            if not board.failures:
                failure = Failure(reason=error.reason, message=str(error))
                locked.add_event(BoardEvent(kind="failure", failure=failure), plan.change)

    def _lock(self, request: FitRequest) -> AbstractContextManager[LockedBoard]:
        entry = Entry(board=request.name)
        return lock_board(self._database, self._limits, entry, board_id=request.board_id)


def _in_standing_windows(plan: FitPlan, votes: VoteSet) -> VoteSet:
    """Of all batches' votes, those in the board's window or in the one that they arrived under."""
    if not plan.on_arrival:
        return votes
    times = votes.columns["time"]
    by_batch = np.split(times, np.cumsum(votes.catalog.batch_rows)[:-1])
    kept = np.concatenate(list(map(Window.holds, plan.on_arrival, by_batch)))
    catalog, columns = keep_rows(votes.catalog, votes.columns, kept | plan.window.holds(times))
    return replace(votes, catalog=catalog, columns=columns)


def _stored(sql: Connection, board: Row[Any], variant: str) -> Row[Any] | None:
    where = results.c.board_id == board.id, results.c.variant == variant
    return sql.execute(results.select().where(*where)).first()


def _is_outdated(summary: FitSummary) -> bool:
    """Whether it was stored without the cross-checks that a gate needs."""
    is_checked = any(each.cross_checked for each in summary.gate_evidence)
    return not is_checked and any(row.vs_baseline.HasField("low") for row in summary.leaderboard)


def _as_refit(summary: FitSummary) -> Refit:
    places = [
        Place(
            model=row.model,
            rank=row.rank,
            rating=row.rating,
            vs_baseline=row.vs_baseline if row.HasField("vs_baseline") else None,
            provisional=row.provisional,
            group=row.group,
            criterion=fit.criterion if summary.criteria else "",
        )
        for fit in each_criterion(summary)
        for row in fit.leaderboard
        if row.HasField("rating")
    ]
    for place in places:
        place.rating.ClearField("standard_error")
        if place.HasField("vs_baseline"):  # Clearing a part of it would set it.
            place.vs_baseline.ClearField("standard_error")
    codes = dict.fromkeys(
        warning.code for fit in each_criterion(summary) for warning in fit.warnings
    )
    return Refit(places=places, warning_codes=codes, baseline=summary.settings.baseline)


def _key(board_id: str, change: BoardEvent, variant: str, exact: bool) -> str:
    # A fit of one exact revision outlives a change of settings, so it shares no refit's job.
    return _hashed(f"{board_id} {change.cursor} {variant}" + (" exact" if exact else ""))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
