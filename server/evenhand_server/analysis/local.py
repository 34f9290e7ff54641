"""Admits and runs a job in the caller's process."""

from collections.abc import Callable

from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.admission import Admission
from evenhand_server.analysis.run import analyse
from evenhand_server.limits import Limits
from evenhand_server.stats.monitor import Monitor


def analyse_locally(
    task: Task,
    catalog: Catalog,
    columns: Columns,
    device: str,
    on_progress: Callable[[str, float], None] | None,
) -> tuple[Summary, Columns]:
    admission = Admission(JobHeader(task=task, catalog=catalog), Limits.load())
    admission.add(columns)
    return analyse(admission.finish(), catalog, columns, device, Monitor(on_progress))
