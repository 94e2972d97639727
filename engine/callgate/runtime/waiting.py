"""The two ways to wait, behind one interface, so that `run` and `arun` are the same coroutine.

`Blocking`'s methods never suspend, so a coroutine that uses it is run to its end by one `send`.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from callgate.admission.ticket import Flow, Settlement, Ticket
from callgate.runtime import workers
from callgate.runtime.attempt import Attempt, is_async
from callgate.runtime.driver import Driver


class Signal(Protocol):
    def set(self) -> None:
        """From any thread."""

    async def wait(self, seconds: float) -> None:
        """Until it is set, or for this long. It is then clear again."""


class Waiting(Protocol):
    inline: bool

    async def pause(self) -> None:
        """Lets a cancellation that is already on its way arrive."""

    def signal(self) -> Signal: ...
    async def sleep(self, seconds: float) -> None: ...
    async def admit(self, driver: Driver, ticket: Ticket) -> None: ...
    async def drive(self, driver: Driver, flow: Flow, ticket: Ticket) -> Any: ...
    async def settle(self, driver: Driver, settlement: Settlement) -> None: ...
    async def start(self, attempt: Attempt) -> None: ...


def run_blocking[T](work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking run was suspended")


def _on_a_worker(attempt: Attempt, loop: asyncio.AbstractEventLoop | None = None) -> None:
    context = copy_context()
    try:
        workers.submit(lambda: context.run(attempt.call, loop), attempt.finish)
    except RuntimeError as error:
        attempt.error = error
        attempt.finish()


class _ThreadSignal:
    def __init__(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if self._calls.empty():
            self._calls.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._calls.get(timeout=max(0, seconds))


class Blocking:
    def __init__(self, inline: bool) -> None:
        self.inline = inline

    async def pause(self) -> None:
        pass

    def signal(self) -> Signal:
        return _ThreadSignal()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def admit(self, driver: Driver, ticket: Ticket) -> None:
        driver.admit(ticket)

    async def drive(self, driver: Driver, flow: Flow, ticket: Ticket) -> Any:
        return driver.drive(flow, ticket)

    async def settle(self, driver: Driver, settlement: Settlement) -> None:
        driver.settle(settlement)

    async def start(self, attempt: Attempt) -> None:
        if self.inline and not is_async(attempt.handler):
            attempt.call()
            attempt.finish()
        else:
            _on_a_worker(attempt)


class _LoopSignal:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()

    def set(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._event.set)
        try:
            await self._event.wait()
        finally:
            timer.cancel()
            self._event.clear()


class Awaiting:
    inline = False

    async def pause(self) -> None:
        await asyncio.sleep(0)

    def signal(self) -> Signal:
        return _LoopSignal()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def admit(self, driver: Driver, ticket: Ticket) -> None:
        await driver.aadmit(ticket)

    async def drive(self, driver: Driver, flow: Flow, ticket: Ticket) -> Any:
        return await driver.adrive(flow, ticket)

    async def settle(self, driver: Driver, settlement: Settlement) -> None:
        await driver.asettle(settlement)

    async def start(self, attempt: Attempt) -> None:
        loop = asyncio.get_running_loop()
        if not is_async(attempt.handler):
            _on_a_worker(attempt, loop)
            return
        # Its own task, so that the answer is on time even if the handler resists cancellation.
        task = asyncio.Task(attempt.acall(), loop=loop, eager_start=True)
        try:
            if not attempt.done:
                await asyncio.sleep(0)  # a quick handler then needs no timer
        finally:
            if not attempt.done:
                attempt.interrupt = task.cancel
