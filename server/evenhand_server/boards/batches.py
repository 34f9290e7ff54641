"""Adds batches of votes to a board, and retracts them."""

import re
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Row

from evenhand._core.checks import check_columns
from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.pins import check_spelling, pin_of, unknown_judge
from evenhand._core.text import quoted
from evenhand._core.votes.columns import PROMPT_NAMES, as_count, has_lengths
from evenhand._core.votes.vote_set import SHEET_FINGERPRINT
from evenhand.v1.board_service_pb2 import AddBatchResponse, RetractBatchRequest
from evenhand.v1.boards_pb2 import Batch, BoardEvent
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.results_pb2 import FitSummary
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.admission import check_baseline_in_all, check_header
from evenhand_server.boards import stored_votes
from evenhand_server.boards.batch_upload import CheckedBatch
from evenhand_server.boards.locking import LockedBoard, change_at, event_for_request
from evenhand_server.boards.packed_columns import PackedColumns
from evenhand_server.boards.schema import BARE_DIGEST_LENGTH, batches
from evenhand_server.boards.settings import resolved_for, settings_at
from evenhand_server.boards.vote_metadata import VoteMetadata, check_spelt_alike, merge_metadata
from evenhand_server.fingerprint import request_id_reused

# Smaller batches can be identical by chance.
FEWEST_VOTES_IN_A_REPEAT = 20
_DIGEST = re.compile("[0-9a-f]{16}")


class Repeat(NamedTuple):
    """How many copies there are of the batch with this number."""

    copies: int = 1
    number: int = 0


def added_by(board_id: str, revision: int) -> ColumnElement[bool]:
    """The SQL condition for the batches that a board had been given by `revision`."""
    return (batches.c.board_id == board_id) & (batches.c.added <= revision)


def count(sql: Connection, which: ColumnElement[bool]) -> int:
    return sql.scalars(sa.select(sa.func.count()).where(which)).one()


def live_at(board_id: str, revision: int) -> ColumnElement[bool]:
    """The SQL condition for the batches that are on a board at `revision`."""
    is_kept = batches.c.retracted.is_(None) | (batches.c.retracted > revision)
    return added_by(board_id, revision) & is_kept


def add(locked: LockedBoard, batch: CheckedBatch) -> AddBatchResponse:
    sql, board, entry, limits = locked.sql, locked.board, locked.entry, locked.limits
    if earlier := locked.earlier_event("batch"):
        stored = find_batch(sql, board, earlier.batch.number)
        if not batch.has_digest(stored.digest):
            raise request_id_reused(entry.request_id)
        return AddBatchResponse(event=earlier, repeated=True, retracted=bool(stored.retracted))

    number = board.last_batch + 1
    task = settings_at(sql, board).task
    limits.check("max_batches", "the number of batches on the board", number)
    before = VoteMetadata.from_row(board)
    new = batch.metadata
    _check_compatible(task, before, new, batch.columns)
    check_spelt_alike(before, new)
    after = merge_metadata([before, new])
    check_header(JobHeader(task=Task(fit=task), catalog=after.catalog), limits)
    # This limit keeps every gate on the board exact, and its result events small enough to send.
    limits.check("max_dense_models", "the number of models on the board", after.catalog.num_models)

    # Unlike a test for a prefix, a range can use the index.
    is_alike = batches.c.digest.between(batch.bare_digest, batch.bare_digest + "y")
    is_copy = live_at(board.id, board.revision) & is_alike
    same_as = sql.scalar(sa.select(sa.func.min(batches.c.number)).where(is_copy))
    row = {"board_id": board.id, "number": number, "digest": batch.digest}
    sql.execute(batches.insert(), row | new.to_row() | {"added": board.revision + 1})
    stored_votes.write(sql, board.id, number, batch)
    size = as_count(new.total_weight)
    added = Batch(number=number, request_id=entry.request_id, votes=size, same_as=same_as)
    totals = _totals(after, board.batch_count + 1)
    event = locked.add_revision(BoardEvent(kind="batch", batch=added), last_batch=number, **totals)
    return AddBatchResponse(event=event)


