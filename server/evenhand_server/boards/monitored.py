"""Reads what monitoring shows of the boards: their newest results, and how their gates ended."""

from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa

from evenhand.v1.boards_pb2 import BoardEvent
from evenhand.v1.results_pb2 import FitSummary
from evenhand_server.boards.database import Database
from evenhand_server.boards.fits import DEFAULT_VARIANT
from evenhand_server.boards.schema import events, results, unpack

# A decision can take megabytes, so few are read at once.
PAGE = 50


@dataclass
class DecisionCounts:
    """How often each decision was made on a board, and when it last was, in seconds since 1970."""

    counts: Counter[str] = field(default_factory=Counter)
    times: dict[str, float] = field(default_factory=dict)
    # The number and the cursor of the last event that was counted.
    last: tuple[int, str] = (0, "")

    def count_more(self, database: Database, board_id: str) -> bool:
        """Counts the next page of decisions, and returns whether there may be another."""
        where = events.c.board_id == board_id, events.c.kind == "decision"
        query = sa.select(events.c.number, events.c.data).where(
            *where, events.c.number >= self.last[0]
        )
        with database.reading() as sql:
            rows = sql.execute(query.order_by(events.c.number).limit(PAGE)).all()
        page = [(row.number, unpack(BoardEvent, row.data)) for row in rows]
        if self.last[0]:
            if [(number, event.cursor) for number, event in page[:1]] != [self.last]:
                # The database was restored from a backup, so the count starts again.
                self.counts, self.times, self.last = Counter(), {}, (0, "")
                return True
            del page[0]
        for number, event in page:
            self.counts[event.decision.decision] += 1
            self.times[event.decision.decision] = event.time.ToMilliseconds() / 1000
            self.last = number, event.cursor
        return len(rows) == PAGE


def result_versions(database: Database) -> dict[str, tuple[int, int]]:
    """The revision and size of each board's newest result, by the board's id.

    The size is there because a result that an earlier release stored is refitted at its revision.
    """
    query = sa.select(results.c.board_id, results.c.revision, sa.func.length(results.c.data))
    with database.reading() as sql:
        found = sql.execute(query.where(results.c.variant == DEFAULT_VARIANT))
        return {board_id: (revision, size) for board_id, revision, size in found}


def newest_result(database: Database, board_id: str) -> FitSummary:
    """The board's newest result, which is empty if the board has just been deleted."""
    where = results.c.board_id == board_id, results.c.variant == DEFAULT_VARIANT
    with database.reading() as sql:
        data = sql.scalar(sa.select(results.c.data).where(*where))
    return unpack(FitSummary, data) if data else FitSummary()
