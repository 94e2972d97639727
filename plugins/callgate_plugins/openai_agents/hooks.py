"""What must happen just before and after the model is asked."""

from typing import Any

from agents import Agent, AgentHooks, FunctionTool, ModelResponse, ToolApprovalItem
from agents.util._approvals import parse_function_tool_arguments

from callgate_plugins.openai_agents.runs import Context, Sources, policy_name


class Hooks(AgentHooks[Any]):
    """The agent's own hooks, with a step added to two of them."""

    def __init__(self, sources: Sources, own: AgentHooks[Any] | None) -> None:
        self._sources, self._own = sources, own or AgentHooks()

    def __getattribute__(self, name: str) -> Any:
        if name in ("on_llm_start", "on_llm_end") or name.startswith("_"):
            return super().__getattribute__(name)
        return getattr(self._own, name)

    async def on_llm_start(self, context: Context, *request: Any, **named: Any) -> None:
        self._sources.caller_of(context)
        await self._own.on_llm_start(context, *request, **named)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: ModelResponse) -> None:
        """The SDK pauses for any call whose arguments it cannot read. Spare a person that question."""
        await self._own.on_llm_end(context, agent, response)
        for item in response.output:
            if item.type != "function_call" or parse_function_tool_arguments(item.arguments) is not None:
                continue
            if await self._needs_nobody(context, agent, item):  # on to dispatch, which judges it
                context.approve_tool(ToolApprovalItem(agent, item))

    async def _needs_nobody(self, context: Context, agent: Agent[Any], item: Any) -> bool:
        sources, name = self._sources, policy_name(item.name, item.namespace)
        if item.arguments.strip():
            call = sources.call(context, name, item.arguments, item.call_id, False)
            verdicts = (await sources.engine.apreview(call, sources.caller_of(context))).verdicts
            return any(verdict.check == "parse" and verdict.outcome == "fail" for verdict in verdicts)
        for tool in await agent.get_all_tools(context):  # blank means no arguments
            if (
                isinstance(tool, FunctionTool)
                and tool.qualified_name == name
                and callable(tool.needs_approval)
            ):
                return not await tool.needs_approval(context, {}, item.call_id)
        return False
