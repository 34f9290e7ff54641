"""The commands that run the service, and list its jobs and workers."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand import _embedded
from evenhand._cli.groups import with_groups
from evenhand._cli.options import (
    After,
    Format,
    FormatFlag,
    GatewayFlags,
    Labels,
    LineFormat,
    LineFormatFlag,
    comma_separated,
    key_values,
)
from evenhand._core.errors import InputError

States = Annotated[
    list[str] | None, Option("--state", help="queued, running, succeeded, failed or cancelled.")
]


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    CANCEL = "cancel"


@dataclass
class ProcessFlags:
    namespace: Annotated[
        str, Option(envvar="EVENHAND_NAMESPACE", help="Keeps services apart in one Redis.")
    ] = "evenhand"
    metrics: Annotated[
        str | None,
        Option(metavar="HOST:PORT", envvar="EVENHAND_METRICS", help="Serve Prometheus metrics."),
    ] = None
    log_format: Annotated[
        str, Option(envvar="EVENHAND_LOG_FORMAT", help="json, text, or auto: text in a terminal.")
    ] = "auto"


@dataclass
class ServeFlags:
    listen: Annotated[str, Option(metavar="HOST:PORT", envvar="EVENHAND_LISTEN")] = (
        "127.0.0.1:50051"
    )
    workers: Annotated[int, Option(help="Workers to start; 0 is the gateway alone.")] = 1
    device: Annotated[
        str,
        Option(envvar="EVENHAND_DEVICE", help="For the workers: auto, cpu or cuda, one GPU each."),
    ] = "auto"
    redis: Annotated[
        str | None,
        Option(metavar="URL", envvar="EVENHAND_REDIS", help="Without it, a private Redis starts."),
    ] = None
    data_dir: Annotated[
        Path | None, Option(envvar="EVENHAND_DATA_DIR", help="For the private Redis, and boards.")
    ] = None
    database: Annotated[
        str | None,
        Option(
            metavar="URL", envvar="EVENHAND_DATABASE", help="For boards, in place of SQLite there."
        ),
    ] = None
    http: Annotated[
        str | None,
        Option(metavar="HOST:PORT", envvar="EVENHAND_HTTP", help="Also serve read-only pages."),
    ] = None
    token_file: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_TOKEN_FILE",
            help="TOKEN[,name=NAME][,read-only] on each line. Edits take effect at once.",
        ),
    ] = None
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Listen beyond loopback without a token.")
    ] = False
    metrics_scores: Annotated[
        bool,
        Option(
            "--metrics-scores",
            envvar="EVENHAND_METRICS_SCORES",
            help="Show ratings and decisions to anyone who reaches the metrics port.",
        ),
    ] = False
    tls_cert: Annotated[Path | None, Option(envvar="EVENHAND_TLS_CERT", help="A PEM chain.")] = None
    tls_key: Annotated[Path | None, Option(envvar="EVENHAND_TLS_KEY", help="Its key.")] = None
    limits: Annotated[
        list[str] | None,
        Option("--limit", metavar="NAME=VALUE", help="Change a limit: max_votes=1000000."),
    ] = None


@with_groups
def serve(*, flags: ServeFlags, process: ProcessFlags) -> None:
    """Run the gateway, by default with a Redis and a worker."""
    flags.limits = flags.limits or []
    _embedded.serve(**vars(flags), **vars(process))


@with_groups
def worker(
    *,
    redis: Annotated[
        str, Option(metavar="URL", envvar="EVENHAND_REDIS", help="The gateway's Redis.")
    ],
    device: Annotated[str, Option(envvar="EVENHAND_DEVICE", help="auto, cpu or cuda:N.")] = "auto",
    pool: Annotated[
        str | None, Option(help="cpu or gpu, to try out routing. By default, that of the device.")
    ] = None,
    threads: Annotated[int, Option(envvar="EVENHAND_THREADS", help="CPU threads for torch.")] = 1,
    lease: Annotated[
        float,
        Option(metavar="SECONDS", envvar="EVENHAND_LEASE", help="Silence before a job is redone."),
    ] = 20,
    process: ProcessFlags,
) -> None:
    """Take jobs from Redis and solve them."""
    _embedded.work(
        redis=redis, device=device, pool=pool, threads=threads, lease=lease, **vars(process)
    )


@with_groups
def jobs(
    *,
    action: Annotated[Action, Argument(help="list, show ID or cancel ID.")] = Action.LIST,
    job_id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    label: Labels = None,
    state: States = None,
    limit: Annotated[int, Option(min=1, help="The most jobs to list.")] = 50,
    style: FormatFlag = Format.TABLE,
    gateway: GatewayFlags,
) -> None:
    """List jobs, show one with its result, or cancel one."""
    from evenhand._cli import listings

    if (job_id is None) != (action == Action.LIST):
        raise InputError("write `jobs list`, `jobs show ID` or `jobs cancel ID`")
    with gateway.connect() as client:
        if job_id is None:
            found = client.jobs(labels=key_values("--label", label), states=comma_separated(state))
            listings.print_jobs([job.message for job in islice(found, limit)], style)
        elif action == Action.CANCEL:
            listings.print_job(client.job(job_id).cancel().message, None, style)
        else:
            listings.show_job(client.job(job_id), style)


@with_groups
def watch(
    *,
    after: After = None,
    label: Labels = None,
    state: States = None,
    style: LineFormatFlag = LineFormat.TEXT,
    gateway: GatewayFlags,
) -> None:
    """Follow job events, a line each, until Ctrl-C."""
    from evenhand._cli.listings import event_line
    from evenhand._core.wire.json_form import to_json

    with gateway.connect() as client:
        labels = key_values("--label", label)
        for event in client.watch(after=after, labels=labels, states=comma_separated(state)):
            as_json = style == LineFormat.JSON
            print(to_json(event.message, None) if as_json else event_line(event), flush=True)


@with_groups
def workers(*, style: FormatFlag = Format.TABLE, gateway: GatewayFlags) -> None:
    """List the live workers, with their pools and devices."""
    from evenhand._cli.listings import print_workers

    with gateway.connect() as client:
        print_workers(client.workers(), style)
