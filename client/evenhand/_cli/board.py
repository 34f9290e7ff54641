"""`evenhand board`."""

import json
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evenhand._cli.board_location import BoardLocation
from evenhand._cli.console import say
from evenhand._cli.gate import GateFormat, GateFormatFlag, finish_with
from evenhand._cli.groups import with_groups
from evenhand._cli.options import (
    After,
    Format,
    FormatFlag,
    Labels,
    LineFormat,
    LineFormatFlag,
    ReportFlag,
    VoteFiles,
    comma_separated,
    key_values,
)
from evenhand._cli.policy import PolicyFlags
from evenhand._cli.repeats import SingleFlagCommand
from evenhand._core.checks import check_name
from evenhand._core.errors import InputError, NotFoundError
from evenhand._core.gate.options import CandidateOptions, GateOptions
from evenhand._core.tasks.options import FitOptions
from evenhand._core.text import counted, listed, printable, quoted

app = typer.Typer(no_args_is_help=True, help="Keep leaderboards that last, and add votes to them.")
command = partial(app.command, cls=SingleFlagCommand)

Name = Annotated[str, Argument(metavar="NAME", help="The board.")]
Baseline = Annotated[str | None, Option(metavar="MODEL", help="In place of the board's baseline.")]
Revision = Annotated[int | None, Option(min=1, metavar="N", help="The board as it was then.")]
Timeout = Annotated[float | None, Option(min=0, metavar="SECONDS", help="How long to wait.")]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        help="batch, retraction, settings, pin, unpin, window, result, failure or decision.",
    ),
]


@command()
@with_groups
def add(
    *,
    name: Name,
    source: VoteFiles,
    request_id: Annotated[str | None, Option(help="Makes a rerun add nothing.")] = None,
    label: Labels = None,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL", help="The files' baseline, and the board's if it has none."),
    ] = None,
    order_unknown: Annotated[
        bool, Option("--order-unknown", help="In these files, A was not known to be shown first.")
    ] = False,
    config: PolicyFlags,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Add the files' votes as one batch, and create the board if need be."""
    policy = config.under(source.reading(), {"baseline": baseline})
    votes, labels = source.read_under(policy), key_values("--label", label)
    if order_unknown:
        votes = votes._of(votes._set.with_order_unknown())
    with location.board(name) as board:
        if baseline is not None:
            check_name("baseline", baseline, votes.models)
        batch = board.add(votes, request_id=request_id, labels=labels, timeout=timeout)
        # A rerun of an old job must not put back an old baseline, which is easier to beat.
        if (
            baseline is not None
            and (kept := board.status(timeout=timeout).settings.baseline) != baseline
        ):
            if kept:
                say(f"The board's baseline stays {quoted(kept)}; `board set --baseline` changes it")
            else:
                board.set(baseline=baseline, labels=labels, timeout=timeout)
    print(f"Batch {batch.number} of {name} has {counted(batch.votes, 'vote')}")


