"""What to show of jobs and workers."""

from collections.abc import Sequence

from evenhand._core.wire.protocol import JobState
from evenhand._render.tables.board_tables import labels_of, moment
from evenhand._render.tables.table import TextTable
from evenhand.v1 import jobs_pb2


def jobs_table(jobs: Sequence[jobs_pb2.Job]) -> TextTable:
    header = ["Id", "State", "Kind", "Votes", "Created", "Labels", "Detail", "Submitter"]
    header += ["Pool", "Device"]
    return TextTable("", header, list(map(job_row, jobs)), range(len(header)))


def workers_table(workers: Sequence[jobs_pb2.Worker]) -> TextTable:
    rows = [
        [each.name, each.device, moment(each.start_time), each.job_id, each.pool]
        for each in workers
    ]
    return TextTable("", ("Name", "Device", "Started", "Job", "Pool"), rows, range(5))


def _detail(job: jobs_pb2.Job) -> str:
    if job.HasField("failure"):
        return f"{job.failure.reason}: {job.failure.message}"
    if job.pool_has_no_worker:
        return f"no {job.pool.upper()} worker is running"
    done = f" {job.progress.fraction:.0%}" if job.progress.fraction else ""
    attempt = f" (attempt {job.attempts})" if job.attempts > 1 else ""
    return job.progress.stage + done + attempt


def job_row(job: jobs_pb2.Job) -> list[str]:
    labels, state = labels_of(job), JobState(job.state).name.lower()
    created = moment(job.create_time)
    row = [job.id, state, job.kind, str(job.votes), created, labels, _detail(job), job.submitter]
    return [*row, job.pool, job.device]
