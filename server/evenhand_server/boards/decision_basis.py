"""Finds the batches behind a board's decisions, and which of their votes were taken out since."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from evenhand._core.votes.columns import as_count, model_names
from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.boards.batches import added_by
from evenhand_server.boards.database import Database
from evenhand_server.boards.locking import find_board
from evenhand_server.boards.schema import batches, unpack
from evenhand_server.boards.settings import settings_at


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
    """

    own: Sequence[StoredBatch]
    others: Sequence[StoredBatch]
    excluded: dict[str, list[str]]


def bases_of(database: Database, name: str, decisions: Sequence[BoardEvent]) -> list[Basis]:
    if not decisions:
        return []
    revisions = {event.revision for event in decisions}
    with database.reading() as sql:
        board = find_board(sql, name)
        now = settings_at(sql, board).task
        then = {revision: settings_at(sql, board, revision).task for revision in revisions}
        query = batches.select().where(added_by(board.id, max(revisions)))
        rows = sql.execute(query.order_by(batches.c.number)).all()
    stored = []
    for row in rows:
        catalog = unpack(Catalog, row.catalog)
        names = frozenset(model_names(catalog)), frozenset(catalog.judges)
        votes = as_count(row.total_weight)
        stored.append(StoredBatch(row.number, votes, row.added, row.retracted, *names))
    return [_basis(event, stored, then[event.revision], now) for event in decisions]


def retracted_numbers(database: Database, name: str) -> set[int]:
    with database.reading() as sql:
        where = batches.c.board_id == find_board(sql, name).id, batches.c.retracted.is_not(None)
        return set(sql.scalars(sa.select(batches.c.number).where(*where)))


def _basis(event: BoardEvent, stored: Sequence[StoredBatch], then: FitTask, now: FitTask) -> Basis:
    decision, revision = event.decision, event.revision
    candidates = {each.candidate for each in decision.candidates or [decision]}
    live = [b for b in stored if b.added <= revision and not 0 < (b.retracted or 0) <= revision]
    excluded = {
        "model": [m for m in now.exclude_model if any(m in batch.models for batch in live)],
        "judge": [j for j in now.exclude_judge if any(j in batch.judges for batch in live)],
        # A batch's row does not list its voters, so any of them may have counted.
        "voter": list(now.exclude_voter),
    }
    for kind, names in excluded.items():
        earlier = set(getattr(then, f"exclude_{kind}"))
        names[:] = [name for name in names if name not in earlier]
    return Basis(
        own=[batch for batch in live if not candidates.isdisjoint(batch.models)],
        others=[batch for batch in live if candidates.isdisjoint(batch.models)],
        excluded={kind: names for kind, names in excluded.items() if names},
    )
