"""What a gateway's poll and a watch of all boards cost with 1,000 boards, against 100."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.common import Scorecard
from evenhand.v1.board_service_pb2 import WatchBoardsRequest
from evenhand.v1.boards_pb2 import BoardEvent, Entry
from evenhand_server.boards.database import Database
from evenhand_server.boards.feed import FeedWatch
from evenhand_server.boards.listing import ListingCache
from evenhand_server.boards.locking import lock_board
from evenhand_server.boards.service import Boards
from evenhand_server.limits import Limits
from tests.support.postgres import Postgres

FEW, MANY, ROUNDS = 100, 1000, 50
STEPS = "A watcher reads a new event", "A poll with news", "A poll with none", "Listing every row"


def write(database, number):
    with lock_board(database, Limits(), Entry(board=f"board-{number}"), create=True) as locked:
        locked.add_revision(BoardEvent(kind="settings"))


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def steps_with(location, count):
    """A function that writes one event, and then times each step."""
    database = Database(location, pooled=True)
    for number in range(count):
        write(database, number)
    watch = FeedWatch(database, WatchBoardsRequest(kinds=["settings"]))
    poll, list_all = ListingCache(database).read, Boards(database, Limits()).list_rows

    def one_round(number):
        write(database, number)
        return [timed(step) for step in (watch.read, poll, poll, list_all)]

    return one_round


def main():
    with Scorecard() as card, Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for title, new_database in (
            ("SQLite", lambda count: Path(folder, f"{count}.sqlite")),
            ("PostgreSQL", lambda _: postgres.new_database()),
        ):
            sizes = [steps_with(new_database(count), count) for count in (FEW, MANY)]
            rounds = [[one_round(number) for one_round in sizes] for number in range(ROUNDS)]
            card.add(title, f"{MANY:,} boards against {FEW}")
            for at, step in enumerate(STEPS):
                few, many = (statistics.median(r[size][at] for r in rounds) for size in (0, 1))
                figure = f"{1e3 * many:.2f} ms against {1e3 * few:.2f} ms, {many / few:.1f}x"
                target = ("2x", many <= 2 * few) if step in (STEPS[0], STEPS[2]) else ()
                card.add(f"  {step}", figure, *target)


if __name__ == "__main__":
    main()
