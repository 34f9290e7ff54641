"""Admits and runs a job in the caller's process."""

from collections.abc import Callable

from evenhand._core.errors import EvenhandError, JobFailedError
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.results_pb2 import Summary
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.admission import Admission
from evenhand_server.analysis.devices import is_out_of_memory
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
    try:
        admission.add(columns)
        return analyse(admission.finish(), catalog, columns, device, Monitor(on_progress))
    except Exception as error:
        if isinstance(error, EvenhandError) or not is_out_of_memory(error):
            raise
        message = "the job ran out of memory; free some, or send fewer votes or models"
        raise JobFailedError(message, "OUT_OF_MEMORY") from error
