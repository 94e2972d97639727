"""Runs a Python check, sync or async, from either kind of host. What it raises is its answer."""

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from time import monotonic
from weakref import WeakValueDictionary

from callgate.admission.ticket import Ticket
from callgate.checks.python import BoundCheck
from callgate.runtime.executor import FairExecutor

_MAX_THREADS = 32
_executors: WeakValueDictionary[tuple[BoundCheck, str | None], FairExecutor] = WeakValueDictionary()


async def _within(seconds: float, answer: Awaitable[object]) -> object:
    async with asyncio.timeout(seconds):
        return await answer


def run_check(check: BoundCheck, ticket: Ticket) -> object:
    try:
        answer = check.start(ticket.arguments, ticket.caller)
        if inspect.isawaitable(answer):
            with ThreadPoolExecutor(1) as thread:  # this one may already have a running loop
                work = _within(ticket.timeout, answer)
                return thread.submit(copy_context().run, asyncio.run, work).result()
        return answer
    except Exception as error:
        return error


async def _run_sync_check(check: BoundCheck, ticket: Ticket) -> object:
    """Each tool and tenant has its own threads, so that a slow check delays no other's calls."""
    key = (check, ticket.caller.tenant)
    executor = _executors.get(key) or _executors.setdefault(key, FairExecutor(_MAX_THREADS))
    deadline = monotonic() + ticket.timeout
    arguments, caller = ticket.arguments, ticket.caller
    return await executor.run(
        lambda: monotonic() < deadline and check.start(arguments, caller), key=caller.id
    )


async def arun_check(check: BoundCheck, ticket: Ticket) -> object:
    try:
        async with asyncio.timeout(ticket.timeout):
            if check.is_async:
                answer = check.start(ticket.arguments, ticket.caller)
            else:  # it may block
                answer = await _run_sync_check(check, ticket)
            return await answer if inspect.isawaitable(answer) else answer
    except Exception as error:
        return error
