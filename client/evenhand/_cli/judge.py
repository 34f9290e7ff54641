"""`evenhand judge`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evenhand._cli.console import ExitCode, progress, say
from evenhand._cli.gate import EXIT_CODES, GateFormat, print_decision
from evenhand._cli.groups import with_groups
from evenhand._cli.options import (
    ColumnNames,
    GatewayFlags,
    StripThinking,
    comma_separated,
    key_values,
)
from evenhand._core.errors import InputError
from evenhand._core.text import counted

if TYPE_CHECKING:
    from evenhand._api.results import FitResult
    from evenhand._api.tasks import Fit


@dataclass
class RunFlags:
    output: Annotated[Path | None, Option(metavar="FILE", help="Where to write the votes.")] = None
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="Judge each model against this one alone.")
    ] = None
    pairs_per_prompt: Annotated[
        int | None, Option(min=1, metavar="K", help="Judge this many pairs of models a prompt.")
    ] = None
    max_calls: Annotated[int | None, Option(min=0, help="Make at most this many new calls.")] = None
    max_cost: Annotated[
        float | None, Option(min=0, metavar="DOLLARS", help="Spend at most this on new calls.")
    ] = None
    seed: Annotated[int, Option(help="Picks the order of prompts and pairs.")] = 0
    skip_conflicted: Annotated[
        bool, Option("--skip-conflicted", help="Do not ask a judge that is kin to one side.")
    ] = False
    strip_thinking: StripThinking = False
    retry_unreadable: Annotated[
        bool, Option("--retry-unreadable", help="Ask again where a cached reply has no verdict.")
    ] = False


@dataclass
class DecidingFlags:
    until_decided: Annotated[
        bool, Option("--until-decided", help="Stop when the anytime gate decides; exit as it does.")
    ] = False
    candidate: Annotated[str | None, Option(metavar="MODEL", help="That gate's candidate.")] = None
    at_least: Annotated[float | None, Option(help="That gate's bar.  [default: 0.5]")] = None
    controls: Annotated[
        list[str] | None,
        Option("--control", metavar="LIST", help="That gate's controls.  [default: length]"),
    ] = None
    allow: Annotated[list[str] | None, Option(metavar="CODE", help="Waive a warning in it.")] = None


@with_groups
def judge(
    *,
    answers: Annotated[
        list[str],
        Argument(metavar="[NAME=]ANSWERS...", help="Rows of prompt_id, prompt, model, answer."),
    ],
    panel: Annotated[Path, Option(metavar="FILE.toml", help="The judges and the families.")],
    flags: RunFlags,
    rubric: Annotated[
        Path | None, Option(metavar="FILE", help="Your own criteria, as text.")
    ] = None,
    cache_dir: Annotated[
        Path | None, Option(envvar="EVENHAND_CACHE_DIR", help="Where replies are kept.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count calls, tokens and dollars; ask nobody.")
    ] = False,
    column: ColumnNames = None,
    deciding: DecidingFlags,
    gateway: GatewayFlags,
) -> None:
    """Ask a panel of judges about pairs of answers, and write their votes.

    A gateway is used only for the fits of --until-decided, and sees no text.
    """
    from evenhand._cli.running import check_output
    from evenhand._core.decoding import decode
    from evenhand._embedded import run_local
    from evenhand._files.sources.opening import read_bytes
    from evenhand._judges.judging import Panel
    from evenhand._judges.plan.schedule import RunOptions
    from evenhand._judges.plan.usage import plan_table, usage_table
    from evenhand._judges.run.deciding import decider_for, judge_all
    from evenhand._render.terminal import console_for, print_table

    def run_fit(task: "Fit") -> "FitResult":
        if not gateway.server:
            return run_local(task)
        with gateway.connect() as client:
            return client.run(task)

    check_output(flags.output, [*answers, panel, rubric])
    if flags.output is None and not dry_run:
        raise InputError("--output is missing; name the votes file to write, such as votes.jsonl")
    criteria = decode(*read_bytes(rubric)) if rubric else None
    judges = Panel.from_file(panel, rubric=criteria, cache_dir=cache_dir)
    gate: dict[str, Any] = vars(deciding) | {"allow": comma_separated(deciding.allow)}
    decider = decider_for(**gate, baseline=flags.baseline, families=judges.families, run=run_fit)
    columns = key_values("--column", column)
    options = RunOptions(**vars(flags), candidate=deciding.candidate, columns=columns)
    with judges._session(answers, options) as session:
        usages = session.plan.usages.values()
        if dry_run:
            session.plan.dry_run()
            print_table(console_for(), plan_table(usages))
            if decider:
                say("That is the most; --until-decided stops sooner if it can.")
            return
        try:
            with progress("judging") as report:
                votes, decision = judge_all(session, decider, report)
        except KeyboardInterrupt:
            say("Stopped. Every reply so far is in the cache; run the same command to go on.")
            raise
    print_table(console_for(), usage_table(usages))
    written = f"Wrote {counted(len(votes), 'vote')} to {flags.output}"
    say(written if votes else "There are no votes to write")
    if any(usage.has_failed for usage in usages):
        raise Exit(ExitCode.FAILURE)
    if decision:
        print()
        print_decision(decision, GateFormat.TABLE)
        for warning in decision.warnings:
            say(f"warning: {warning.code}: {warning.message}")
        raise Exit(EXIT_CODES[decision.decision])
