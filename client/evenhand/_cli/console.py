"""Messages, progress and exit codes. Everything but results goes to stderr."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from evenhand._core.text import printable

QUIET_SECONDS = 5.0


class ExitCode(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    FAILURE = 4


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        say(label + record.getMessage())


def log_to_stderr() -> None:
    log = logging.getLogger("evenhand")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)


@contextmanager
def progress(first_stage: str) -> Iterator[Callable[[str, float], None]]:
    """Yields a callback that draws a bar in a terminal, and elsewhere prints every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
        console = Console(stderr=True, soft_wrap=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(first_stage, total=1)
            yield lambda stage, done: bar.update(task, description=printable(stage), completed=done)
        return
    last_line = time.monotonic()

    def report(stage: str, done: float) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > QUIET_SECONDS:
            say(f"Progress: {stage}" + (f", {done:.0%}" if done else ""))
            last_line = time.monotonic()

    yield report
