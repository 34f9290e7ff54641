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
    LineFormat,
    LineFormatFlag,
    comma_separated,
    key_values,
)
from evenhand._core.errors import InputError

LabelFilter = Annotated[
    list[str] | None,
    Option("--label", metavar="KEY=VALUE", help="Show only the jobs that have this label."),
]
States = Annotated[
    list[str] | None,
    Option(
        "--state",
        help="Show only the jobs in these states, separated by commas. Choose from "
        "queued, running, succeeded, failed and cancelled.",
    ),
]


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    CANCEL = "cancel"


@dataclass
class ProcessFlags:
    namespace: Annotated[
        str,
        Option(
            envvar="EVENHAND_NAMESPACE",
            help="The prefix of this service's keys in Redis, so that several services can "
            "share one Redis. A gateway and its workers need the same one.",
        ),
    ] = "evenhand"
    metrics: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            envvar="EVENHAND_METRICS",
            help="Serve Prometheus metrics at this address.",
        ),
    ] = None
    log_format: Annotated[
        str,
        Option(
            envvar="EVENHAND_LOG_FORMAT",
            help="The format of the log: json, text or auto. With auto, it is text in a "
            "terminal and json elsewhere.",
        ),
    ] = "auto"


@dataclass
class ServeFlags:
    listen: Annotated[
        str,
        Option(
            metavar="HOST:PORT",
            envvar="EVENHAND_LISTEN",
            help="The address at which the gateway accepts clients. Any address but loopback "
            "needs a token, in EVENHAND_TOKEN or --token-file.",
        ),
    ] = "127.0.0.1:50051"
    workers: Annotated[
        int, Option(help="How many workers to start. With 0, only the gateway runs.")
    ] = 1
    device: Annotated[
        str,
        Option(
            envvar="EVENHAND_DEVICE",
            help="What the workers compute on: auto, cpu or cuda. With cuda, each worker "
            "needs a GPU of its own. With auto, each gets one while any are left.",
        ),
    ] = "auto"
    redis: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EVENHAND_REDIS",
            help="The Redis that holds the queue and the results. Without it, Evenhand "
            "starts a private Redis.",
        ),
    ] = None
    data_dir: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_DATA_DIR",
            help="The folder for the private Redis's data and the boards' SQLite file.",
        ),
    ] = None
    database: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EVENHAND_DATABASE",
            help="The database for boards, instead of an SQLite file in --data-dir. Several "
            "gateways must share one PostgreSQL database.",
        ),
    ] = None
    http: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            envvar="EVENHAND_HTTP",
            help="Serve read-only web pages of the boards and jobs at this address.",
        ),
    ] = None
    token_file: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_TOKEN_FILE",
            help="A file of the access tokens to accept, one on each line, as "
            "TOKEN[,name=NAME][,read-only]. Edits take effect without a restart.",
        ),
    ] = None
    allow_unauthenticated: Annotated[
        bool,
        Option(
            "--allow-unauthenticated",
            help="Listen on an address other than loopback with no token. Anyone who reaches "
            "the port can then read, change and delete everything.",
        ),
    ] = False
    metrics_scores: Annotated[
        bool,
        Option(
            "--metrics-scores",
            envvar="EVENHAND_METRICS_SCORES",
            help="Show ratings and decisions to anyone who reaches the metrics port. Without "
            "this, a scrape from another computer needs a token to see them.",
        ),
    ] = False
    tls_cert: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_TLS_CERT",
            help="Serve with TLS, using the certificate chain in this PEM file. It needs "
            "--tls-key.",
        ),
    ] = None
    tls_key: Annotated[
        Path | None,
        Option(envvar="EVENHAND_TLS_KEY", help="The PEM file with the private key of --tls-cert."),
    ] = None
    limits: Annotated[
        list[str] | None,
        Option(
            "--limit",
            metavar="NAME=VALUE",
            help="Change one of the service's limits, as in max_votes=1000000. Repeat it for "
            "several.",
        ),
    ] = None


@with_groups
def serve(*, flags: ServeFlags, process: ProcessFlags) -> None:
    """Run the service: a gateway, with a Redis and a worker.

    The gateway accepts jobs from clients and keeps the boards. Redis queues the jobs, and workers
    compute them. To add workers on other computers, give --redis here and run `evenhand worker`
    there.
    """
    flags.limits = flags.limits or []
    _embedded.serve(**vars(flags), **vars(process))


@with_groups
def worker(
    *,
    redis: Annotated[
        str,
        Option(
            metavar="URL",
            envvar="EVENHAND_REDIS",
            help="The URL of the Redis that the gateway uses.",
        ),
    ],
    device: Annotated[
        str,
        Option(
            envvar="EVENHAND_DEVICE",
            help="What to compute on: auto, cpu, cuda, or cuda:N for one GPU. With auto, it "
            "is the first GPU if there is one.",
        ),
    ] = "auto",
    pool: Annotated[
        str | None,
        Option(
            help="The pool to take jobs from: cpu or gpu. Set it only to try out routing "
            "without a GPU.  [default: the pool of --device]"
        ),
    ] = None,
    threads: Annotated[
        int,
        Option(
            envvar="EVENHAND_THREADS",
            help="How many CPU threads to use for a job. More workers usually help more than "
            "more threads.",
        ),
    ] = 1,
    lease: Annotated[
        float,
        Option(
            metavar="SECONDS",
            envvar="EVENHAND_LEASE",
            help="If this worker is silent for this long, it counts as lost and another "
            "worker restarts its job.",
        ),
    ] = 20,
    process: ProcessFlags,
) -> None:
    """Run one worker, which computes the jobs queued in Redis."""
    _embedded.work(
        redis=redis, device=device, pool=pool, threads=threads, lease=lease, **vars(process)
    )


@with_groups
def jobs(
    *,
    action: Annotated[
        Action, Argument(help="What to do: list the jobs, show one, or cancel one.")
    ] = Action.LIST,
    job_id: Annotated[
        str | None, Argument(metavar="[ID]", help="The id of the job to show or cancel.")
    ] = None,
    label: LabelFilter = None,
    state: States = None,
    limit: Annotated[int, Option(min=1, help="List at most this many jobs.")] = 50,
    style: FormatFlag = Format.TABLE,
    gateway: GatewayFlags,
) -> None:
    """List a gateway's jobs, or show or cancel one of them."""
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
    label: LabelFilter = None,
    state: States = None,
    style: LineFormatFlag = LineFormat.TEXT,
    gateway: GatewayFlags,
) -> None:
    """Print a gateway's job events as they happen, until Ctrl-C."""
    from evenhand._cli.listings import event_line
    from evenhand._core.wire.json_form import to_json

    with gateway.connect() as client:
        labels = key_values("--label", label)
        for event in client.watch(after=after, labels=labels, states=comma_separated(state)):
            as_json = style == LineFormat.JSON
            print(to_json(event.message, None) if as_json else event_line(event), flush=True)


@with_groups
def workers(*, style: FormatFlag = Format.TABLE, gateway: GatewayFlags) -> None:
    """List the running workers, with their pools and devices."""
    from evenhand._cli.listings import print_workers

    with gateway.connect() as client:
        print_workers(client.workers(), style)
