"""Blocking work for async callers, on callgate's own threads: the loop's default executor may be full."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from itertools import count
from threading import Lock
from typing import Any

from callgate.forks import forget_on_fork
from callgate.runtime import workers
from callgate.state.plan import PATIENCE

type _Job = Callable[[], None]

_MAX_INLINE_BYTES = 16 * 1024
_BYTES_PER_ITEM = 64  # an item costs about as much time as this much text
_SCALARS = frozenset({int, float, bool, type(None)})


def is_small(value: Any) -> bool:
    """Whether `value` can be parsed, validated or redacted without noticeably delaying an event loop."""
    size, worklist = 0, [value]
    for item in worklist:
        cls = type(item)
        if cls is str or cls is bytes:
            size += len(item)
        elif cls is dict or cls is list or cls is tuple:
            size += _BYTES_PER_ITEM * len(item)
            if size <= _MAX_INLINE_BYTES:
                worklist += item.values() if cls is dict else item
        elif cls not in _SCALARS:
            return False
    return size <= _MAX_INLINE_BYTES


def _resolve_future(future: asyncio.Future[Any], outcome: object) -> None:
    if not future.done():
        future.set_result(outcome)


class FairExecutor:
    """Takes jobs from each tenant in turn, and within a tenant from each key in turn."""

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        forget_on_fork(self)

    def forget(self) -> None:
        self._queues: dict[Hashable, dict[Hashable, deque[_Job]]] = {}
        self._thread_count = 0
        self._lock = Lock()

    async def run[T](
        self,
        function: Callable[[], T],
        tenant: Hashable = None,
        key: Hashable = None,
        on_abandoned: Callable[[], None] | None = None,
    ) -> T:
        """Return `function()`. If the caller is cancelled it still runs, and `on_abandoned` follows it."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
        context, arrivals = copy_context(), count()

        def run_job() -> None:
            outcome: tuple[Any, BaseException | None]
            try:
                outcome = (context.run(function), None)
            except BaseException as error:
                outcome = (None, error)
            if next(arrivals) and on_abandoned:
                on_abandoned()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(_resolve_future, future, outcome)

        self._submit(run_job, tenant, key)
        try:
            result: T
            result, error = await future
        except BaseException:
            if next(arrivals) and on_abandoned:
                on_abandoned()
            raise
        if error:
            raise error
        return result

    def finish(self) -> None:
        """Wait for the jobs that are queued or running, for at most two store timeouts."""
        deadline = time.monotonic() + 2 * PATIENCE
        while (self._queues or self._thread_count) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _submit(self, job: _Job, tenant: Hashable, key: Hashable) -> None:
        with self._lock:
            if jobs := self._queues.get(tenant, {}).get(key):
                jobs.append(job)
            else:  # no queue is ever empty, even if an interrupt comes here
                jobs = deque([job])
                if tenant in self._queues:
                    self._queues[tenant][key] = jobs
                else:
                    self._queues[tenant] = {key: jobs}
            if self._thread_count >= self._max_threads:
                return
        try:
            workers.submit(self._drain)
        except RuntimeError:  # no thread can be started
            self._drain()

    def _drain(self) -> None:
        with self._lock:
            if self._thread_count >= self._max_threads:
                return
            self._thread_count += 1
        while job := self._take_job():
            job()

    def _take_job(self) -> _Job | None:
        with self._lock:
            if not self._queues:
                self._thread_count -= 1
                return None
            tenant = next(iter(self._queues))
            queues = self._queues.pop(tenant)
            key = next(iter(queues))
            jobs = queues.pop(key)
            job = jobs.popleft()
            if jobs:
                queues[key] = jobs
            if queues:
                self._queues[tenant] = queues
            return job


_shared_executor = FairExecutor(max_threads=32)


async def run_in_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, for a call that waits for the store."""
    return await _shared_executor.run(lambda: function(*args, **kwargs))
