"""`evenhand judge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from evenhand._cli.console import ExitCode, progress, say
from evenhand._cli.options import ColumnNames, pairs
from evenhand._core.errors import InputError
from evenhand._core.text import counted


def judge(
    answers: Annotated[
        list[str], Argument(metavar="ANSWERS...", help="Rows of prompt_id, prompt, model, answer.")
    ],
    panel: Annotated[Path, Option(metavar="FILE.toml", help="The judges and the families.")],
    output: Annotated[Path | None, Option(metavar="FILE", help="Where to write the votes.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="Judge each model against this one alone.")
    ] = None,
    skip_conflicted: Annotated[
        bool, Option("--skip-conflicted", help="Do not ask a judge that is kin to one side.")
    ] = False,
    rubric: Annotated[
        Path | None, Option(metavar="FILE", help="Your own criteria, as text.")
    ] = None,
    cache_dir: Annotated[
        Path | None, Option(envvar="EVENHAND_CACHE_DIR", help="Where replies are kept.")
    ] = None,
    max_calls: Annotated[int | None, Option(min=0, help="Stop after this many new calls.")] = None,
    retry_unreadable: Annotated[
        bool, Option("--retry-unreadable", help="Ask again where a cached reply has no verdict.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count calls and tokens; ask nobody.")
    ] = False,
    column: ColumnNames = None,
) -> None:
    """Ask a panel of judges about every pair of answers, and write their votes."""
    from evenhand._cli.running import check_output
    from evenhand._files.sources import decode, read_bytes
    from evenhand._judges.collecting import collect
    from evenhand._judges.panel import Panel
    from evenhand._judges.tally import plan_sheet, tally_sheet
    from evenhand._report.terminal import console_for, print_sheet

    check_output(output, [*answers, panel, rubric])
    if output is None and not dry_run:
        raise InputError("--output is missing; name the votes file to write, such as votes.jsonl")
    criteria = decode(*read_bytes(rubric)) if rubric else None
    judges = Panel.from_file(panel, rubric=criteria, cache_dir=cache_dir)
    mapped = pairs("--column", column)
    with judges._session(answers, mapped, baseline, skip_conflicted, retry_unreadable) as session:
        tallies = session.tallies.values()
        if dry_run:
            print_sheet(console_for(), plan_sheet(tallies))
            return
        try:
            with progress("judging") as report:
                votes = collect(session, output, max_calls, report)
        except KeyboardInterrupt:
            say("Stopped. Every reply so far is in the cache; run the same command to go on.")
            raise
    print_sheet(console_for(), tally_sheet(tallies))
    say(
        f"Wrote {counted(len(votes), 'vote')} to {output}"
        if votes
        else "There are no votes to write"
    )
    if any(tally.stopped for tally in tallies):
        raise Exit(ExitCode.FAILURE)
