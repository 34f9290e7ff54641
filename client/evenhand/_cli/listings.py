"""Prints jobs, events and workers."""

import json
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from evenhand._api.results import Result
from evenhand._cli.console import say
from evenhand._cli.options import Format
from evenhand._cli.running import print_csv, print_result, print_warnings
from evenhand._client.blocking.job import Job
from evenhand._client.status import Event
from evenhand._core.errors import NotFoundError
from evenhand._core.text import printable
from evenhand._core.wire.json_form import to_json
from evenhand._core.wire.protocol import JobState
from evenhand._render.tables.job_tables import job_row, jobs_table, workers_table
from evenhand._render.tables.results import headline
from evenhand._render.tables.table import TextTable
from evenhand._render.terminal import console_for, print_table
from evenhand.v1 import jobs_pb2
from evenhand.v1.service_pb2 import ListJobsResponse, ListWorkersResponse


def print_listing(document: object, table: TextTable, style: Format) -> None:
    """Prints `document` for JSON, and `table` for the other formats."""
    if style == Format.JSON:
        print(json.dumps(document, indent=2))
    elif style == Format.CSV:
        names = enumerate(name.lower() for name in table.header)
        print_csv({name: [row[index] for row in table.rows] for index, name in names})
    else:
        print_table(console_for(), table)


def _print(message: Message, table: TextTable, style: Format) -> None:
    print_listing(json.loads(to_json(message)), table, style)


def print_jobs(jobs: Sequence[jobs_pb2.Job], style: Format) -> None:
    _print(ListJobsResponse(jobs=jobs), jobs_table(jobs), style)


def print_workers(workers: Sequence[jobs_pb2.Worker], style: Format) -> None:
    _print(ListWorkersResponse(workers=workers), workers_table(workers), style)


def show_job(job: Job[Any], style: Format) -> None:
    status, result = job.status(), None
    if status.state == JobState.SUCCEEDED:
        try:
            result = job.result()
        except NotFoundError as expired:
            say(str(expired))
    print_job(status.message, result, style)


def print_job(job: jobs_pb2.Job, result: Result | None, style: Format) -> None:
    if result is None:
        _print(job, jobs_table([job]), style)
    elif style == Format.JSON:
        document = json.loads(to_json(job)) | {"result": json.loads(result.to_json())}
        print(json.dumps(document, indent=2))
    else:
        if style == Format.TABLE:
            _print(job, jobs_table([job]), style)
            print()
        print_result(result, style)
        print_warnings(result)


def event_line(event: Event) -> str:
    job_id, state, kind, _, _, labels, detail, submitter, pool, device = job_row(event.job.message)
    outcome = headline(event.summary) if event.summary else detail
    author = f"by {submitter}" if submitter else ""
    place = pool and f"{pool} pool" + (device and f" on {device}")
    parts = [event.cursor, job_id, f"{state:9}", kind, place, author, labels, outcome]
    return printable("  ".join(filter(None, parts)))
