"""Lets a caller follow a running solver's progress, and stop it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class StoppedError(Exception):
    """The solver was told to stop."""


@dataclass
class Monitor:
    """Shared with a solver. Another thread may read `stage` and `fraction`, and set `stopped`."""

    on_progress: Callable[[str, float], None] | None = None
    stage: str = "starting"
    fraction: float = 0.0
    stopped: bool = False

    def check(self) -> None:
        """Raise `StoppedError` if `stopped` has been set."""
        if self.stopped:
            raise StoppedError

    def report(self, stage: str, fraction: float = 0.0) -> None:
        """Check for a stop, record the stage and the share of it done, and call `on_progress`."""
        self.check()
        self.stage, self.fraction = stage, fraction
        if self.on_progress:
            self.on_progress(stage, fraction)


_current: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


@contextmanager
def monitored_by(monitor: Monitor) -> Iterator[None]:
    """Makes `check_for_stop` ask this monitor, in this thread."""
    token = _current.set(monitor)
    try:
        yield
    finally:
        _current.reset(token)


def check_for_stop() -> None:
    """`Monitor.check`, for the small functions that pass over every vote and take no monitor."""
    if monitor := _current.get():
        monitor.check()
