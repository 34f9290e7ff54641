"""`evenhand gate`."""

import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Context, Exit, Option

from evenhand._cli.console import ExitCode, say
from evenhand._cli.groups import with_groups
from evenhand._cli.options import GatewayFlags, JobFlags, ReportFlag, VoteFiles
from evenhand._cli.policy import PolicyFlags
from evenhand._core.gate.options import CandidateOptions, GateOptions
from evenhand._core.tasks.options import FitOptions
from evenhand._core.text import printable

if TYPE_CHECKING:
    from evenhand._render.tables.commands import Commands
    from evenhand.v1.results_pb2 import GateDecision

EXIT_CODES = {
    "pass": ExitCode.DONE,
    "fail": ExitCode.GATE_FAILED,
    "inconclusive": ExitCode.INCONCLUSIVE,
}


class GateFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    JUNIT = "junit"


GateFormatFlag = Annotated[
    GateFormat,
    Option(
        "--format",
        case_sensitive=False,
        help="The format of the output. Use markdown for a pull request, and junit for a "
        "CI system's test report.",
    ),
]


@with_groups
def gate(
    *,
    context: Context,
    source: VoteFiles,
    candidates: CandidateOptions,
    demands: GateOptions,
    options: FitOptions,
    config: PolicyFlags,
    style: GateFormatFlag = GateFormat.TABLE,
    report: ReportFlag = None,
    gateway: GatewayFlags,
    job: JobFlags,
) -> None:
    """Decide whether a candidate model beats the baseline.

    The candidate passes if the whole interval for its chance of beating the baseline is above the
    bar, and that still holds when the votes are analysed in other reasonable ways. It fails if the
    interval is below the bar. For example: `evenhand gate votes.csv --candidate new --baseline
    prod`.

    The exit code is 0 for a pass, 1 for a fail and 3 if the gate is inconclusive.
    """
    from evenhand._cli import running
    from evenhand._cli.next_steps import for_sharing, next_steps
    from evenhand._render.tables.results import warnings

    policy = config.under(source.reading(), vars(candidates), vars(demands), vars(options))
    running.check_output(report, [*source.files, *map(policy._options.get, ("families", "pin"))])
    policy = policy._loaded()
    rules = policy._rules()
    votes = running.read_for_a_fit(source, policy)
    result = running.run(policy._gated_fit(votes), gateway, job)
    decision = rules.decide(result.summary)
    steps = next_steps(context, decision, policy._options, "prompt_id" in votes._set.columns)
    shared = for_sharing(steps)
    running.write_gate_page(decision, result.summary, shared, report, source.name())
    steps = steps if style == GateFormat.TABLE else shared
    finish_with(decision, style, warnings(result.summary), steps)


def finish_with(
    decision: "GateDecision",
    style: GateFormat,
    also: Iterable[tuple[str, str]] = (),
    steps: "Commands | None" = None,
) -> NoReturn:
    """Prints the decision, its warnings and any others, and exits with its code."""
    print_decision(decision, style, steps)
    own = [(warning.code, warning.message) for warning in decision.warnings]
    for code, message in dict.fromkeys([*also, *own]):
        say(f"warning: {code}: {message}")
    raise Exit(EXIT_CODES[decision.decision])


def print_decision(
    decision: "GateDecision", style: GateFormat, steps: "Commands | None" = None
) -> None:
    from evenhand._api.tables import decision_columns
    from evenhand._cli.running import print_csv
    from evenhand._core.wire.json_form import to_json
    from evenhand._render.tables import decisions
    from evenhand._render.terminal import console_for, print_table

    match style:
        case GateFormat.JSON:
            print(to_json(decision))
        case GateFormat.CSV:
            print_csv(decision_columns(decision))
        case GateFormat.MARKDOWN:
            print(decisions.as_markdown(decision, steps))
        case GateFormat.JUNIT:
            print(decisions.as_junit(decision, steps))
        case GateFormat.TABLE:
            print("\n".join(map(printable, decisions.sentences(decision))))
            for table in decisions.tables(decision):
                print()
                print_table(console_for(), table)
            for step in steps.commands if steps else ():
                print(f"\n{step.purpose}:\n  {step.line}")
    sys.stdout.flush()
