"""The commands that analyse votes: fit, gate, audit and arbitrate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from evenhand._cli.console import ExitCode, say
from evenhand._cli.options import (
    Families,
    FitFlags,
    Format,
    FormatFlag,
    Gateway,
    JobFlags,
    Report,
    VoteFiles,
    with_groups,
    words,
)
from evenhand._errors import InputError
from evenhand._text import counted, printable

if TYPE_CHECKING:
    from evenhand._results import AuditResult, FitResult
    from evenhand._tasks import Fit


@with_groups
def fit(
    *,
    source: VoteFiles,
    flags: FitFlags,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Rank the models, with the judges' biases removed."""
    from evenhand._cli import running

    running.check_output(report, [*source.files, flags.families])
    result = running.run(_fit_task(source, flags), gateway, job)
    running.print_result(result, style)
    _finish(result, report)


@with_groups
def gate(
    *,
    source: VoteFiles,
    candidate: Annotated[str, Option(metavar="MODEL", help="The model under test.")],
    at_least: Annotated[float, Option(help="The bar for its chance against the baseline.")] = 0.5,
    allow: Annotated[list[str] | None, Option(metavar="CODE", help="Waive a warning.")] = None,
    flags: FitFlags,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Decide whether a candidate beats the baseline.

    Exits with 0 for pass, 1 for fail and 3 for inconclusive.
    """
    from evenhand import _gate, _results, _settings, _tables
    from evenhand._cli import running

    if flags.baseline is None:
        raise InputError("a gate needs --baseline, the model to beat")
    _gate.check_gate(candidate, flags.baseline, at_least, words(allow))
    running.check_output(report, [*source.files, flags.families])
    task = _fit_task(source, flags)
    _settings.check_name("candidate", candidate, task.votes.models)
    result = running.run(task, gateway, job)
    decision = _gate.gate(result, candidate, at_least=at_least, allow=words(allow))
    if style == Format.JSON:
        print(_results.to_json(decision))
    elif style == Format.CSV:
        running.print_csv(_tables.message_columns(decision.DESCRIPTOR, [decision]))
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
    families: Families = None,
    gold: Annotated[
        str | None, Option(metavar="JUDGE", help="Score the other judges against this one.")
    ] = None,
    style: FormatFlag = Format.TABLE,
    report: Report = None,
    gateway: Gateway,
    job: JobFlags,
) -> None:
    """Measure each judge's self-preference, biases and reliability."""
    from evenhand._cli import running
    from evenhand._tasks import Audit

    running.check_output(report, [*source.files, families])
    result = running.run(Audit(source.read(), families=families, gold=gold), gateway, job)
    running.print_result(result, style)
    _finish(result, report)


@with_groups
def arbitrate(
    *,
    source: VoteFiles,
    families: Families = None,
    rule: Annotated[
        str | None, Option(help="plurality, borda or consistent.  [default: consistent]")
    ] = None,
    recusal_weight: Annotated[
        float | None, Option(help="The weight of a judge that is kin to one side.  [default: 0.5]")
    ] = None,
    quorum: Annotated[
        int | None, Option(help="The fewest judges for a verdict.  [default: 1]")
    ] = None,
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
    from evenhand._tasks import Arbitrate
    from evenhand._vote_files import check_votes_path

    running.check_output(output, source.files)
    if output:
        check_votes_path(output)
    task = Arbitrate(
        source.read(), families=families, rule=rule, recusal_weight=recusal_weight, quorum=quorum
    )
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


def _fit_task(source: VoteFiles, flags: FitFlags) -> "Fit":
    from evenhand._vote_rules import has_lengths

    votes = source.read(flags.baseline)
    task = flags.task(votes)
    if len(votes) and flags.control is None and not has_lengths(votes._columns):
        say("The votes have no lengths, so length bias stays in; add lengths or answer files")
    if len(votes) and "prompt_id" not in votes._columns:
        say("The votes have no prompt_id, so the intervals take them to be independent")
    return task


def _finish(result: "FitResult | AuditResult", report: Path | None) -> None:
    from evenhand._cli.running import print_warnings

    print_warnings(result)
    if report:
        from evenhand._report.page import write_report

        write_report(result, report)
        say(f"Wrote the report to {report}")
