"""The `evenhand` command. Its modules import lazily, so that --help is quick."""

import io
import sys
import traceback
from typing import Annotated

import typer

from evenhand._cli import analysis, board, forward, gate, judge, losses, policy, sample, service
from evenhand._cli.console import ExitCode, log_to_stderr, say
from evenhand._cli.repeats import SingleFlagCommand
from evenhand._core.errors import EvenhandError, InputError, MissingDependencyError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"evenhand {version('evenhand')}")
        raise typer.Exit


@app.callback()
def _evenhand(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Leaderboards from LLM-judge votes, with the judges' biases measured and removed.

    Exit codes: 0 done or gate passed, 1 gate failed, 2 bad input, 3 gate inconclusive,
    4 service or job failure.
    """


for _command in (
    analysis.fit,
    gate.gate,
    policy.init,
    losses.losses,
    analysis.audit,
    analysis.arbitrate,
    judge.judge,
    sample.sample,
    service.serve,
    service.worker,
    service.jobs,
    service.watch,
    service.workers,
):
    app.command(cls=SingleFlagCommand)(_command)
app.command(cls=forward.DiscreetCommand)(forward.forward)
app.add_typer(board.app, name="board")


def main() -> None:
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # For a terminal that cannot show every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="evenhand")
    except EvenhandError as error:
        say(f"error: {error}")
        is_input = isinstance(error, InputError | MissingDependencyError)
        sys.exit(ExitCode.BAD_INPUT if is_input else ExitCode.FAILURE)
    except Exception:  # Python's own exit code, 1, would read as a failed gate.
        traceback.print_exc()
        sys.exit(ExitCode.FAILURE)
