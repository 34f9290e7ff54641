"""Runs a call that may never return, as none does while the database is frozen."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar, TypeVarTuple

from evenhand._core.errors import UnavailableError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def in_background(function: Callable[[*Arguments], T], *arguments: *Arguments) -> Future[T]:
    """Starts it in a daemon thread. A `ThreadPoolExecutor` would keep the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="sql", daemon=True).start()
    return future


def within(seconds: float, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Its result, unless that takes longer than `seconds`. The call itself then goes on."""
    running = in_background(function, *arguments)
    if not wait([running], seconds).done:
        raise no_answer()
    return running.result()


def no_answer() -> UnavailableError:
    return UnavailableError("the database did not answer", "STORE_UNAVAILABLE")
