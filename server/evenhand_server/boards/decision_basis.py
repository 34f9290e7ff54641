"""Finds the batches behind a board's decisions, and which of their votes were taken out since."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

import sqlalchemy as sa

from evenhand._core.tasks.windows import Window
from evenhand._core.votes.columns import NO_NAME, as_count, model_names
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.boards.batches import added_by
from evenhand_server.boards.database import Database
from evenhand_server.boards.locking import change_at, find_board
from evenhand_server.boards.schema import batches, unpack
from evenhand_server.boards.settings import settings_at
from evenhand_server.boards.stored_votes import ListedBatch, read
from evenhand_server.boards.windows import window_of


class StoredBatch(NamedTuple):
    """`added` and `retracted` are revisions."""

    number: int
    votes: int
    added: int
    retracted: int | None
    models: frozenset[str]
    judges: frozenset[str]


class Basis(NamedTuple):
    """The batches that were on the board at a decision's revision, oldest first.

    `own` have votes on a candidate. `others` helped only to rate its opponents and the biases.
    `excluded` has the models, judges and voters that were excluded since, by their kind.
    `is_cut_off` says that the window was changed since, and so leaves out some of their votes.
    """

    own: Sequence[StoredBatch]
    others: Sequence[StoredBatch]
    excluded: dict[str, list[str]]
    is_cut_off: bool


class Contents(NamedTuple):
    """What only a batch's votes tell: which of some voters it has, and its first and last times."""

    voters: frozenset[str]
    first: float
    last: float


def bases_of(database: Database, name: str, decisions: Sequence[BoardEvent]) -> list[Basis]:
    if not decisions:
        return []
    revisions = {event.revision for event in decisions}
    with database.reading() as sql:
        board = find_board(sql, name)
        now, change = settings_at(sql, board).task, change_at(sql, board, board.revision)
        then = {revision: settings_at(sql, board, revision).task for revision in revisions}
        query = batches.select().where(added_by(board.id, max(revisions)))
        rows = sql.execute(query.order_by(batches.c.number)).all()
    stored = []
    for row in rows:
        catalog = unpack(Catalog, row.catalog)
        names = frozenset(model_names(catalog)), frozenset(catalog.judges)
        votes = as_count(row.total_weight)
        stored.append(StoredBatch(row.number, votes, row.added, row.retracted, *names))
    voters = frozenset().union(*(_added(task, now, "voter") for task in then.values()))
    contents: Mapping[int, Contents] = {}
    if voters or any((task.since, task.until) != (now.since, now.until) for task in then.values()):
        listed = tuple(ListedBatch(row.number, row.digest, row.vote_count) for row in rows)
        contents = _contents(database, board.id, listed, voters)
    return [_basis(e, stored, contents, then[e.revision], now, change) for e in decisions]


def retracted_numbers(database: Database, name: str) -> set[int]:
    with database.reading() as sql:
        where = batches.c.board_id == find_board(sql, name).id, batches.c.retracted.is_not(None)
        return set(sql.scalars(sa.select(batches.c.number).where(*where)))


@lru_cache(maxsize=16)  # An open page asks again and again, and this reads every vote.
def _contents(
    database: Database, board_id: str, listed: tuple[ListedBatch, ...], voters: frozenset[str]
) -> Mapping[int, Contents]:
    found = {}
    for batch, (header, columns) in zip(listed, read(database, board_id, listed), strict=True):
        times = columns["time"]
        own = voters.intersection(header.catalog.voters or [NO_NAME])
        found[batch.number] = Contents(own, times.min(initial=inf), times.max(initial=-inf))
    return found


def _added(then: FitTask, now: FitTask, kind: str) -> list[str]:
    earlier = set(getattr(then, f"exclude_{kind}"))
    return [name for name in getattr(now, f"exclude_{kind}") if name not in earlier]


def _cuts_off(batch: Contents, was: Window, now: Window) -> bool:
    """Whether `now` leaves out any of the batch's span of time that `was` holds."""
    first, last = max(batch.first, was.since), min(batch.last, was.until)
    return first <= last and (first < now.since or last > now.until)


def _basis(
    event: BoardEvent,
    stored: Sequence[StoredBatch],
    contents: Mapping[int, Contents],
    then: FitTask,
    now: FitTask,
    change: BoardEvent,
) -> Basis:
    decision, revision = event.decision, event.revision
    candidates = {each.candidate for each in decision.candidates or [decision]}
    live = [b for b in stored if b.added <= revision and not 0 < (b.retracted or 0) <= revision]
    inside = [contents[batch.number] for batch in live] if contents else []
    present = {
        "model": [batch.models for batch in live],
        "judge": [batch.judges for batch in live],
        "voter": [batch.voters for batch in inside],
    }
    excluded = {
        kind: [name for name in _added(then, now, kind) if any(name in each for each in names)]
        for kind, names in present.items()
    }
    # Both windows are taken at one moment, so that votes which only aged out mark nothing.
    windows = window_of(then, change), window_of(now, change)
    return Basis(
        own=[batch for batch in live if not candidates.isdisjoint(batch.models)],
        others=[batch for batch in live if candidates.isdisjoint(batch.models)],
        excluded={kind: names for kind, names in excluded.items() if names},
        is_cut_off=any(_cuts_off(batch, *windows) for batch in inside),
    )
