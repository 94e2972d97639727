"""Streams on which an MCP client only listens. They have no end of their own."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callgate_plugins.gateway.web.answers import Refused

RECHECK = 1.0  # seconds


def only_listens(scope: Scope) -> bool:
    is_subscription = (b"mcp-method", b"subscriptions/listen") in scope["headers"]
    return scope["path"] == "/mcp" and (scope["method"] == "GET" or is_subscription)


async def serve_while(
    check: Callable[[], Awaitable[object]], app: ASGIApp, scope: Scope, receive: Receive, send: Send
) -> None:
    """Once `check` refuses, `app` hears that the client has left, and the stream is ended."""
    unfinished = False

    async def receive_or_leave() -> Message:
        while True:
            try:
                async with asyncio.timeout(RECHECK):
                    return await receive()
            except TimeoutError:
                try:
                    await check()
                except Refused:
                    return {"type": "http.disconnect"}

    async def note_and_send(message: Message) -> None:
        nonlocal unfinished
        unfinished = message["type"] == "http.response.start" or message.get("more_body", False)
        await send(message)

    await app(scope, receive_or_leave, note_and_send)
    if unfinished:
        await send({"type": "http.response.body"})
