"""One function tool behind the engine: its pause for approval, its dispatch and its answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from inspect import isawaitable
from typing import Any

from agents import Agent, FunctionTool, ItemHelpers, ModelBehaviorError, default_tool_error_function
from agents.exceptions import _AgentToolCheckpointError, _HandoffGuardrailConfigError
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR, resolve_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from callgate import Call, Result
from callgate.plugin import aconfirm, ask, reply_text, to_json
from callgate_plugins.common.retyping import check_convertible
from callgate_plugins.openai_agents.invoking import invoke
from callgate_plugins.openai_agents.nulls import with_nulls
from callgate_plugins.openai_agents.runs import Context, Sources, asked, note_asked


async def settled(value: Any) -> Any:
    """The SDK's callbacks may be sync or async."""
    return await value if isawaitable(value) else value


class GatedTool:
    def __init__(self, sources: Sources, agent: Agent[Any], tool: FunctionTool) -> None:
        self._sources, self._engine, self._agent, self._tool = sources, sources.engine, agent, tool

    def as_tool(self) -> FunctionTool:
        gated = copy(self._tool)
        gated.on_invoke_tool, gated.needs_approval = self._dispatch, self._needs_approval
        if self._redacts():
            gated._output_type_adapter = None  # a redacted field need not keep its type
        return gated

    def _redacts(self) -> bool:
        declared = self._engine.policy.tools.get(self._tool.qualified_name)
        return bool(declared and declared.output)

    def _call(self, context: Context, arguments: Any, call_id: str) -> Call:
        tool = self._tool
        return self._sources.call(context, tool.qualified_name, arguments, call_id, tool.strict_json_schema)

    def _text(self, judged: dict[str, Any], sent: str) -> str:
        """The judged arguments, as the tool takes them."""
        if self._tool.strict_json_schema and "null" in sent:
            schema = self._tool.params_json_schema
            with suppress(ValueError):
                judged = with_nulls(judged, schema, schema, json.loads(sent))
        return to_json(judged).decode()

    async def _needs_approval(self, context: Context, arguments: dict[str, Any], call_id: str) -> bool:
        text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        call, caller = self._call(context, text, call_id), self._sources.caller_of(context)
        if approval_id := await ask(self._engine, call, caller):
            note_asked(context, self._agent, call_id, approval_id)
            return True
        if self._tool.needs_approval is False:
            return False
        foreseen = await self._engine.apreview(call, caller)
        if foreseen.code == "invalid_arguments":  # any other refusal may have lifted by dispatch
            return False
        if foreseen.allowed:
            text = self._text(foreseen.arguments, text)
        return (await evaluate_function_tool_approval(self._tool, context, text, call_id)).outcome != "invoke"

    async def _dispatch(self, context: ToolContext[Any], sent: str) -> Any:
        tool = self._tool
        # The SDK makes this last check only for the agent's own tool objects.
        if callable(tool.is_enabled) and not await settled(tool.is_enabled(context, self._agent)):
            raise ModelBehaviorError(f"Tool {tool.name} is currently disabled for agent {self._agent.name}.")
        call, caller = self._call(context, sent, context.tool_call_id), self._sources.caller_of(context)
        if approval_id := asked(context, context.tool_call_id):  # it paused, so only a yes leads here
            await aconfirm(self._engine, call, caller, True, approval_id)
        raised: list[Exception] = []

        async def handler(**judged: Any) -> Any:
            try:
                check_convertible(judged, tool.params_json_schema, tool.params_json_schema)
                return await invoke(tool, context, self._text(judged, sent))
            except Exception as error:
                raised.append(error)
                raise

        result = await self._engine.arun(call, caller, handler)
        if result.code == "paused":
            return None  # the SDK holds the inner agent's interruptions, and will call again
        if raised and result.error is raised[-1] and result.code != "tool_error":
            result = await self._crashed(context, result, raised[-1])
        if result.code == "ok" and not result.message and self._stays_native(result.value):
            return result.value
        if tool.output_json_schema is not None:
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # this answer is exempt from the schema
        return reply_text(result)

    async def _crashed(self, context: ToolContext[Any], result: Result, error: Exception) -> Result:
        """The failure is on record by now; the tool's `failure_error_function` has its say after that."""
        if isinstance(error, _AgentToolCheckpointError | _HandoffGuardrailConfigError):
            raise error
        explain = resolve_function_tool_failure_error_function(self._tool)
        if result.ok or explain is default_tool_error_function:
            return result
        words = explain and await settled(explain(context, error))
        if words is None:
            raise error
        return result if self._redacts() else Result(False, result.code, f"{result.message} {words}")

    def _stays_native(self, value: Any) -> bool:
        tool = self._tool
        if tool.output_json_schema is not None:
            return isinstance(value, Mapping) or not self._redacts()
        read_by_host = tool.tool_output_guardrails or tool.custom_data_extractor
        if read_by_host or self._agent.tool_use_behavior != "run_llm_again":
            return True
        return ItemHelpers._convert_tool_output_as_structured(value) is not None