@command()
@with_groups
def show(
    *,
    name: Name,
    baseline: Baseline = None,
    revision: Revision = None,
    style: FormatFlag = Format.TABLE,
    report: ReportFlag = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Print what `fit` would for all the votes so far."""
    from evenhand._cli import running

    running.check_output(report, [location.database])
    with location.board(name, needs_fit=True) as board:
        result = board.result(baseline=baseline, revision=revision, timeout=timeout)
    running.write_page(result, report, f"The board {name}")
    running.print_result(result, style)
    running.print_warnings(result)


@command()
@with_groups
def gate(
    *,
    name: Name,
    candidates: CandidateOptions,
    demands: GateOptions,
    baseline: Baseline = None,
    by_category: Annotated[
        bool | None, Option(help="Gate each category too.  [default: if there are any]")
    ] = None,
    config: PolicyFlags,
    label: Labels = None,
    style: GateFormatFlag = GateFormat.TABLE,
    report: ReportFlag = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Decide on a candidate from all the votes so far, and record the decision.

    Exits with 0 for pass, 1 for fail and 3 for inconclusive.
    """
    from evenhand._cli import running
    from evenhand._policy.boards import board_departures, board_gate_request, check_board_follows

    running.check_output(report, [location.database])
    chosen = {"baseline": baseline, "by_category": by_category}
    policy = config.under(vars(candidates), vars(demands), chosen)
    request = board_gate_request(policy)
    with location.board(name, needs_fit=True) as board:
        if policy.name:
            status = board.status(timeout=timeout)
            check_board_follows(policy, status)
            request.loosened.extend(board_departures(policy, status))
        decision = board._gate(request, key_values("--label", label), timeout)
    running.write_page(decision, report, f"The board {name}")
    finish_with(decision.message, style)


@command()
@with_groups
def history(
    *,
    name: Name,
    model: Annotated[
        list[str] | None, Option(metavar="MODEL", help="Follow this one's rating and rank.")
    ] = None,
    kind: Kinds = None,
    style: FormatFlag = Format.TABLE,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """List the batches, changes, results and decisions, oldest first."""
    from evenhand._cli.listings import print_listing
    from evenhand._core.wire.json_form import to_json
    from evenhand._render.tables.board_tables import history_table, places_table

    if model and kind:
        raise InputError("--model lists only results, so it does not take --kind")
    with location.board(name) as board:
        events = board.history(
            kinds="result" if model else comma_separated(kind), models=model or (), timeout=timeout
        )
    if model and (expired := sum(event.result.expired for event in events)):
        say(f"Left out: {counted(expired, 'expired result')}; see `board show --revision`")
    rated = {each.model for event in events for each in event.result.places}
    if unrated := set(model or ()) - rated:
        raise InputError(f"no result of the board has a rating for {quoted(min(unrated))}")
    document = {"events": [json.loads(to_json(event)) for event in events]}
    print_listing(document, (places_table if model else history_table)(events), style)


@command()
@with_groups
def watch(
    *,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The board.")] = None,
    every: Annotated[
        bool, Option("--all", help="Every board in place of NAME, those made later too.")
    ] = False,
    after: After = None,
    kind: Kinds = None,
    style: LineFormatFlag = LineFormat.TEXT,
    location: BoardLocation,
) -> None:
    """Follow new results and decisions, a line each, until Ctrl-C."""
    from evenhand._core.wire.json_form import to_json
    from evenhand._render.tables.board_tables import detail

    if every == (name is not None):
        raise InputError("name one board or pass --all, and not both")
    kinds = comma_separated(kind)
    events = (
        location.watch_all(after, kinds) if name is None else location.watch(name, after, kinds)
    )
    for event in events:
        board = [event.board] if every else []
        parts = [event.cursor, *board, event.kind, counted(event.votes, "vote"), detail(event)]
        line = to_json(event, None) if style == LineFormat.JSON else printable("  ".join(parts))
        print(line, flush=True)


@command("set")
@with_groups
def set_options(
    *,
    name: Name,
    options: FitOptions,
    demands: GateOptions,
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Also set what this policy sets.")
    ] = None,
    reset: Annotated[
        list[str] | None, Option(metavar="OPTION", help="Put an option back to its default.")
    ] = None,
    label: Labels = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Change how the board is fitted and gated, or create it. With no option, print that."""
    from evenhand._core.tasks.selection import EXCLUSIONS
    from evenhand._policy.policy import Policy
    from evenhand._render.tables.settings import settings_phrase
    from evenhand.v1.tasks_pb2 import FitTask

    flags = vars(options) | vars(demands)
    policy = (Policy.from_file(config) if config else Policy())._with_flags(flags)
    given = {key: value for key, value in policy.options.items() if key in flags}
    for word in comma_separated(reset):
        key = word.lstrip("-").replace("-", "_")
        if given.setdefault("controls" if key == "control" else key, None) is not None:
            raise InputError(f"{word} is both set and reset; keep one")
    with location.board(name) as board:
        before = FitTask()
        if any(map(given.get, EXCLUSIONS)):
            with suppress(NotFoundError):
                before = board.status(timeout=timeout).settings
        if given:
            board.set(labels=key_values("--label", label), timeout=timeout, **given)
        status = board.status(timeout=timeout)
    for option in filter(given.get, EXCLUSIONS):
        if dropped := sorted({*getattr(before, option)} - {*getattr(status.settings, option)}):
            say(f"warning: {option} no longer has {listed(dropped)}; give the whole list each time")
    pinned = ", and is pinned" if status.pinned else ""
    print(printable(f"{name} is fitted with {settings_phrase(status.settings)}{pinned}"))
    if status.rules.ListFields():
        print(printable(f"Its gate has {settings_phrase(status.rules)}"))


@command()
@with_groups
def pin(
    *, name: Name, label: Labels = None, timeout: Timeout = None, location: BoardLocation
) -> None:
    """Keep every score as it is now. Later votes place only new models."""
    with location.board(name, needs_fit=True) as board:
        event = board.pin(labels=key_values("--label", label), timeout=timeout)
    print(f"Pinned {name}, as revision {event.revision}")


@command()
@with_groups
def unpin(
    *, name: Name, label: Labels = None, timeout: Timeout = None, location: BoardLocation
) -> None:
    """Fit all the models from all the votes again."""
    with location.board(name) as board:
        event = board.unpin(labels=key_values("--label", label), timeout=timeout)
    print(f"Unpinned {name}, as revision {event.revision}")


@command()
@with_groups
def retract(
    *,
    name: Name,
    batch: Annotated[
        str | None, Argument(help="Its number in the history, or its request id.")
    ] = None,
    request_id: Annotated[
        str | None, Option(help="In place of BATCH, for an id of digits.")
    ] = None,
    label: Labels = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Take a batch out. It stays in the history."""
    if (batch is None) == (request_id is None):
        raise InputError("name the batch by its number or by --request-id, and not by both")
    which = int(batch) if batch and batch.isdecimal() else batch or request_id or ""
    with location.board(name) as board:
        event = board.retract(which, labels=key_values("--label", label), timeout=timeout)
    print(f"Batch {event.batch.number} of {name} is retracted")


@command()
@with_groups
def export(
    *,
    name: Name,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .tsv, .jsonl or .parquet; else CSV is printed."),
    ] = None,
    revision: Revision = None,
    batch: Annotated[
        int | None, Option(metavar="N", help="One batch, even a retracted one.")
    ] = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Give back the votes."""
    from evenhand._cli.running import print_csv
    from evenhand._files.write.vote_files import check_votes_path

    if output:
        check_votes_path(output)
    with location.board(name) as board:
        votes = board.export(revision=revision, batch=batch, timeout=timeout)
    if output:
        votes.write(output)
        say(f"Wrote {counted(len(votes), 'row')} to {output}")
    else:
        print_csv(votes._set.named_columns())


@command("list")
@with_groups
def list_boards(
    *, style: FormatFlag = Format.TABLE, timeout: Timeout = None, location: BoardLocation
) -> None:
    """List the boards."""
    from evenhand._cli.listings import print_listing
    from evenhand._core.wire.json_form import to_json
    from evenhand._render.tables.board_tables import boards_table

    boards = location.boards(timeout)
    document = {"boards": [json.loads(to_json(board)) for board in boards]}
    print_listing(document, boards_table(boards), style)


@command()
@with_groups
def delete(
    *,
    name: Name,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Delete a board for good, with its votes and its history."""
    with location.board(name) as board:
        votes = counted(board.status(timeout=timeout).votes, "vote")
        if not yes:
            say(f"Delete {name}, with its {votes} and its history? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("nothing was deleted; answer y, or pass --yes")
        board.delete(timeout=timeout)
    print(f"Deleted {name}")
