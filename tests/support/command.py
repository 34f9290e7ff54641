"""Runs the command in the test's own process, which spares it the import of torch."""

import io
import logging
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from evenhand._cli import main


def command(*arguments, stdin=""):
    words, log = list(map(str, arguments)), logging.getLogger("evenhand")
    before = log.handlers, log.propagate, log.level
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with (
        patch.object(sys, "argv", ["evenhand", *words]),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        redirect_stdout(io.StringIO()) as printed,
        redirect_stderr(io.StringIO()) as said,
    ):
        try:
            main()
        except SystemExit as end:
            return CompletedProcess(words, end.code or 0, printed.getvalue(), said.getvalue())
        finally:
            log.handlers, log.propagate = before[:2]
            log.setLevel(before[2])
            signal.signal(signal.SIGTERM, on_sigterm)
    raise AssertionError("the command did not exit")
