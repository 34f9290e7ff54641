"""Runs a task here or on a gateway, and prints its result."""

import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand._api.comparisons import Comparisons
from evenhand._api.results import Result
from evenhand._api.tasks import R_co, Task
from evenhand._cli.console import progress, say
from evenhand._cli.options import Format, GatewayFlags, JobFlags, VoteFiles, key_values
from evenhand._core.deadline import Deadline
from evenhand._core.errors import EvenhandError, InputError
from evenhand._core.text import printable
from evenhand._core.votes.columns import ALL_MECHANICAL, contents_of, has_lengths
from evenhand._core.wire.protocol import JobState
from evenhand._embedded import run_local
from evenhand._files.sources.naming import each_source
from evenhand._files.write.destinations import check_destination
from evenhand._files.write.frames import to_csv, to_frame
from evenhand._policy.policy import Policy
from evenhand._render.tables.commands import Commands
from evenhand._render.tables.left_out import left_out_sentences
from evenhand._render.tables.results import warnings
from evenhand._render.terminal import console_for, print_summary
from evenhand.v1.results_pb2 import FitSummary, GateDecision

if TYPE_CHECKING:
    from evenhand._client.blocking.client import Client
    from evenhand._client.blocking.job import Job

CANCEL_SECONDS = 3


def check_output(path: Path | None, inputs: Iterable[object]) -> None:
    """Refuses an output path that cannot be written, or that is also an input."""
    input_paths = {Path(str(source.content)).resolve() for source in each_source(list(inputs))}
    if path and check_destination(path).resolve() in input_paths:
        raise InputError(f"{path} is also an input, and would be lost; write to another file")


def run(task: Task[R_co], gateway: GatewayFlags, flags: JobFlags) -> R_co:
    if not gateway.server:
        for name in ("label", "request_id", "timeout"):
            if getattr(flags, name) is not None:
                say(f"warning: --{name.replace('_', '-')} has no effect, as there is no --server")
    with progress("starting") as report:
        if gateway.server:
            return _run_remotely(task, gateway, flags, report)
        return run_local(task, device=flags.device, on_progress=report)


def _run_remotely(
    task: Task[R_co], gateway: GatewayFlags, flags: JobFlags, report: Callable[[str, float], None]
) -> R_co:
    from evenhand._client.job_messages import submission
    from evenhand._client.status import JobStatus

    def show(status: JobStatus) -> None:
        if status.state == JobState.RUNNING:
            report(status.message.progress.stage or "running", status.message.progress.fraction)
        elif status.message.pool_has_no_worker:
            report(f"waiting; no {status.message.pool.upper()} worker is running", 0)
        else:
            report("waiting for a worker", 0)

    deadline = Deadline(flags.timeout)
    with gateway.connect() as client:
        upload = submission(
            task, flags.request_id, key_values("--label", flags.label), None, flags.device
        )
        job = client._submit(task, upload, deadline)
        try:
            # A CI system ends a step with SIGTERM.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            say(f"Submitted job {job.id}")
            result: R_co = job._result(deadline, show)
        except KeyboardInterrupt:
            # Others may be waiting for a job that has a request id.
            say(_cancel_if_allowed(job, may_cancel=not flags.request_id))
            raise
    return result


def has_workers(client: "Client") -> bool:
    """Asks briefly whether any worker is live. With no answer, it assumes that one is."""
    try:
        return bool(client.workers(timeout=0))
    except EvenhandError:
        return True


def _cancel_if_allowed(job: "Job[Any]", may_cancel: bool) -> str:
    """Returns a line that says whether the job was cancelled or goes on."""
    with suppress(EvenhandError, KeyboardInterrupt):
        if may_cancel and job.cancel(CANCEL_SECONDS).state == JobState.CANCELLED:
            return f"Cancelled job {job.id}"
    return f"Job {job.id} goes on; to stop it, run: evenhand jobs cancel {job.id}"


def print_csv(columns: dict[str, Any]) -> None:
    """Prints CSV with control characters escaped, since it may go to a terminal."""
    frame = to_frame(columns)
    spelled_out = pl.col(pl.String).map_elements(printable, pl.String)
    sys.stdout.write(to_csv(frame.with_columns(spelled_out)))


def print_result(result: Result, style: Format) -> None:
    if style == Format.JSON:
        print(result.to_json())
    elif style == Format.CSV:
        print_csv(result._table())
        for sentence in left_out_sentences(result.summary):
            say(sentence)
    else:
        print_summary(console_for(), result.summary)


def print_warnings(result: Result) -> None:
    sys.stdout.flush()
    for code, message in warnings(result.summary):
        say(f"warning: {code}: {message}")


def read_for_a_fit(source: VoteFiles, policy: Policy) -> Comparisons:
    """Reads the votes, and says so if they lack lengths or prompt ids."""
    votes = source.read_under(policy)
    present = contents_of(votes._set.columns)
    if "controls" not in policy._options and not (
        has_lengths(present) or ALL_MECHANICAL in present
    ):
        say("The votes have no lengths, so length bias stays in; add lengths or answer files")
    if "prompt_id" not in present:
        say("The votes have no prompt_id, so the intervals take them to be independent")
    return votes


def write_gate_page(
    decision: GateDecision, summary: FitSummary, steps: Commands, report: Path | None, name: str
) -> None:
    if report:
        from evenhand._api.reporting import dated, save
        from evenhand._render.pages.reports import gate_report

        save(gate_report(decision, summary, dated(name), steps), report)
        say(f"Wrote the report to {report}")


def write_page(result: Any, report: Path | None, name: str) -> None:
    if report:
        from evenhand._api.reporting import write_report

        write_report(result, report, name=name)
        say(f"Wrote the report to {report}")
