"""`evenhand gate`."""

import sys
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from evenhand._cli.console import ExitCode, say
from evenhand._cli.groups import with_groups
from evenhand._cli.options import GatewayFlags, JobFlags, ReportFlag, VoteFiles, comma_separated
from evenhand._core.errors import InputError
from evenhand._core.tasks.options import FitOptions
from evenhand._core.text import printable

if TYPE_CHECKING:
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
    GateFormat, Option("--format", case_sensitive=False, help="How to print.")
]


@dataclass
class GateFlags:
    candidate: Annotated[str, Option(metavar="MODEL", help="The model under test.")]
    at_least: Annotated[float, Option(help="The bar for its chance against the baseline.")] = 0.5
    category_at_least: Annotated[
        float | None, Option(help="The bar in each category.  [default: --at-least]")
    ] = None
    allow: Annotated[list[str] | None, Option(metavar="CODE", help="Waive an objection.")] = None


@with_groups
def gate(
    *,
    source: VoteFiles,
    flags: GateFlags,
    anytime: Annotated[
        bool, Option("--anytime", help="Use an interval that holds however often you rerun.")
    ] = False,
    options: FitOptions,
    style: GateFormatFlag = GateFormat.TABLE,
    report: ReportFlag = None,
    gateway: GatewayFlags,
    job: JobFlags,
) -> None:
    """Decide whether a candidate beats the baseline, however the votes are fairly read.

    Exits with 0 for pass, 1 for fail and 3 for inconclusive.
    """
    from evenhand._api.settings import plain_options
    from evenhand._cli import running
    from evenhand._core.checks import check_name
    from evenhand._core.gate.objections import MOST_EXACT_MODELS
    from evenhand._core.gate.rules import Rules

    running.check_output(report, [*source.files, options.families, options.pin])
    pin = plain_options(FitOptions, {"pin": options.pin})["pin"]
    if options.baseline is None and pin and pin.summary.settings.HasField("baseline"):
        options.baseline = pin.summary.settings.baseline
    if options.baseline is None:
        raise InputError("a gate needs --baseline, the model to beat")
    rules = Rules.checked(
        flags.candidate,
        str(options.baseline),
        flags.at_least,
        comma_separated(flags.allow),
        anytime,
        options.by_category,
        flags.category_at_least,
    )
    options.pin = pin
    task = running.fit_task(source, options)
    check_name("candidate", flags.candidate, [*task.votes.models, *(pin.models if pin else ())])
    if len(task.votes.models) > MOST_EXACT_MODELS and options.exact is None and not pin:
        task = replace(task, exact=flags.candidate)
    result = running.run(task, gateway, job)
    decision = rules.decide(result.summary)
    running.write_page(result, report, source.name(), decision)
    print_decision(decision, style)
    running.print_warnings(result)
    for warning in decision.warnings[len(result.warnings) :]:
        say(f"warning: {warning.code}: {warning.message}")
    raise Exit(EXIT_CODES[decision.decision])


def print_decision(decision: "GateDecision", style: GateFormat) -> None:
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
            print(decisions.as_markdown(decision))
        case GateFormat.JUNIT:
            print(decisions.as_junit(decision))
        case GateFormat.TABLE:
            print("\n".join(map(printable, decisions.sentences(decision))))
            for table in decisions.tables(decision):
                print()
                print_table(console_for(), table)
    sys.stdout.flush()
