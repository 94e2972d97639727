"""Frameworks run a sync tool on a thread, which goes on when the task that awaits it is cancelled."""

import asyncio
from collections.abc import Awaitable, Callable


async def to_its_end[T](work: Awaitable[T], on_thread: Callable[[], bool] = lambda: True) -> T:
    """Ignores cancellation while the tool is on a thread, so it keeps its slot and tells its outcome."""
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if not on_thread():
                task.cancel()
    return task.result()
