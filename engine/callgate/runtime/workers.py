"""Threads for handlers, and an event loop for async handlers of sync hosts.

Unlike `ThreadPoolExecutor`'s, these threads are daemons and are not capped, so a stuck handler holds up
neither other tools nor the interpreter's exit. Concurrency limits bound how many there are.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import Any

from callgate.forks import forget_on_fork

_RETIRE_AFTER = 60
_STUCK_AFTER = 0.25
_ISOLATION_SECONDS = 60


class _Pool:
    def forget(self) -> None:
        self.idle: dict[_Worker, bool] = {}
        self.loop: asyncio.AbstractEventLoop | None = None
        self.lock = threading.Lock()
        self.is_loop_blocked = False
        self.isolated_until: dict[str, float] = {}  # by the name of a tool that has blocked the loop


_pool = _Pool()
forget_on_fork(_pool)


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="callgate-handler", daemon=True)
        self.jobs: SimpleQueue[tuple[Callable[[], None], Callable[[], None]]] = SimpleQueue()

    def run(self) -> None:
        while True:
            try:
                work, then = self.jobs.get(timeout=_RETIRE_AFTER)
            except Empty:
                if _pool.idle.pop(self, None):  # otherwise it has just been picked
                    return
                continue
            work()
            _pool.idle[self] = True  # before anyone is told, so that their next call finds this thread
            try:
                then()
            except Exception as error:  # it may already have its next job
                logging.getLogger("callgate").error("a late finish was lost: %s", type(error).__qualname__)
            del work, then


def submit(work: Callable[[], None], then: Callable[[], None] = lambda: None) -> None:
    """`work` must not raise, and `then` must be quick. Raises RuntimeError if no thread can be started."""
    try:
        worker, _ = _pool.idle.popitem()
    except KeyError:
        worker = _Worker()
        worker.start()
    worker.jobs.put((work, then))


def run_coroutine[T](coroutine: Coroutine[Any, Any, T], tool_name: str) -> T:
    """Run `coroutine`, which must not raise, and wait for its result.

    It runs on one shared loop, so that handlers can share clients and locks. While that is blocked, or if
    this tool has lately blocked it, it runs on a private loop on this thread.
    """
    if _pool.is_loop_blocked or time.monotonic() < _pool.isolated_until.get(tool_name, 0):
        return asyncio.run(coroutine)
    loop, claim, started = _get_shared_loop(), threading.Lock(), threading.Event()
    finished: SimpleQueue[asyncio.Task[T]] = SimpleQueue()

    async def run_if_unclaimed() -> T | None:
        if not claim.acquire(blocking=False):
            return None
        started.set()
        return await coroutine

    def start_task() -> None:
        task: asyncio.Task[Any] = loop.create_task(run_if_unclaimed(), name=tool_name)
        task.add_done_callback(finished.put)
        tasks.append(task)

    tasks: list[asyncio.Task[T]] = []  # a loop holds its tasks only weakly
    loop.call_soon_threadsafe(start_task)
    if started.wait(_STUCK_AFTER) or not claim.acquire(blocking=False):
        return finished.get().result()
    if blocking_task := asyncio.current_task(loop):
        _pool.isolated_until[blocking_task.get_name()] = time.monotonic() + _ISOLATION_SECONDS
    _pool.is_loop_blocked = True
    loop.call_soon_threadsafe(setattr, _pool, "is_loop_blocked", False)
    return asyncio.run(coroutine)


def _get_shared_loop() -> asyncio.AbstractEventLoop:
    with _pool.lock:
        if _pool.loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="callgate-loop", daemon=True).start()
            _pool.loop = loop
        return _pool.loop
