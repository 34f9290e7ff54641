"""Keeps a child process running for as long as the service runs."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

log = logging.getLogger(__name__)
RESTART_SECONDS = 1.0


class Child:
    def __init__(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> None:
        tether = Path(__file__).with_name("tether.py")
        self.name, self._environment = name, {**os.environ, **variables}
        self._command = [sys.executable, "-I", "-S", str(tether), str(os.getpid()), *command]
        self.start()

    def start(self) -> None:
        # In its own session, so that Ctrl-C reaches only the parent, which stops them in order.
        self.process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )


@asynccontextmanager
async def supervised(children: Sequence[Child], hurry: asyncio.Event | None) -> AsyncIterator[None]:
    """Restarts children that die. On exit, terminates them, or kills them once `hurry` is set."""
    watch = asyncio.create_task(_restart(children))
    try:
        yield
    finally:
        watch.cancel()
        for child in children:
            child.process.terminate()
        while running := [child for child in children if child.process.poll() is None]:
            if hurry and hurry.is_set():
                for child in running:
                    child.process.kill()
            await asyncio.sleep(0.05)


async def _restart(children: Sequence[Child]) -> None:
    while True:
        await asyncio.sleep(RESTART_SECONDS)
        for child in children:
            if (status := child.process.poll()) is not None:
                log.warning("%s exited with status %d; starting another", child.name, status)
                child.start()
