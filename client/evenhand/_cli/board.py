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

app = typer.Typer(
    no_args_is_help=True,
    help="Keep a leaderboard that you add votes to over time.\n\n"
    "A board stores its votes, its settings and a history of results and "
    "decisions. It is kept on this computer unless you give --server.",
)
command = partial(app.command, cls=SingleFlagCommand)

Name = Annotated[str, Argument(metavar="NAME", help="The name of the board.")]
Baseline = Annotated[
    str | None,
    Option(metavar="MODEL", help="Compare with this model instead of the board's own baseline."),
]
Revision = Annotated[
    int | None,
    Option(
        min=1,
        metavar="N",
        help="Use the board as it was at this revision. `evenhand board history` lists "
        "the revisions.",
    ),
]
Timeout = Annotated[
    float | None, Option(min=0, metavar="SECONDS", help="Give up after waiting this long.")
]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        help="Show only these kinds of event, separated by commas. Choose from batch, "
        "retraction, settings, pin, unpin, window, result, failure and decision.",
    ),
]


@command()
@with_groups
def add(
    *,
    name: Name,
    source: VoteFiles,
    request_id: Annotated[
        str | None,
        Option(
            help="An id of your choice for the batch. If you run the command again with the "
            "same id, the votes are not added twice."
        ),
    ] = None,
    label: Labels = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="The model that the files' other models are compared with. It becomes the "
            "board's baseline if the board has none yet.",
        ),
    ] = None,
    order_unknown: Annotated[
        bool,
        Option(
            "--order-unknown",
            help="Do not assume that the judge saw model_a's answer first in these files.",
        ),
    ] = False,
    config: PolicyFlags,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Add votes to a board, creating the board if it is new.

    The files' votes are stored as one batch, which `evenhand board retract` can take out again.
    """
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
    """Print a board's leaderboard.

    The output is what `evenhand fit` would print for all the board's votes.
    """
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
        bool | None,
        Option(
            help="Also gate each category on its own.  [default: on if the votes have categories]"
        ),
    ] = None,
    config: PolicyFlags,
    label: Labels = None,
    style: GateFormatFlag = GateFormat.TABLE,
    report: ReportFlag = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Gate a candidate on a board's votes, and record that.

    Flags and a policy file override the rules that `evenhand board set` stored. The decision is
    added to the board's history.

    The exit code is 0 for a pass, 1 for a fail and 3 if the gate is inconclusive.
    """
    from evenhand._cli import running
    from evenhand._policy.boards import board_departures, board_gate_request, check_board_follows

    running.check_output(report, [location.database])
    chosen = {"baseline": baseline, "by_category": by_category}
    policy = config.under(vars(candidates), vars(demands), chosen)
    request = board_gate_request(policy)
    with location.board(name, needs_fit=True) as board:
        if policy._name:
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
        list[str] | None,
        Option(
            metavar="MODEL",
            help="List this model's rating and rank in each result, instead of the events. "
            "Repeat it for several.",
        ),
    ] = None,
    kind: Kinds = None,
    style: FormatFlag = Format.TABLE,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """List a board's events, oldest first.

    The events are its batches of votes, changes of settings, results and decisions.
    """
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
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The name of the board.")] = None,
    every: Annotated[
        bool,
        Option(
            "--all", help="Watch all boards, including any that are created later. Leave out NAME."
        ),
    ] = False,
    after: After = None,
    kind: Kinds = None,
    style: LineFormatFlag = LineFormat.TEXT,
    location: BoardLocation,
) -> None:
    """Print a board's events as they happen, until Ctrl-C."""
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
        Path | None,
        Option(
            metavar="FILE.toml",
            help="Also store the options in this policy file. A flag overrides the file.",
        ),
    ] = None,
    reset: Annotated[
        list[str] | None,
        Option(
            metavar="OPTION",
            help="Put an option back to its default, as in --reset since. Repeat it for several.",
        ),
    ] = None,
    label: Labels = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Change a board's settings and its gate's rules.

    The board is created if it is new. Options that you do not give stay as they are. With no
    option, this prints the current settings.
    """
    from evenhand._core.tasks.selection import EXCLUSIONS
    from evenhand._policy.policy import Policy
    from evenhand._render.tables.settings import settings_phrase
    from evenhand.v1.tasks_pb2 import FitTask

    flags = vars(options) | vars(demands)
    policy = (Policy.from_file(config) if config else Policy())._with_flags(flags)
    given = {key: value for key, value in policy._options.items() if key in flags}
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
    """Freeze the scores of a board's current models.

    Later votes are used only to place new models, until you run `evenhand board unpin`.
    """
    with location.board(name, needs_fit=True) as board:
        event = board.pin(labels=key_values("--label", label), timeout=timeout)
    print(f"Pinned {name}, as revision {event.revision}")


@command()
@with_groups
def unpin(
    *, name: Name, label: Labels = None, timeout: Timeout = None, location: BoardLocation
) -> None:
    """Unfreeze a pinned board, and fit every model again."""
    with location.board(name) as board:
        event = board.unpin(labels=key_values("--label", label), timeout=timeout)
    print(f"Unpinned {name}, as revision {event.revision}")


@command()
@with_groups
def retract(
    *,
    name: Name,
    batch: Annotated[
        str | None,
        Argument(
            help="The batch's number in `evenhand board history`, or the request id that it "
            "was added with."
        ),
    ] = None,
    request_id: Annotated[
        str | None,
        Option(
            help="Name the batch by its request id, instead of BATCH. Use this if the id is "
            "all digits, and would be read as a batch's number."
        ),
    ] = None,
    label: Labels = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Take a batch of votes out of a board's leaderboard.

    The batch stays in the history, and can still be exported.
    """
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
        Option(
            metavar="FILE",
            help="The .csv, .tsv, .jsonl or .parquet file to write. Without this, the votes "
            "are printed as CSV.",
        ),
    ] = None,
    revision: Revision = None,
    batch: Annotated[
        int | None,
        Option(
            metavar="N", help="Export only the batch with this number, even if it was retracted."
        ),
    ] = None,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Write a board's votes to a file, or print them."""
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
    yes: Annotated[
        bool, Option("--yes", "-y", help="Delete without asking for confirmation.")
    ] = False,
    timeout: Timeout = None,
    location: BoardLocation,
) -> None:
    """Permanently delete a board, its votes and its history."""
    with location.board(name) as board:
        votes = counted(board.status(timeout=timeout).votes, "vote")
        if not yes:
            say(f"Delete {name}, with its {votes} and its history? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("nothing was deleted; answer y, or pass --yes")
        board.delete(timeout=timeout)
    print(f"Deleted {name}")
