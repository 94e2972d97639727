"""Letting calls finish before the process ends, and answering those that do not."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from callgate import Result

log = logging.getLogger("callgate.gateway")


STOPPING = Result(
    False, "tool_unavailable", "The gateway is stopping, and nothing ran. Call again shortly.", retry_after=1
)
CUT_SHORT = Result(
    False, "outcome_unknown", "The gateway stopped during this call, which may have run. Do not retry it."
)
_UNWIND = 1  # seconds for calls that were cut short to send their answers


class Work:
    """What is in flight: calls, through `run`, and anything else that is worth waiting for, `with work:`."""

    def __init__(self) -> None:
        self.draining = False
        self._count = 0
        self._calls: set[asyncio.Timeout] = set()
        self._idle = asyncio.Event()
        self._idle.set()

    def __enter__(self) -> None:
        self._count += 1
        self._idle.clear()

    def __exit__(self, *_: object) -> None:
        self._count -= 1
        if not self._count:
            self._idle.set()

    async def run[T](self, call: Awaitable[T]) -> T | None:
        """None if `finish` cut it short."""
        limit = asyncio.timeout(None)
        try:
            with self:
                async with limit:
                    self._calls.add(limit)
                    return await call
        except TimeoutError:
            if not limit.expired():
                raise
            return None
        finally:
            self._calls.discard(limit)

    async def drain(self, seconds: float) -> None:
        self.draining = True
        log.info("draining: calls in flight have %g s to finish", seconds)
        await self.finish(seconds)

    async def finish(self, seconds: float) -> None:
        """Calls that take longer are cut short now, while their transports can still carry an answer."""
        await self._wait_until_idle(seconds)
        if self._calls:
            log.warning("calls cut short: %d", len(self._calls))
            while self._calls:
                self._calls.pop().reschedule(0)
            await self._wait_until_idle(_UNWIND)

    async def _wait_until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._idle.wait()
