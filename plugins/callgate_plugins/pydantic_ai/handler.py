"""A Pydantic AI tool as a callgate handler: what it returns and raises, in the engine's terms."""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, SkipToolExecution, ToolFailed
from pydantic_ai.messages import is_multi_modal_content
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from callgate import current
from callgate.plugin import Paused
from callgate_plugins.common.mcp_errors import failure
from callgate_plugins.common.threads import to_its_end
from callgate_plugins.pydantic_ai.arguments import validate

_MCP_INVALID_PARAMS = -32602


@dataclass
class ToolHandler:
    """Serves one call. The engine gets a result as data; `native` has each attempt's as the tool gave it."""

    toolset: AbstractToolset[Any]
    name: str
    tool: ToolsetTool[Any]
    ctx: RunContext[Any]
    filtered: bool  # the policy has `output` for this tool
    judged: dict[str, Any] = field(default_factory=dict)
    native: dict[int, Any] = field(default_factory=dict)

    async def __call__(self, /, **judged: Any) -> Any:
        self.judged = judged
        try:
            value = await self._run(validate(self.tool, judged, self.ctx.validation_context))
        except ApprovalRequired as pause:
            raise Paused from pause
        except CallDeferred as deferral:  # the host now does the work, so the call counts as made
            self.native[current().attempt] = deferral
            return None
        except SkipToolExecution as skip:
            value = skip.result
        except (ModelRetry, ToolFailed) as error:
            raise _failure_behind(error) or failure(error.message) from error
        self.native[current().attempt] = value
        if not isinstance(value, ToolReturn):
            return _without_files(value)
        if self.filtered and value.content:
            return _without_files({"result": value.return_value, "content": value.content})
        return _without_files(value.return_value)

    async def _run(self, arguments: dict[str, Any]) -> Any:
        tool, ctx = self.tool, self.ctx
        if tool.args_validator_func:
            checked = tool.args_validator_func(ctx, **arguments)
            if inspect.isawaitable(checked):
                await checked
        if tool.tool_def.kind == "external":
            raise CallDeferred
        if tool.tool_def.kind == "unapproved" and not ctx.tool_call_approved:
            raise ApprovalRequired
        work = self.toolset.call_tool(self.name, arguments, ctx, tool)
        return await (to_its_end(work) if _runs_on_a_thread(tool) else work)

    def reply(self, attempt: int, value: Any) -> Any:
        """For a call that has just succeeded, and whose result the engine gave as `value`."""
        native = self.native[attempt]
        if not self.filtered:
            return native
        return replace(native, return_value=value, content=None) if isinstance(native, ToolReturn) else value


def _failure_behind(error: Exception) -> Exception | None:
    """Pydantic AI words a timeout or a broken MCP exchange as a retry, though the tool may have run."""
    behind = error.__cause__ or error.__context__
    if isinstance(behind, TimeoutError):
        return TimeoutError("the tool ran past Pydantic AI's timeout")
    from_mcp = (
        type(behind).__module__.startswith("mcp.") and getattr(behind, "code", 0) != _MCP_INVALID_PARAMS
    )
    if from_mcp or isinstance(behind, ConnectionError | ExceptionGroup):
        return ConnectionError("the exchange with the tool's backend failed")
    return None


def _runs_on_a_thread(tool: Any) -> bool:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return not getattr(tool, "is_async", True)


def _without_files(value: Any) -> Any:
    """A file can be neither redacted nor replayed."""
    if is_multi_modal_content(value):
        return "[a file, not shown]"
    if type(value) in (list, tuple):
        return [_without_files(item) for item in value]
    if type(value) is dict:
        return {key: _without_files(item) for key, item in value.items()}
    return value
