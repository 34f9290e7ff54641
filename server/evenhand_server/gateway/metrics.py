"""The gateway's Prometheus metrics. Every gateway reports the same queue."""

from prometheus_client import CollectorRegistry, Counter, Gauge

REGISTRY = CollectorRegistry()


def _gauge(name: str, meaning: str) -> Gauge:
    return Gauge(f"evenhand_{name}", meaning, registry=REGISTRY)


QUEUE_DEPTH = _gauge("queue_depth", "Jobs waiting for a worker.")
QUEUE_AGE = _gauge("queue_age_seconds", "How long the oldest waiting job has waited.")
RUNNING = _gauge("running_jobs", "Jobs that a worker has taken.")
WORKERS = _gauge("live_workers", "Workers with a recent heartbeat.")
QUEUED_BYTES = _gauge("queued_bytes", "Input held for jobs that have not ended.")
REDIS_UP = _gauge("redis_up", "Whether Redis answered the last sweep.")
WATCHERS = _gauge("watchers", "Open WatchJobs streams on this gateway.")
REQUESTS = Counter(
    "evenhand_requests", "Finished RPCs on this gateway.", ["method", "code"], registry=REGISTRY
)
