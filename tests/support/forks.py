"""Runs the command in a fork of a process that has already imported the server.

Importing takes a worker two seconds and a gateway one, and the tests start over a hundred.
"""

import multiprocessing
import os
import sys
from contextlib import suppress

_CONTEXT = multiprocessing.get_context("forkserver")
# Not polars, whose threads would not survive a fork. Each fork imports pytest's main script.
_CONTEXT.set_forkserver_preload(
    [
        "evenhand._cli",
        "evenhand_server.serve.command",
        "evenhand_server.worker.command",
        "alembic.command",
        "psycopg",
        "pytest",
    ]
)


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, log, environment):
        self._process = _CONTEXT.Process(
            target=_run_command, args=(arguments, log, environment), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "the process never ended"
        return self.poll()


def _run_command(arguments, log, environment):
    from evenhand._cli import main

    with open(log, "ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["evenhand", *arguments]
    main()
