"""One try at a handler, and what the handler can learn about it."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from time import perf_counter
from types import AsyncGeneratorType, FunctionType, GeneratorType, MethodType
from typing import Any

from msgspec import Struct

from callgate.admission.ticket import Ticket
from callgate.calls import Call, Caller
from callgate.checks.identity import text_digest
from callgate.runtime.workers import run_coroutine

type Handler = Callable[..., Any]
_FINISHED = frozenset({type(None), str, dict, list})  # asking `isawaitable` is slow


class Running:
    """What `current()` tells a handler."""

    __slots__ = ("_ends", "_stopped", "_ticket", "attempt")

    def __init__(self, ticket: Ticket, attempt: int, ends: float) -> None:
        self._ticket, self._ends = ticket, ends
        self._stopped = False
        self.attempt = attempt

    @property
    def call(self) -> Call:
        return self._ticket.call

    @property
    def caller(self) -> Caller:
        return self._ticket.caller

    @property
    def remaining(self) -> float:
        """Seconds left for this attempt; pass it to your client as its timeout."""
        return max(0, self._ends - perf_counter())

    @property
    def deadline(self) -> float:
        """When this attempt must end, as a Unix time."""
        return time.time() + self._ends - perf_counter()

    @property
    def cancelled(self) -> bool:
        """Nobody is waiting any more. Stop, by raising."""
        return self._stopped or perf_counter() >= self._ends

    @property
    def idempotency_key(self) -> str:
        """For the backend. The same for every attempt and, if the call has a key, for every run of it."""
        ticket = self._ticket
        keys = ticket.effect["keys"] if ticket.effect else ()
        if keys:
            return text_digest(keys[0][0], ticket.digest)[:32]
        given = ticket.call.idempotency_key
        return text_digest(ticket.caller.key, str(given) if given else ticket.id, ticket.digest)[:32]


_current: ContextVar[Running | None] = ContextVar("callgate.current", default=None)


def current() -> Running:
    """The call that this handler is serving."""
    if (running := _current.get()) is None:
        raise RuntimeError("current() works only in a handler that engine.run or arun started")
    return running


def is_async(handler: Handler) -> bool:
    if type(handler) in (FunctionType, MethodType) and hasattr(handler, "__code__"):
        return bool(handler.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)


def _only_yields(handler: Handler) -> bool:
    return inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler)


class _Raised(Struct):
    """Carries an exception out of a task, where SystemExit would stop the whole loop."""

    error: BaseException


class Attempt:
    """It ends once, with `value` or `error`, whether or not anybody is still waiting for it."""

    value: Any = None
    error: BaseException | None = None
    done = False
    started = False
    overran = False  # it ended after it was told to stop, so what it returned may be partial
    interrupt: Callable[[], object] | None = None  # set while there is a task to cancel
    _has_returned = False
    _loop: asyncio.AbstractEventLoop | None = None  # the one that runs the handler

    def __init__(self, handler: Handler, arguments: dict[str, Any], running: Running) -> None:
        self.handler, self._arguments, self.running = handler, arguments, running
        self._listeners: deque[Callable[[], object]] = deque()

    def is_running(self) -> bool:
        """Whether the handler's own code may still act. No interrupt can leave this true."""
        return self.started and not self._has_returned and not (self._loop and self._loop.is_closed())

    def stop(self) -> None:
        self.running._stopped = True
        if self.interrupt:
            with suppress(RuntimeError):  # its loop has closed
                self.interrupt()

    def when_done(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)
        if self.done:
            self._tell()

    def finish(self) -> None:
        self.overran = self.running.cancelled
        self.done = True
        self._tell()

    def _tell(self) -> None:
        while self._listeners:
            try:
                listener = self._listeners.popleft()
            except IndexError:  # another thread took the last
                return
            listener()

    def call(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """On this thread. An awaitable goes to `loop`, or without one to the shared loop."""
        previous = _current.get()  # not a token, which an interrupt could lose
        try:
            _current.set(self.running)
            if is_async(self.handler):
                self.value = self._wait_on_loop(self._start, loop)
            else:
                value = self.value = self._start()
                if type(value) not in _FINISHED and inspect.isawaitable(value):
                    self.value = self._wait_on_loop(lambda: value, loop)
        except BaseException as error:
            self.error = error
        finally:
            self._has_returned = True
            _current.set(previous)

    def _wait_on_loop(
        self, start: Callable[[], Awaitable[Any]], loop: asyncio.AbstractEventLoop | None
    ) -> Any:
        coroutine = self._interruptibly(start)
        if loop:
            value = asyncio.run_coroutine_threadsafe(coroutine, loop).result()
        else:
            value = run_coroutine(coroutine, self.running.call.name)
        if isinstance(value, _Raised):
            raise value.error
        return value

    async def acall(self) -> None:
        """As a task of its own."""
        _current.set(self.running)
        self._loop = asyncio.get_running_loop()
        try:
            self.value = await self._start()
        except BaseException as error:
            self.error = error
        self._has_returned = True
        self.finish()

    def _start(self) -> Any:
        self.started = True  # before `_stopped` is read: whoever stops it sets that, and then reads this
        if self.running._stopped:
            self.started = False
            raise asyncio.CancelledError
        try:
            value = self.handler(**self._arguments)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None and not self._fits():
                self.started = False
            raise
        if type(value) in (GeneratorType, AsyncGeneratorType) and _only_yields(self.handler):
            self.started = False
            raise TypeError("a handler must return its result, not yield it")
        return value

    def _fits(self) -> bool:
        try:
            inspect.signature(self.handler, follow_wrapped=False).bind(**self._arguments)
        except TypeError:
            return False
        except ValueError:  # a built-in with no signature; it may have run
            return True
        return True

    async def _interruptibly(self, start: Callable[[], Awaitable[Any]]) -> Any:
        task = asyncio.current_task()
        assert task is not None
        loop = self._loop = task.get_loop()
        self.interrupt = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            awaitable = start()
            if self.running._stopped:
                task.cancel()
            return await awaitable
        except BaseException as error:
            return _Raised(error)
