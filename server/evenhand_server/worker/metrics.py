"""A worker's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_SECONDS = (0.005, 0.02, 0.1, 0.5, 2, 10, 60, 300, 1800)

OUTCOMES = Counter(
    "evenhand_jobs",
    "Attempts on this worker, by how they ended.",
    ["outcome", "pool", "device"],
    registry=REGISTRY,
)
REDELIVERIES = Counter(
    "evenhand_redeliveries", "Jobs taken over from a lost worker.", registry=REGISTRY
)
RUN_TIME = Histogram(
    "evenhand_job_run_seconds", "Time in an attempt.", ["kind"], buckets=_SECONDS, registry=REGISTRY
)
WAIT_TIME = Histogram(
    "evenhand_job_wait_seconds",
    "Time before the first attempt.",
    buckets=_SECONDS,
    registry=REGISTRY,
)
BUSY = Gauge("evenhand_worker_busy", "Whether this worker has a job.", registry=REGISTRY)
