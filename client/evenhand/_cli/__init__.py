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
        bool,
        typer.Option(
            "--version", callback=_print_version, help="Print Evenhand's version and exit."
        ),
    ] = False,
) -> None:
    """Evenhand turns LLM judges' votes into leaderboards and release decisions.

    A vote says which of two models' answers a judge preferred. Evenhand measures the judges'
    biases, such as a taste for long answers, and removes them. Start with `evenhand fit
    VOTES.csv`, and add --help to any command to see its options.

    The exit code is 0 for success or a gate that passed, 1 for a gate that failed, 2 for bad
    input, 3 for an inconclusive gate, and 4 if the service or a job failed.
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
