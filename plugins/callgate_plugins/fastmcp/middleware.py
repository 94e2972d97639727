"""The hooks that FastMCP calls."""

import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from fastmcp import Context
from fastmcp.server.dependencies import bind_request_context, get_access_token, get_context
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.middleware.authorization import _requested_version
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.tools.base import InputRequiredToolResult, RawStructuredToolResult, Tool, ToolResult
from fastmcp.utilities.tasks import TASKS_EXTENSION_ID
from mcp import MCPError
from mcp_types import (
    INTERNAL_ERROR,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsRequest,
)

from callgate import Call, Caller, Engine
from callgate.plugin import find_session_reader
from callgate_plugins.common.context import CallerSource, SessionSource, find_caller, find_session
from callgate_plugins.common.retyping import check_convertible
from callgate_plugins.fastmcp.invoking import invoke
from callgate_plugins.mcp import Claims, answer, keeps_output_schema, named_session
from callgate_plugins.mcp.calls import Reply
from callgate_plugins.mcp.identity import Request

_ADVICE = "give the server auth=, or pass caller=Caller(...) to CallgateMiddleware"
_running: ContextVar[object] = ContextVar("callgate.fastmcp", default=None)  # whose tool this task runs


class CallgateMiddleware(Middleware):
    """Puts every tool of a server behind an engine, mounted and proxied ones too. Add it first.

    - `caller`: a `Caller`, a function of FastMCP's `Context`, or the `Claims` to read from the verified
      access token, which is the default.
    - `session`: a name, or a function of the `Context`. By default a call over HTTP has no session id.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        caller: CallerSource | Claims = None,
        session: SessionSource = None,
    ) -> None:
        self._engine, self._caller, self._session = engine, caller or Claims(), session
        # Only where the policy needs an id, since marks then do not outlast a restart.
        self._stdio_session = f"stdio-{secrets.token_hex(8)}" if find_session_reader(engine.policy) else None

    async def on_list_tools(
        self,
        context: MiddlewareContext[ListToolsRequest],
        call_next: CallNext[ListToolsRequest, Sequence[Tool]],
    ) -> Sequence[Tool]:
        engine, caller = self._engine, self._find_caller(get_context())
        return [
            tool
            if keeps_output_schema(engine, tool.name)
            else tool.model_copy(update={"output_schema": None})
            for tool in await call_next(context)
            if engine.may_use(tool.name, caller)
        ]

    async def on_call_tool(
        self,
        context: MiddlewareContext[CallToolRequestParams],
        call_next: CallNext[CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        ctx, message = get_context(), context.message
        caller = self._find_caller(ctx)
        # A call that one tool makes to another has no round of its own with the client.
        request = None if _running.get() is self else _request(ctx)
        session = find_session(self._session, ctx, self._stdio_session if ctx.transport == "stdio" else None)
        call_id = ctx.request_context.request_id if ctx.request_context else None
        natives: list[tuple[Reply, ToolResult]] = []

        async def dispatch(arguments: dict[str, Any], seen: Request | None) -> Reply:
            _running.set(self)
            await _check_types(ctx, message, arguments)
            # A tool reads its input responses from the request, where it must not find the approval's.
            with bind_request_context(seen) if seen and seen is not request else nullcontext():
                judged = {"arguments": arguments, "input_responses": ctx.input_responses}
                native = await invoke(call_next(context.copy(message=message.model_copy(update=judged))))
            reply = _to_mcp(native)
            natives.append((reply, native))
            return reply

        call = Call(message.name, message.arguments, session, call_id)
        reply = await answer(self._engine, call, caller, request, dispatch)
        return next((native for sent, native in natives if sent is reply), None) or _from_mcp(reply)

    def _find_caller(self, ctx: Context) -> Caller:
        self._check_setup(ctx)
        if not isinstance(self._caller, Claims):
            return find_caller(self._caller, ctx, None, _ADVICE)
        token = get_access_token()
        if token is None:
            raise MCPError(INTERNAL_ERROR, f"callgate needs a Caller, and found no access token: {_ADVICE}")
        try:
            return self._caller.caller(token)
        except ValueError as error:
            raise MCPError(INTERNAL_ERROR, f"callgate needs a Caller, but {error}") from None

    def _check_setup(self, ctx: Context) -> None:
        """A middleware is not told when it is added, so each request checks for ways around it."""
        if TASKS_EXTENSION_ID in ctx.fastmcp._extensions:
            raise MCPError(INTERNAL_ERROR, "callgate cannot bound background tasks: remove that extension")
        for other in ctx.fastmcp.middleware:
            if other is self:
                return
            if isinstance(other, ResponseCachingMiddleware):
                cause = f"{type(other).__name__} answers calls itself: add CallgateMiddleware before it"
                raise MCPError(INTERNAL_ERROR, cause)


def client_session(ctx: Context) -> str | None:
    """For `session=`: the one that a trusted client names, in `_meta` or a header."""
    request = _request(ctx)
    return named_session(request) if request else None


def _request(ctx: Context) -> Request | None:
    return ctx.request_context._srctx if ctx.request_context else None


async def _check_types(ctx: Context, message: CallToolRequestParams, arguments: dict[str, Any]) -> None:
    if tool := await ctx.fastmcp.get_tool(message.name, _requested_version(message.meta)):
        check_convertible(arguments, tool.parameters, tool.parameters)


def _to_mcp(result: ToolResult) -> Reply:
    if isinstance(result, InputRequiredToolResult):
        return result.input_required
    return CallToolResult(
        content=result.content,
        structured_content=result.structured_content,
        is_error=result.is_error,
        _meta=result.meta,
    )


def _from_mcp(reply: Reply) -> ToolResult:
    if isinstance(reply, InputRequiredResult):
        return InputRequiredToolResult(reply)
    kind = ToolResult if isinstance(reply.structured_content, dict | None) else RawStructuredToolResult
    return kind(reply.content, reply.structured_content, reply.meta, reply.is_error)
