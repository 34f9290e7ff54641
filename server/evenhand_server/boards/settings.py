"""How a board is fitted, its pin included."""

from collections.abc import Collection
from copy import copy
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError, UnavailableError
from evenhand._core.tasks.options import FitOptions, declared
from evenhand._core.tasks.pins import packed
from evenhand._core.tasks.resolving import resolve
from evenhand.v1.board_service_pb2 import SetBoardRequest
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.admission import check_header
from evenhand_server.boards.ledger import Ledger
from evenhand_server.boards.schema import batches, pack, settings, unpack
from evenhand_server.boards.shape import Shape
from evenhand_server.limits import Limits


class Settings(NamedTuple):
    task: FitTask
    # The revision that made them.
    since: int
    # With a pin of one of the board's own results, the revision of that.
    pinned_revision: int | None


def settings_at(sql: Connection, board: Row[Any], revision: int | None = None) -> Settings:
    mine = settings.c.board_id == board.id, settings.c.revision <= (revision or board.revision)
    query = settings.select().where(*mine).order_by(settings.c.revision.desc()).limit(1)
    if (row := sql.execute(query).first()) is None:
        return Settings(FitTask(), 0, None)
    return Settings(unpack(FitTask, row.data), row.revision, row.pinned_revision)


def without_pin(task: FitTask) -> FitTask:
    shown = copy(task)
    shown.ClearField("pin")
    return shown


def resolved_for(task: FitTask, columns: Collection[str]) -> FitTask:
    """As `resolve`, for votes with these columns, or none. Its baseline and gold may come later."""
    names = Catalog(vote_count=len(columns), models=[task.baseline, task.exact], judges=[task.gold])
    return resolve(Task(fit=task), names, columns).fit


def change(ledger: Ledger, request: SetBoardRequest, limits: Limits) -> BoardEvent:
    task, _, pinned_revision = settings_at(ledger.sql, ledger.board)
    names = [*request.reset, *(field.name for field, _ in request.settings.ListFields())]
    for name in names:
        check_choice("the setting", name, list(declared(FitOptions)))
        task.ClearField(name)  # type: ignore[arg-type]
    task.MergeFrom(request.settings)
    return _store(ledger, "settings", task, None if "pin" in names else pinned_revision, limits)


def pin(ledger: Ledger, summary: FitSummary, revision: int, limits: Limits) -> BoardEvent:
    """Pin `summary`, which is the board's result at `revision`."""
    task, since, _ = settings_at(ledger.sql, ledger.board)
    if since > revision or _retracted_since(ledger, revision):
        raise UnavailableError("the board changed while it was being pinned; pin it again")
    task.pin.CopyFrom(packed(summary))
    return _store(ledger, "pin", task, revision, limits)


def unpin(ledger: Ledger, limits: Limits) -> BoardEvent:
    task = settings_at(ledger.sql, ledger.board).task
    if not task.HasField("pin"):
        raise InputError("the board has no pin")
    return _store(ledger, "unpin", without_pin(task), None, limits)


def _retracted_since(ledger: Ledger, revision: int) -> bool:
    gone = batches.c.board_id == ledger.board.id, batches.c.retracted > revision
    return ledger.sql.execute(batches.select().where(*gone).limit(1)).first() is not None


def _store(
    ledger: Ledger, kind: str, task: FitTask, pinned_revision: int | None, limits: Limits
) -> BoardEvent:
    shape = Shape.stored_in(ledger.board)
    check_header(JobHeader(task=Task(fit=task), catalog=shape.catalog), limits)
    if kind == "settings" and shape.catalog.vote_count:
        resolve(Task(fit=task), shape.catalog, shape.columns)
    else:
        resolved_for(task, shape.columns)
    event = ledger.change(BoardEvent(kind=kind, settings=without_pin(task)))
    row = {"board_id": ledger.board.id, "revision": event.revision, "data": pack(task)}
    ledger.sql.execute(settings.insert(), row | {"pinned_revision": pinned_revision})
    return event
