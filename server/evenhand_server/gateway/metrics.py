"""The gateway's Prometheus metrics. Those of the boards are in `scraping/`."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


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


def forget_queue() -> None:
    """Withdraws the queue's figures, which are unknown while Redis is down."""
    for gauge in (QUEUE_DEPTH, QUEUE_AGE, RUNNING, WORKERS):
        gauge.clear()
