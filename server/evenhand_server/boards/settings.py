"""Reads and changes a board's settings, which include its pin and its gate's rules."""

from collections.abc import Collection
from copy import copy
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError, UnavailableError
from evenhand._core.gate.demands import check_demands
from evenhand._core.gate.options import GateOptions
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.tasks.pins import packed
from evenhand._core.tasks.resolving import resolve
from evenhand._core.tasks.selection import check_names_match, resolve_selection, without_selection
from evenhand.v1.board_service_pb2 import SetBoardRequest
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.results_pb2 import FitSummary, GateRules
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.admission import check_header
from evenhand_server.boards.locking import LockedBoard
from evenhand_server.boards.schema import batches, events, pack, settings, unpack
from evenhand_server.boards.vote_metadata import VoteMetadata


class Settings(NamedTuple):
    task: FitTask
    # The revision that made them.
    since: int
    # The revision of the pinned result, if that is one of the board's own.
    pinned_revision: int | None


def settings_at(sql: Connection, board: Row[Any], revision: int | None = None) -> Settings:
    where = settings.c.board_id == board.id, settings.c.revision <= (revision or board.revision)
    query = settings.select().where(*where).order_by(settings.c.revision.desc()).limit(1)
    if (row := sql.execute(query).first()) is None:
        return Settings(FitTask(), 0, None)
    return Settings(unpack(FitTask, row.data), row.revision, row.pinned_revision)


def has_changed_since(sql: Connection, board: Row[Any], revision: int) -> bool:
    """Whether any later settings differ from those of `revision`. The gate's rules do not count."""
    where = settings.c.board_id == board.id, settings.c.revision > revision
    later = sql.scalars(select(settings.c.data).where(*where)).all()
    task = settings_at(sql, board, revision).task
    return any(unpack(FitTask, data) != task for data in later)


def gate_rules(sql: Connection, board: Row[Any]) -> GateRules:
    """The rules that the board's gate has now, which are in its last change of settings."""
    where = events.c.board_id == board.id, events.c.kind == "settings"
    data = sql.scalar(select(events.c.data).where(*where).order_by(events.c.number.desc()).limit(1))
    return unpack(BoardEvent, data).rules if data else GateRules()


def without_pin(task: FitTask) -> FitTask:
    shown = copy(task)
    shown.ClearField("pin")
    return shown


def resolved_for(task: FitTask, columns: Collection[str]) -> FitTask:
    """As `resolve`, but it accepts a baseline or a gold judge that has no votes yet.

    It ignores the window and the exclusions, which any batch suits.
    """
    names = Catalog(vote_count=len(columns), models=[task.baseline, task.exact], judges=[task.gold])
    return resolve(Task(fit=without_selection(task)), names, columns).fit


def change(locked: LockedBoard, request: SetBoardRequest) -> BoardEvent:
    if earlier := locked.earlier_event("settings"):
        return earlier
    task, _, pinned_revision = settings_at(locked.sql, locked.board)
    rules, given = gate_rules(locked.sql, locked.board), (request.settings, request.rules)
    names = [*request.reset, *(field.name for each in given for field, _ in each.ListFields())]
    for name in names:
        check_choice("the setting", name, [*declared(FitOptions), *declared(GateOptions)])
        # Setting one criterion's bar must not drop another's.
        if name != "require" or name in request.reset:
            (task if name in declared(FitOptions) else rules).ClearField(name)  # type: ignore[arg-type]
    task.MergeFrom(request.settings)
    rules.MergeFrom(request.rules)
    check_demands(rules)
    locked.limits.check("max_criteria", "the number of required criteria", len(rules.require))
    return _store(locked, "settings", task, None if "pin" in names else pinned_revision, rules)


def pin(locked: LockedBoard, summary: FitSummary, revision: int) -> BoardEvent:
    """Pins `summary`, which is the board's result at `revision`."""
    if earlier := locked.earlier_event("pin"):
        return earlier
    task, since, _ = settings_at(locked.sql, locked.board)
    if since > revision or _retracted_since(locked, revision):
        raise UnavailableError("the board changed while it was being pinned; pin it again")
    task.pin.CopyFrom(packed(summary))
    return _store(locked, "pin", task, revision)


def unpin(locked: LockedBoard) -> BoardEvent:
    if earlier := locked.earlier_event("unpin"):
        return earlier
    task = settings_at(locked.sql, locked.board).task
    if not task.HasField("pin"):
        raise InputError("the board has no pin")
    return _store(locked, "unpin", without_pin(task), None)


def _retracted_since(locked: LockedBoard, revision: int) -> bool:
    gone = batches.c.board_id == locked.board.id, batches.c.retracted > revision
    return locked.sql.execute(batches.select().where(*gone).limit(1)).first() is not None


def _store(
    locked: LockedBoard,
    kind: str,
    task: FitTask,
    pinned_at: int | None,
    rules: GateRules | None = None,
) -> BoardEvent:
    catalog, columns, _ = VoteMetadata.from_row(locked.board)
    check_header(JobHeader(task=Task(fit=task), catalog=catalog), locked.limits)
    if kind == "settings" and catalog.vote_count:
        resolved = resolve(Task(fit=without_selection(task)), catalog, columns).fit
        _check_new_exclusions(settings_at(locked.sql, locked.board).task, task, catalog)
    else:
        resolved = resolved_for(task, columns)
    selecting = copy(task)
    selecting.baseline = resolved.baseline  # It may come from the pin.
    resolve_selection(selecting)
    event = locked.add_revision(BoardEvent(kind=kind, settings=without_pin(task), rules=rules))
    row = {"board_id": locked.board.id, "revision": event.revision, "data": pack(task)}
    locked.sql.execute(settings.insert(), row | {"pinned_revision": pinned_at})
    return event


def _check_new_exclusions(before: FitTask, task: FitTask, catalog: Catalog) -> None:
    """Refuses a model or a judge that is not on the board. A voter may be banned before voting."""
    added = FitTask(
        exclude_model=sorted({*task.exclude_model} - {*before.exclude_model}),
        exclude_judge=sorted({*task.exclude_judge} - {*before.exclude_judge}),
    )
    check_names_match(added, catalog, of="board's votes")
