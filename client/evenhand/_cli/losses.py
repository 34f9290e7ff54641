"""`evenhand losses`."""

from typing import Annotated

from typer import Option

from evenhand._cli.console import say
from evenhand._cli.groups import with_groups
from evenhand._cli.options import Format, FormatFlag, ReportFlag, VoteFiles
from evenhand._cli.policy import PolicyFlags
from evenhand._core.tasks.options import SelectionOptions


@with_groups
def losses(
    *,
    source: VoteFiles,
    candidate: Annotated[
        str, Option(metavar="MODEL", help="The model whose losses you want to read.")
    ],
    baseline: Annotated[
        str, Option(metavar="MODEL", help="The model that the candidate was compared with.")
    ],
    limit: Annotated[
        int, Option(min=1, metavar="N", help="Show at most this many prompts in each category.")
    ] = 10,
    selection: SelectionOptions,
    config: PolicyFlags,
    style: FormatFlag = Format.TABLE,
    report: ReportFlag = None,
) -> None:
    """Show the prompts on which a candidate loses most clearly.

    Both answers and the judges' reasons are shown, if the files have them.
    """
    from evenhand._api.losses import losses as find_losses
    from evenhand._cli import running
    from evenhand._render.loss_cases import print_losses
    from evenhand._render.terminal import console_for

    running.check_output(report, source.files)
    # The policy's window and exclusions apply, so that these are the votes that its gate used.
    options = config.under(vars(selection))._options
    found = find_losses(
        source.files,
        candidate=candidate,
        baseline=baseline,
        limit=limit,
        columns=source.column_map(),
        values=source.value_map(),
        criterion=source.criterion or (),
        **{name: options.get(name) for name in vars(selection)},
    )
    running.write_page(found, report, source.name())
    if style == Format.JSON:
        print(found.to_json())
    elif style == Format.CSV:
        running.print_csv(found._table())
        if found.left_out:
            say(found.left_out)
    else:
        print_losses(console_for(), found)
