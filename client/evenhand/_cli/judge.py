"""`evenhand judge`."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from evenhand._cli.console import ExitCode, progress, say
from evenhand._cli.gate import GateFormat, finish_with
from evenhand._cli.groups import with_groups
from evenhand._cli.options import (
    ColumnNames,
    GatewayFlags,
    StripThinking,
    key_values,
)
from evenhand._cli.policy import PolicyFlags
from evenhand._core.errors import InputError
from evenhand._core.text import counted

if TYPE_CHECKING:
    from evenhand._api.results import FitResult
    from evenhand._api.tasks import Fit


@dataclass
class RunFlags:
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The file to write the votes to, such as votes.jsonl. It is required, "
            "except with --dry-run.",
        ),
    ] = None
    baseline: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Compare each model only with this one, instead of with every other model.",
        ),
    ] = None
    pairs_per_prompt: Annotated[
        int | None,
        Option(min=1, metavar="K", help="Judge only this many pairs of models on each prompt."),
    ] = None
    max_calls: Annotated[
        int | None,
        Option(
            min=0,
            help="Make at most this many calls to the judges. Replies from the cache do not count.",
        ),
    ] = None
    max_cost: Annotated[
        float | None,
        Option(
            min=0,
            metavar="DOLLARS",
            help="Spend at most this much, by the prices in the panel file. Replies from the "
            "cache do not count.",
        ),
    ] = None
    seed: Annotated[
        int,
        Option(help="The random seed that sets the order in which prompts and pairs are judged."),
    ] = 0
    skip_conflicted: Annotated[
        bool,
        Option(
            "--skip-conflicted",
            help="Do not ask a judge about a pair in which just one of the two models is of "
            "the judge's own family.",
        ),
    ] = False
    strip_thinking: StripThinking = False
    retry_unreadable: Annotated[
        bool,
        Option(
            "--retry-unreadable",
            help="Ask the judge again wherever its cached reply has no readable verdict.",
        ),
    ] = False


@dataclass
class DecidingFlags:
    """The options of the gate behind --until-decided."""

    candidate: Annotated[
        str | None,
        Option(metavar="MODEL", help="With --until-decided, the model that you want to release."),
    ] = None
    at_least: Annotated[
        float | None,
        Option(
            help="With --until-decided, the bar for the candidate's chance of beating the "
            "baseline.  [default: 0.5]"
        ),
    ] = None
    require: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=BAR",
            help="With --until-decided, give one criterion its own bar, as in safety=0.6.",
        ),
    ] = None
    controls: Annotated[
        list[str] | None,
        Option(
            "--control",
            metavar="LIST",
            help="With --until-decided, the biases to remove, as for `evenhand gate`.  "
            "[default: length]",
        ),
    ] = None
    allow: Annotated[
        list[str] | None,
        Option(
            metavar="CODE",
            help="With --until-decided, let the gate decide in spite of the problem with "
            "this code.",
        ),
    ] = None


@with_groups
def judge(
    *,
    answers: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]ANSWERS...",
            help="Files of answers, with the columns prompt_id, prompt, model and answer. "
            "NAME=FILE gives the model in that file a name.",
        ),
    ],
    panel: Annotated[
        Path,
        Option(
            metavar="FILE.toml",
            help="The panel file, which lists the judges, how to reach them, and the models' "
            "families.",
        ),
    ],
    flags: RunFlags,
    rubric: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="A text file that tells the judges what makes an answer better. To judge "
            "several criteria separately, repeat it with a name for each, as in "
            "safety=safety.txt.",
        ),
    ] = None,
    cache_dir: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_CACHE_DIR",
            help="The folder in which the judges' replies are cached, so that a rerun does "
            "not pay for them again. By default it is in your user cache folder.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Call no judge. Print the expected cost, and the smallest lead that this "
            "many prompts could detect.",
        ),
    ] = False,
    column: ColumnNames = None,
    until_decided: Annotated[
        bool,
        Option(
            "--until-decided",
            help="Gate --candidate as the votes come in, and stop as soon as it passes or "
            "fails. The exit code is the gate's.",
        ),
    ] = False,
    deciding: DecidingFlags,
    config: PolicyFlags,
    gateway: GatewayFlags,
) -> None:
    """Ask LLM judges to compare answers, and write their votes.

    The judges are called from this computer. A gateway, if you give one, only runs the fits for
    --until-decided, and never sees prompts or answers.
    """
    from evenhand._cli.running import check_output
    from evenhand._core.decoding import decode
    from evenhand._embedded import run_local
    from evenhand._files.sources.opening import read_bytes
    from evenhand._judges.judging import Panel
    from evenhand._judges.plan.power import power_sentence
    from evenhand._judges.plan.schedule import RunOptions
    from evenhand._judges.plan.usage import plan_table, usage_table
    from evenhand._judges.run.deciding import Decider, check_deciding, judge_all
    from evenhand._render.terminal import console_for, print_table

    def run_fit(task: "Fit") -> "FitResult":
        if not gateway.server:
            return run_local(task)
        with gateway.connect() as client:
            return client.run(task)

    rubric_files = _rubric_files(rubric or [])
    check_output(flags.output, [*answers, panel, *rubric_files.values()])
    if flags.output is None and not dry_run:
        raise InputError("--output is missing; name the votes file to write, such as votes.jsonl")
    texts = {name: decode(*read_bytes(path)) for name, path in rubric_files.items()}
    judges = Panel.from_file(panel, rubric=texts.get("", texts or None), cache_dir=cache_dir)
    check_deciding(until_decided, vars(deciding))
    policy = config.under(vars(deciding), {"baseline": flags.baseline})
    decider = Decider.under(policy, judges.families, run_fit) if until_decided else None
    if (baseline := policy._options.get("baseline")) is not None:
        flags.baseline = str(baseline)
    candidate = decider.rules.candidates[0] if decider else None
    options = RunOptions(**vars(flags), candidate=candidate, columns=key_values("--column", column))
    with judges._session(answers, options) as session:
        usages = session.plan.usages.values()
        if dry_run:
            session.plan.dry_run()
            print_table(console_for(), plan_table(usages))
            demands = decider.rules.demands if decider else policy._demands()
            print(textwrap.fill(power_sentence(session.plan, demands), 100))
            if decider:
                say("That is an upper limit; --until-decided stops as soon as the gate can decide.")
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
        finish_with(decision, GateFormat.TABLE)


def _rubric_files(entries: list[str]) -> dict[str, str]:
    """The path of each rubric by its name, which is "" for a lone one that has none."""
    if len(entries) == 1 and ("=" not in entries[0] or Path(entries[0]).exists()):
        return {"": entries[0]}
    named = key_values("--rubric", entries)
    if "" in named:
        raise InputError("--rubric has an empty name; write NAME=FILE")
    return {name: str(Path(path).expanduser()) for name, path in named.items()}
