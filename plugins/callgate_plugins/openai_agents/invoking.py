"""Calling an SDK tool so that a failure is an exception. The SDK turns most of them into results."""

from contextvars import ContextVar
from copy import copy
from typing import Any

from agents import FunctionTool, ModelBehaviorError
from agents.agent_tool_state import (
    _questions_to_offer,
    get_agent_tool_state_scope,
    peek_agent_tool_run_result,
)
from agents.mcp._compat import result_is_error
from agents.tool import _SYNC_FUNCTION_TOOL_MARKER, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from callgate import ToolError
from callgate.plugin import Paused
from callgate_plugins.common.mcp_errors import failure
from callgate_plugins.common.threads import to_its_end

_mcp_results: ContextVar[list[Any]] = ContextVar("callgate.mcp_results")


class _WatchedCall:
    """Stands in for an MCP server's `call_tool`, since the SDK drops the `isError` of its result."""

    def __init__(self, call_tool: Any) -> None:
        self.__wrapped__ = call_tool

    async def __call__(self, *args: Any, **options: Any) -> Any:
        result = await self.__wrapped__(*args, **options)
        _mcp_results.get([]).append(result)
        return result


async def invoke(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> Any:
    server: Any = tool._mcp_server_ref and tool._mcp_server_ref()
    if server and not isinstance(server.call_tool, _WatchedCall):
        server.call_tool = _WatchedCall(server.call_tool)
    results: list[Any] = []
    _mcp_results.set(results)  # each attempt is a task of its own
    context.tool_arguments = arguments
    raising = set_function_tool_failure_error_function(copy(tool), None).on_invoke_tool
    work = raising(context, arguments)
    try:
        value = await (to_its_end(work) if getattr(raising, _SYNC_FUNCTION_TOOL_MARKER, False) else work)
    except ModelBehaviorError as error:
        if str(error).split(":")[0] == f"Invalid JSON input for tool {context.tool_name}":
            raise ToolError(f"These arguments do not fit the parameters of {tool.name}.") from error
        raise
    if server and results and result_is_error(results[-1]):
        raise failure("\n".join(part.text for part in results[-1].content if part.type == "text"))
    if tool._is_agent_tool and context.tool_call:
        nested = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
        if _questions_to_offer(nested):
            raise Paused
    return value
