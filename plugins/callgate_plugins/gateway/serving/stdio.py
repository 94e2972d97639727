"""Serving one caller on standard input and output."""

import asyncio
import logging
import secrets
import signal
from contextlib import AsyncExitStack, suppress
from typing import Any

from mcp.server.stdio import stdio_server

from callgate import Caller
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.mcp_front import McpFront
from callgate_plugins.gateway.serving.signals import on_stop_signal
from callgate_plugins.gateway.serving.wire import Wire

log = logging.getLogger("callgate.gateway")

_GRACE = 1  # seconds for calls once input has ended; clients kill a server that lingers
_MOMENT = 0.05  # for a message to pass between the wire and its handler
# A closing terminal hangs up on the gateway but not on its servers, which have sessions of their own.
_HANG_UP = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []


async def serve_stdio(gateway: Gateway, caller: Caller) -> None:
    """Until input ends or a signal comes."""
    wire = Wire()
    signalled = asyncio.Event()
    heeded = [number for number in _HANG_UP if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    with on_stop_signal(signalled.set, *heeded):
        async with AsyncExitStack() as stack:
            if await _start_unless(signalled, gateway, stack):
                await _serve(gateway, caller, wire, signalled)
    wire.close()


async def _start_unless(signalled: asyncio.Event, gateway: Gateway, stack: AsyncExitStack) -> bool:
    """A client that tires of a slow server signals, and then kills, which would orphan that server."""
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as patience:
            waiting = asyncio.create_task(_expire(patience, signalled))
            try:
                await stack.enter_async_context(gateway)
            finally:
                waiting.cancel()
        return True
    return False


async def _expire(patience: asyncio.Timeout, signalled: asyncio.Event) -> None:
    await signalled.wait()
    patience.reschedule(0)


async def _serve(gateway: Gateway, caller: Caller, wire: Any, signalled: asyncio.Event) -> None:
    if not gateway.tools(caller):
        log.warning("a caller with the roles %s has no tools", list(caller.roles))
    front = McpFront(gateway, lambda _: caller, session=f"stdio-{secrets.token_hex(8)}")
    stopping = asyncio.create_task(_stop(gateway, front, wire, signalled))
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await front.run(incoming, outgoing, front.create_initialization_options())
    stopping.cancel()


async def _stop(gateway: Gateway, front: McpFront, wire: Wire, signalled: asyncio.Event) -> None:
    async def after_signal() -> None:
        await signalled.wait()
        await gateway.work.drain(gateway.settings.listen.drain)

    async def after_input() -> None:
        await wire.ended.wait()
        await asyncio.sleep(_MOMENT)
        await gateway.work.finish(_GRACE)

    ways = [asyncio.create_task(way()) for way in (after_signal, after_input)]
    await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
    front.listeners.close()
    await asyncio.sleep(_MOMENT)
    wire.stop_reading()
