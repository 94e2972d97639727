"""Putting an agent, and every agent that it can reach, behind the engine."""

from dataclasses import replace
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff, RunConfig, RunContextWrapper, Tool, ToolApprovalItem
from agents.run_config import ToolErrorFormatterArgs
from agents.tool import prune_orphaned_tool_search_tools

from callgate import Approval, Engine, Result
from callgate.plugin import DECLINED, aconfirm, reply_text, run_in_thread
from callgate_plugins.common.context import CallerSource, SessionSource
from callgate_plugins.openai_agents.hooks import Hooks
from callgate_plugins.openai_agents.runner import configure_runs
from callgate_plugins.openai_agents.runs import Context, Sources, asked, policy_name
from callgate_plugins.openai_agents.tools import GatedTool, settled

_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
_ABSENT = Result(False, "unknown_tool", "That tool is not available here. Use one that you were given.")


class Gate:
    """`caller` and `session` are values, or functions of the SDK's `RunContextWrapper`.

    By default the run's context is the `Caller` or has it as `caller`, and may have a `session_id`.
    """

    def __init__(self, engine: Engine, *, caller: CallerSource = None, session: SessionSource = None) -> None:
        self._engine, self._sources = engine, Sources(engine, caller, session)
        self._classes: dict[type, type] = {}

    def protect[A: Agent[Any]](self, agent: A) -> A:
        """Changes the agent in place, with its handoff targets and the agents that it has as tools.

        Copies would not do: handoffs and `as_tool` hold on to the originals.
        """
        reached: dict[int, Agent[Any]] = {}
        waiting: list[Agent[Any]] = [agent]
        while waiting:
            if id(member := waiting.pop()) not in reached:
                reached[id(member)] = member
                waiting += self._vet(member)
        for member in reached.values():
            self._adopt(member)
        configure_runs()
        return agent

    def run_config(self, base: RunConfig | None = None) -> RunConfig:
        """`base`, set to answer calls of hidden or invented tools and to record rejections.

        A run that starts at a protected agent gets this by itself.
        """
        base = base or RunConfig()
        own = base.tool_error_formatter

        async def answer(problem: ToolErrorFormatterArgs[Any]) -> Any:
            if problem.kind == "tool_not_found":
                return reply_text(await self._not_found(problem))
            if problem.kind == "approval_rejected" and await self._declined(problem):
                return reply_text(DECLINED)
            return own and await settled(own(problem))

        return replace(base, tool_not_found_behavior="return_error_to_model", tool_error_formatter=answer)

    async def approval(self, interruption: ToolApprovalItem, context: Any = None) -> Approval | None:
        """What the policy is waiting for, if anything. `context` is the one that the run was given."""
        run = context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        name = policy_name(interruption.name or "", interruption.tool_namespace)
        call = self._sources.call(run, name, interruption.arguments, interruption.call_id, True)
        found = (await self._engine.apreview(call, self._sources.caller_of(run))).approval_id
        return await run_in_thread(self._engine.approvals.get, found) if found else None

    def _vet(self, agent: Agent[Any]) -> list[Agent[Any]]:
        """Refuses what cannot be protected, and returns the agents that this one leads to."""
        if not isinstance(agent, Agent):
            raise TypeError(f"callgate protects an Agent, and found {type(agent).__name__}")
        if getattr(agent, "_callgate", self) is not self:
            raise ValueError(f"{agent.name} is behind another Gate; use one, with the caller in the context")
        led_to = [tool._agent_instance for tool in _functions(agent, agent.tools)]
        for way in agent.handoffs:
            name = way.tool_name if isinstance(way, Handoff) else Handoff.default_tool_name(way)
            if name in self._engine.policy.tools:
                raise ValueError(f"{name} is a handoff, which is not judged; take it out of the policy")
            led_to.append(way._agent_ref and way._agent_ref() if isinstance(way, Handoff) else way)
        return [other for other in led_to if other is not None]

    def _adopt(self, agent: Agent[Any]) -> None:
        if not hasattr(agent, "_callgate"):
            agent.__class__ = self._gated_class(type(agent))
        if not isinstance(agent.hooks, Hooks):
            agent.hooks = Hooks(self._sources, agent.hooks)
        for way in agent.handoffs:
            if isinstance(way, Handoff) and not isinstance(way.on_invoke_handoff, _Transfer):
                way.on_invoke_handoff = _Transfer(self, way.on_invoke_handoff)

    def _gated_class(self, base: Any) -> Any:
        """A subclass, so that clones, and tools that arrive later or from MCP servers, are covered."""

        async def get_all_tools(agent: Agent[Any], run_context: Context) -> list[Tool]:
            self.protect(agent)
            return self._offer(agent, run_context, await base.get_all_tools(agent, run_context))

        if base not in self._classes:
            members = {"get_all_tools": get_all_tools, "_callgate": self, "__module__": base.__module__}
            self._classes[base] = type(base.__name__, (base,), members)
        return self._classes[base]

    def _offer(self, agent: Agent[Any], context: Context, tools: list[Tool]) -> list[Tool]:
        try:
            caller = self._sources.caller_of(context)
        except AttributeError, LookupError, TypeError:
            # A saved inner run lists its tools before it has its context back. A live run with no caller
            # fails before the model is asked, and again at dispatch.
            caller = None
        for tool in _functions(agent, tools):
            if tool._agent_instance is not None:
                self.protect(tool._agent_instance)
        offered = [
            GatedTool(self._sources, agent, tool).as_tool() if isinstance(tool, FunctionTool) else tool
            for tool in tools
            if not (caller and isinstance(tool, FunctionTool))
            or self._engine.may_use(tool.qualified_name, caller)
        ]
        return prune_orphaned_tool_search_tools(offered)

    async def _not_found(self, problem: ToolErrorFormatterArgs[Any]) -> Result:
        context = problem.run_context
        caller = self._sources.caller_of(context)
        if self._engine.may_use(problem.tool_name, caller):  # this agent lacks it, or has it switched off
            return _ABSENT
        call = self._sources.call(context, problem.tool_name, None, problem.call_id, False)
        return await self._engine.arun(call, caller, {})

    async def _declined(self, problem: ToolErrorFormatterArgs[Any]) -> bool:
        context = problem.run_context
        approval_id = asked(context, problem.call_id)
        if approval_id and (approval := await run_in_thread(self._engine.approvals.get, approval_id)):
            await aconfirm(self._engine, approval.call, self._sources.caller_of(context), False, approval_id)
        return approval_id is not None


class _Transfer:
    """A handoff may choose its target only when it is taken."""

    def __init__(self, gate: Gate, choose: Any) -> None:
        self._gate, self._choose = gate, choose

    async def __call__(self, context: Context, arguments: str) -> Any:
        return self._gate.protect(await self._choose(context, arguments))


def _functions(agent: Agent[Any], tools: list[Tool]) -> list[FunctionTool]:
    """The function tools. Any other kind that would run on this machine is an error."""
    for tool in tools:
        hosted_shell = isinstance(tool, agents.ShellTool) and tool.executor is None
        if not (hosted_shell or isinstance(tool, (FunctionTool, *_HOSTED))):
            kind = type(tool).__name__
            raise TypeError(f"callgate cannot judge the {kind} of {agent.name}; make it a function tool")
    return [tool for tool in tools if isinstance(tool, FunctionTool)]
