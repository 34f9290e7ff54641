"""`evenhand sample`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand._cli import options
from evenhand._cli.console import say
from evenhand._cli.groups import with_groups
from evenhand._core.errors import InputError
from evenhand._core.text import counted


@with_groups
def sample(
    *,
    source: options.VoteFiles,
    pairs: Annotated[
        int, Option(min=1, max=100_000, metavar="N", help="How many pairs of answers to draw.")
    ],
    output: Annotated[
        Path, Option(metavar="SHEET", help="The sheet to write, as an .xlsx or .csv file.")
    ],
    seed: Annotated[
        int, Option(help="The random seed that picks the pairs and the order of their answers.")
    ] = 0,
    strip_thinking: options.StripThinking = False,
) -> None:
    """Write a sheet of random pairs for people to label.

    Give the files of votes and of answers. The sheet does not show which model wrote which answer.
    To draw more pairs later, give the earlier sheet as one of the files.
    """
    from evenhand._cli.running import check_output
    from evenhand._files.votes.label_sheets import check_sheet_path, write_sheet
    from evenhand._files.votes.reading import open_tables, votes_in
    from evenhand._judges.label_sampling import draw

    check_output(output, source.files)
    check_sheet_path(output)
    if output.is_file() and _may_have_verdicts(output):
        raise InputError(
            f"{output} has been filled in, and would be lost; to draw more, give it as one of the "
            "files and name a new --output"
        )
    tables = open_tables(source.files, source.column_map())
    read = partial(
        votes_in, baseline=None, values=source.value_map(), criteria=source.criterion or ()
    )
    rows = draw(tables, pairs, seed, strip_thinking, read)
    write_sheet(rows, output)
    say(f"Wrote {counted(len(rows), 'pair')} to {output}")
    say("From the top down, put A, B, tie or both bad in the verdict column")


def _may_have_verdicts(path: Path) -> bool:
    """False only for an empty file, or for a sheet that is still just as it was drawn."""
    from evenhand._files.cells.headers import Headers
    from evenhand._files.cells.table import is_blank
    from evenhand._files.sources.opening import open_table
    from evenhand._files.votes.label_sheets import Row

    if not path.stat().st_size:
        return False
    table = open_table(path, Headers({}))
    is_filled = not all(is_blank(record.get("verdict")) for record in table.records())
    return is_filled or tuple(table.given) != Row._fields
