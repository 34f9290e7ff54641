"""Runs each judge's calls on its own threads, so that one judge cannot hold up another."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from evenhand._judges.endpoints import CallFailedError, JudgeBrokenError, PairRefusedError

log = logging.getLogger("evenhand")
FAILURES_IN_A_ROW = 5


class Lane:
    """Calls go one at a time until one works, so a wrong key or parameter costs one request."""

    def __init__(self, calls: Iterable[Callable[[], None]], concurrency: int) -> None:
        self._waiting, self._concurrency = deque(calls), concurrency
        self.total, self.done = len(self._waiting), 0
        self.stopped: str | None = None
        self.crash: Exception | None = None
        self._failures, self._proven, self._lock = 0, threading.Event(), threading.Lock()

    def start(self) -> list[threading.Thread]:
        threads = [
            threading.Thread(target=partial(self._work, leads=not number), daemon=True)
            for number in range(min(self._concurrency, self.total))
        ]
        for thread in threads:
            thread.start()
        return threads

    def stop(self, why: str | None = None) -> None:
        self.stopped = self.stopped or why
        self._waiting.clear()

    def _work(self, leads: bool) -> None:
        if not leads:
            self._proven.wait()
        try:
            while True:
                try:
                    call = self._waiting.popleft()
                except IndexError:
                    return
                self._attempt(call)
        except Exception as error:
            self.crash = error
            self.stop()
        finally:
            self._proven.set()

    def _attempt(self, call: Callable[[], None]) -> None:
        failure = None
        try:
            call()
            self._proven.set()
        except JudgeBrokenError as error:
            self.stop(str(error))
        except CallFailedError as error:
            failure = None if isinstance(error, PairRefusedError) else error
        with self._lock:
            self.done += 1
            self._failures = self._failures + 1 if failure else 0
            if self._failures >= FAILURES_IN_A_ROW:
                self.stop(f"{FAILURES_IN_A_ROW} calls in a row failed; the last: {failure}")


def run_lanes(lanes: Sequence[Lane], report: Callable[[str, float], None]) -> None:
    threads = [thread for lane in lanes for thread in lane.start()]
    total = sum(lane.total for lane in lanes)
    try:
        while any(thread.is_alive() for thread in threads):
            done = sum(lane.done for lane in lanes)
            report(f"{done:,} of {total:,} calls", done / total)
            time.sleep(0.02)
    except KeyboardInterrupt:
        log.warning("Waiting for the calls in flight, which are paid for; Ctrl-C again drops them")
        raise
    finally:
        for lane in lanes:
            lane.stop()
        for thread in threads:
            thread.join()
    for lane in lanes:
        if lane.crash:
            raise lane.crash
