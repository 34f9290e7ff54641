"""The commands that analyse votes: fit, gate, audit and arbitrate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from evenhand._cli.console import ExitCode, say
from evenhand._cli.groups import with_groups
from evenhand._cli.options import (
    Format,
    FormatFlag,
    Gateway,
    JobFlags,
    Report,
    VoteFiles,
    words,
)
from evenhand._core.errors import InputError
from evenhand._core.options import ArbitrateOptions, AuditOptions, FitOptions
from evenhand._core.text import counted, printable

if TYPE_CHECKING:
    from evenhand._model.results import AuditResult, FitResult
    from evenhand._model.tasks import Fit


@with_groups
def fit(
    *,
    source: VoteFiles,
    options: FitOptions,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Rank the models, with the judges' biases removed."""
    from evenhand._cli import running

    running.check_output(report, [*source.files, options.families])
    result = running.run(_fit_task(source, options), gateway, job)
    running.print_result(result, style)
    _finish(result, report)


@with_groups
def gate(
    *,
    source: VoteFiles,
    candidate: Annotated[str, Option(metavar="MODEL", help="The model under test.")],
    at_least: Annotated[float, Option(help="The bar for its chance against the baseline.")] = 0.5,
    allow: Annotated[list[str] | None, Option(metavar="CODE", help="Waive a warning.")] = None,
    options: FitOptions,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Decide whether a candidate beats the baseline.

    Exits with 0 for pass, 1 for fail and 3 for inconclusive.
    """
    from evenhand._cli import running
    from evenhand._core.checks import check_name
    from evenhand._core.json_form import to_json
    from evenhand._model import gate as _gate
    from evenhand._model.tables import message_columns

    if options.baseline is None:
        raise InputError("a gate needs --baseline, the model to beat")
    _gate.check_gate(candidate, str(options.baseline), at_least, words(allow))
    running.check_output(report, [*source.files, options.families])
    task = _fit_task(source, options)
    check_name("candidate", candidate, task.votes.models)
    result = running.run(task, gateway, job)
    decision = _gate.gate(result, candidate, at_least=at_least, allow=words(allow))
    if style == Format.JSON:
        print(to_json(decision))
    elif style == Format.CSV:
        running.print_csv(message_columns(decision.DESCRIPTOR, [decision]))
    else:
        print(printable(f"{decision.decision.upper()}: {decision.reason}."))
        if decision.prompts_needed >= _gate.MOST_PROMPTS:
            print("The estimate is too near the bar for more prompts to settle it.")
        elif decision.prompts_needed:
            print(f"About {counted(decision.prompts_needed, 'more prompt')} would settle it.")
    _finish(result, report)
    codes = {"pass": ExitCode.DONE, "fail": ExitCode.GATE_FAILED}
    raise Exit(codes.get(decision.decision, ExitCode.INCONCLUSIVE))


@with_groups
def audit(
    *,
    source: VoteFiles,
    options: AuditOptions,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Measure each judge's self-preference, biases and reliability."""
    from evenhand._cli import running
    from evenhand._model.tasks import Audit

    running.check_output(report, [*source.files, options.families])
    result = running.run(Audit(source.read(), **vars(options)), gateway, job)
    running.print_result(result, style)
    _finish(result, report)


@with_groups
def arbitrate(
    *,
    source: VoteFiles,
    options: ArbitrateOptions,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the verdicts as votes, one row a pair.")
    ] = None,
    style: FormatFlag = Format.TABLE,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Settle each pair from its judges' votes, recusing conflicted judges."""
    import json
    from dataclasses import asdict

    from evenhand._cli import running
    from evenhand._files.writing import check_votes_path
    from evenhand._model.tasks import Arbitrate

    running.check_output(output, source.files)
    if output:
        check_votes_path(output)
    task = Arbitrate(source.read(), **vars(options))
    result = running.run(task, gateway, job)
    if style == Format.JSON:
        verdicts = [asdict(verdict) for verdict in result.verdicts]
        print(json.dumps(json.loads(result.to_json()) | {"verdicts": verdicts}, indent=2))
    else:
        running.print_result(result, style)
    running.print_warnings(result)
    if output:
        result.comparisons.write(output)
        say(f"Wrote {counted(result.summary.pairs, 'verdict')} to {output}")


def _fit_task(source: VoteFiles, options: FitOptions) -> "Fit":
    from evenhand._core.columns import has_lengths
    from evenhand._model.tasks import Fit

    votes = source.read(options.baseline)
    task = Fit(votes, **vars(options))
    if len(votes) and options.controls is None and not has_lengths(votes._set.columns):
        say("The votes have no lengths, so length bias stays in; add lengths or answer files")
    if len(votes) and "prompt_id" not in votes._set.columns:
        say("The votes have no prompt_id, so the intervals take them to be independent")
    return task


def _finish(result: "FitResult | AuditResult", report: Path | None) -> None:
    from evenhand._cli.running import print_warnings

    print_warnings(result)
    if report:
        from evenhand._model.reporting import write_report

        write_report(result, report)
        say(f"Wrote the report to {report}")