def _check_compatible(
    task: FitTask, old: VoteMetadata, new: VoteMetadata, batch: PackedColumns
) -> None:
    """Refuses a batch that would break the board's fit, or silently change what is fitted."""
    # A label takes its category from the judges' votes on its prompt.
    columns = [*new.columns, "category"] if task.HasField("gold") else new.columns
    resolved = resolved_for(task, columns)
    if resolved.prompt_effects:
        sides = {name: batch.column(name) for name in ("model_a", "model_b")}
        check_baseline_in_all(resolved.baseline, new.catalog, sides)
    if task.HasField("pin"):
        _check_compatible_with_pin(pin_of(task), new.catalog)
    if not old.catalog.vote_count:
        return
    must_agree = {"prompt_id": ("prompt_id" in old.columns, "prompt_id" in new.columns)}
    # Such ids were made from the prompts' text, so the file itself is like the board's others.
    prompt_names = chain.from_iterable(batch.parts(PROMPT_NAMES))
    if "prompt_id" not in old.columns and any(map(_DIGEST.fullmatch, prompt_names)):
        del must_agree["prompt_id"]
    if not (task.HasField("controls") or task.HasField("pin")):  # Length is then the default.
        must_agree["lengths"] = has_lengths(old.columns), has_lengths(new.columns)
    for what, (had, has) in must_agree.items():
        if had and not has:
            check_columns("a batch for this board", [what], ())
        if has and not had:
            raise InputError(
                f"the batch has {what}, but the board's votes have not, so the two cannot be "
                "fitted together; add the batch to a new board"
            )


def _check_compatible_with_pin(pin: FitSummary, catalog: Catalog) -> None:
    check_spelling(pin, catalog.models)
    if SHEET_FINGERPRINT in catalog.judge_fingerprints:
        raise InputError("a pinned board does not take people's labels; unpin it first")
    terms: list[Any] = [
        term for fit in each_criterion(pin) for term in (*fit.effects, *fit.dropped_controls)
    ]
    known = {term.judge for term in terms}
    if pin.settings.per_judge and known and (unknown := {*catalog.judges} - known):
        raise unknown_judge(min(unknown))


def most_repeated(sql: Connection, which: ColumnElement[bool]) -> Repeat:
    """The most repeated batch, if it has no prompt ids. Its copies count as fresh evidence."""
    times = sa.func.count()
    found = sql.execute(
        sa.select(times, sa.func.min(batches.c.number))
        .where(which, batches.c.vote_count >= FEWEST_VOTES_IN_A_REPEAT)
        .group_by(sa.func.substr(batches.c.digest, 1, BARE_DIGEST_LENGTH))
        .having(times > 1)
        .order_by(times.desc())
    ).first()
    if found is None:
        return Repeat()
    copies, number = found
    first = sa.select(batches.c.column_names).where(which, batches.c.number == number)
    return Repeat() if "prompt_id" in sql.scalars(first).one() else Repeat(copies, number)


def retract(locked: LockedBoard, request: RetractBatchRequest) -> BoardEvent:
    sql, board, number = locked.sql, locked.board, request.number
    if request.WhichOneof("batch") == "added_as":
        added = event_for_request(sql, board, request.added_as)
        if added is None or added.kind != "batch":
            raise InputError(f"no batch was added as {quoted(request.added_as)}; see the history")
        number = added.batch.number
    stored = find_batch(sql, board, number)
    if (earlier := locked.earlier_event("retraction")) and earlier.batch.number != number:
        raise request_id_reused(request.entry.request_id)
    if stored.retracted:
        return change_at(sql, board, stored.retracted)
    if stored.added <= (settings_at(sql, board).pinned_revision or 0):
        raise InputError(f"the pinned scores rest on batch {number}; unpin the board first")

    where = batches.c.board_id == board.id, batches.c.number == number
    sql.execute(batches.update().where(*where).values(retracted=board.revision + 1))
    rest = sql.execute(batches.select().where(live_at(board.id, board.revision + 1)))
    totals = _totals(merge_metadata(map(VoteMetadata.from_row, rest)), board.batch_count - 1)
    event = BoardEvent(kind="retraction", batch=change_at(sql, board, stored.added).batch)
    return locked.add_revision(event, **totals)


def _totals(live: VoteMetadata, batch_count: int) -> dict[str, Any]:
    return live.to_row() | {"batch_count": batch_count, "model_count": live.catalog.num_models}


def find_batch(sql: Connection, board: Row[Any], number: int) -> Row[Any]:
    if not 0 < number <= board.last_batch:
        raise InputError(
            f"the board has no batch {number}; give its number in the history, or its request id"
        )
    where = batches.c.board_id == board.id, batches.c.number == number
    return sql.execute(batches.select().where(*where)).one()
