"""Runs the command in a fork of a process that has already imported the server.

Importing takes a worker two seconds and a gateway one, and the tests start over a hundred.
"""

import json
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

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


# Hands its streams and arguments to a fork, and ends as the fork does.
_STAND_IN = """
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(os.path.join(os.path.dirname(__file__), "socket"))
socket.send_fds(link, [b"."], [0, 1, 2])
link.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(int(link.makefile().read()))
"""


@contextmanager
def forked_command():
    """Yields words that a shell can run in place of `evenhand`, to start a second or two sooner."""
    if os.getenv("EVENHAND_TEST_FORKS") != "1":
        yield "command evenhand"
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener,
    ):
        (script := Path(folder, "stand_in.py")).write_text(_STAND_IN)
        threading.Thread(target=_accept_each, args=(listener,), daemon=True).start()
        try:
            yield f"{sys.executable} -S {script}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _accept_each(listener):
    with suppress(OSError):  # The listener was shut down.
        while True:
            link, _ = listener.accept()
            threading.Thread(target=_fork_for, args=(link,), daemon=True).start()


def _fork_for(link):
    with link:
        process = _CONTEXT.Process(target=_run_for_stand_in, args=(link,), daemon=True)
        process.start()
        process.join()
        link.sendall(str(process.exitcode).encode())


def _run_for_stand_in(link):
    from evenhand._cli import main

    for number, stream in enumerate(socket.recv_fds(link, 1, 3)[1]):
        os.dup2(stream, number)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, buffering=1, closefd=False) for number, mode in enumerate("rww")
    )
    arguments, folder, environment = json.loads(link.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["evenhand", *arguments]
    main()
