"""The commands that analyse votes: fit, audit and arbitrate."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand._cli.console import say
from evenhand._cli.groups import with_groups
from evenhand._cli.options import Format, FormatFlag, GatewayFlags, JobFlags, ReportFlag, VoteFiles
from evenhand._cli.policy import PolicyFlags
from evenhand._core.tasks.options import ArbitrateOptions, AuditOptions, FitOptions
from evenhand._core.text import counted


@with_groups
def fit(
    *,
    source: VoteFiles,
    options: FitOptions,
    config: PolicyFlags,
    style: FormatFlag = Format.TABLE,
    report: ReportFlag = None,
    gateway: GatewayFlags,
    job: JobFlags,
) -> None:
    """Rank the models, with the judges' biases removed.

    Prints a leaderboard with 95% intervals, and the size of each bias. For example: `evenhand fit
    votes.csv --baseline prod`.
    """
    from evenhand._api.tasks import Fit
    from evenhand._cli import running

    policy = config.under(source.reading(), vars(options))
    running.check_output(report, [*source.files, *map(policy._options.get, ("families", "pin"))])
    task = Fit(running.read_for_a_fit(source, policy), **policy._fit_options())
    result = running.run(task, gateway, job)
    running.write_page(result, report, source.name())
    running.print_result(result, style)
    running.print_warnings(result)


@with_groups
def audit(
    *,
    source: VoteFiles,
    options: AuditOptions,
    style: FormatFlag = Format.TABLE,
    report: ReportFlag = None,
    gateway: GatewayFlags,
    job: JobFlags,
) -> None:
    """Measure each judge's biases and reliability.

    If the votes have a voter column, it also lists the voters who disagree with the rest, or who
    favour a side or a model.
    """
    from evenhand._api.tasks import Audit
    from evenhand._cli import running

    running.check_output(report, [*source.files, options.families])
    result = running.run(Audit(source.read(), **vars(options)), gateway, job)
    running.write_page(result, report, source.name())
    running.print_result(result, style)
    running.print_warnings(result)


@with_groups
def arbitrate(
    *,
    source: VoteFiles,
    options: ArbitrateOptions,
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the verdicts to this file, as votes that `evenhand fit` can read.",
        ),
    ] = None,
    style: FormatFlag = Format.TABLE,
    gateway: GatewayFlags,
    job: JobFlags,
) -> None:
    """Combine several judges' votes into one verdict per pair.

    With --families, a judge counts for less on a pair in which one model is of its own family. The
    votes need a prompt_id column.
    """
    import json
    from dataclasses import asdict

    from evenhand._api.tasks import Arbitrate
    from evenhand._cli import running
    from evenhand._files.write.vote_files import check_votes_path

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
