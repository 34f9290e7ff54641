"""The gateway's Prometheus metrics. Every gateway reports the same queue and boards."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge

from evenhand.v1.boards_pb2 import Board

REGISTRY = CollectorRegistry()


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"evenhand_{name}", meaning, labels, registry=REGISTRY)


QUEUE_DEPTH = _gauge("queue_depth", "Jobs waiting for a worker.", "pool")
QUEUE_AGE = _gauge("queue_age_seconds", "How long the oldest waiting job has waited.", "pool")
RUNNING = _gauge("running_jobs", "Jobs that a worker has taken.", "pool")
WORKERS = _gauge("live_workers", "Workers with a recent heartbeat.", "pool")
QUEUED_BYTES = _gauge("queued_bytes", "Input held for jobs that have not ended.")
REDIS_UP = _gauge("redis_up", "Whether Redis answered the last sweep.")
WATCHERS = _gauge("watchers", "Open watches on this gateway.")
REQUESTS = Counter(
    "evenhand_requests", "Finished RPCs on this gateway.", ["method", "code"], registry=REGISTRY
)
DATABASE_UP = _gauge("database_up", "Whether there is a database, and it answered last time.")
# By the field of `Board` that each shows.
_OF_BOARDS = {
    field: _gauge(f"board_{field}", meaning, "board")
    for field, meaning in {
        "votes": "Votes on a board.",
        "batches": "Batches on a board.",
        "models": "Models on a board.",
        "stale_seconds": "How long a board's refit has been pending.",
    }.items()
}


def update_board(board: Board) -> None:
    for field, gauge in _OF_BOARDS.items():
        gauge.labels(board.name).set(getattr(board, field))


def forget_boards(names: Iterable[str]) -> None:
    for name in names:
        for gauge in _OF_BOARDS.values():
            gauge.remove(name)
