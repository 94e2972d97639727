"""Calling a FastMCP tool so that the engine hears how it really ended."""

import asyncio
from collections.abc import Awaitable
from traceback import walk_tb

import anyio
from fastmcp import exceptions
from fastmcp.tools.base import ToolResult

from callgate import ToolError

_NOT_STARTED = {
    exceptions.ValidationError: "The tool does not take these arguments.",
    exceptions.NotFoundError: "The server does not offer this tool.",
    exceptions.DisabledError: "The server does not offer this tool.",
    exceptions.AuthorizationError: "The server does not allow this call.",
}


async def invoke(work: Awaitable[ToolResult]) -> ToolResult:
    """Cancels AnyIO's way, which waits for a sync tool's thread, so the tool keeps its slot while it runs."""
    scope = anyio.CancelScope()

    async def scoped() -> ToolResult:
        with scope:
            return await work
        raise asyncio.CancelledError

    task = asyncio.create_task(scoped())
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        scope.cancel()
    try:
        return await task
    except Exception as error:
        failure = _failure(error)
    raise failure


def _failure(error: BaseException) -> BaseException:
    """The real failure. FastMCP turns a crash into a `ToolError`, which would say that nothing happened."""
    in_tool = False
    while True:
        if not in_tool and (
            texts := [text for kind, text in _NOT_STARTED.items() if isinstance(error, kind)]
        ):
            return ToolError(texts[0])
        *_, (raiser, _) = walk_tb(error.__traceback__)
        cause = error.__cause__
        if not (
            cause and cause.__traceback__ and raiser.f_globals.get("__name__", "").startswith("fastmcp.")
        ):
            return ToolError(str(error)) if isinstance(error, exceptions.ToolError) else error
        in_tool = in_tool or isinstance(error, exceptions.ToolError)
        error = cause
