"""A daemon thread that lives only while it has work."""

import _thread
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from time import monotonic

_START_INTERVAL = 0.1  # seconds allowed for a new thread to take the lock, before another is started


class BackgroundThread:
    """`ensure_running` takes no lock, so a finalizer may call it, and an interrupt cannot disable it."""

    def __init__(self) -> None:
        self._running = Lock()
        self._next_start = 0.0

    def ensure_running(self, run_once: Callable[[], None], has_work: Callable[[], bool]) -> None:
        """`run_once` must not raise, and must take longer than 0.1 seconds."""
        if not self._running.locked() and monotonic() >= self._next_start:
            with suppress(RuntimeError):  # the interpreter is exiting, or out of threads
                _thread.start_new_thread(self._run, (run_once, has_work))
            self._next_start = monotonic() + _START_INTERVAL

    def _run(self, run_once: Callable[[], None], has_work: Callable[[], bool]) -> None:
        # Work is looked for after each release, so whatever was added while the lock was held is seen.
        while self._running.acquire(blocking=False):
            try:
                run_once()
            finally:
                self._running.release()
            if not has_work():
                return
