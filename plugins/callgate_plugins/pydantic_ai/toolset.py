"""The toolset around all of an agent's own, which puts each call through the engine."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    RunCancelled,
    ToolFailed,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from callgate import Call, Caller, Engine
from callgate.plugin import Paused, aconfirm, reply_text, run_in_thread
from callgate_plugins.common.context import CallerSource, SessionSource, find_caller, find_session
from callgate_plugins.pydantic_ai.arguments import Unchecked, to_judge
from callgate_plugins.pydantic_ai.handler import ToolHandler

_ADVICE = "run the agent with deps=Caller(...), or pass Callgate(engine, caller=...)"


@dataclass(frozen=True)
class Judge:
    """The engine, and how to tell it who is calling."""

    engine: Engine
    caller_source: CallerSource
    session: SessionSource

    def caller(self, ctx: RunContext[Any]) -> Caller:
        return find_caller(self.caller_source, ctx, ctx.deps, _ADVICE)

    def may_use(self, ctx: RunContext[Any], name: str) -> bool:
        return self.engine.may_use(name, self.caller(ctx))

    def call(self, ctx: RunContext[Any], part: ToolCallPart) -> tuple[Call, Caller]:
        session = find_session(self.session, ctx, ctx.conversation_id)
        return Call(part.tool_name, part.args or {}, session, part.tool_call_id), self.caller(ctx)

    def filters_output(self, name: str) -> bool:
        tool = self.engine.policy.tools.get(name)
        return tool is not None and tool.output is not None


@dataclass
class JudgedToolset(WrapperToolset[Any]):
    judge: Judge

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Each becomes a plain function, so that nothing is validated or deferred before it is judged."""
        caller, tools = self.judge.caller(ctx), {}
        # Step 0 shows the model nothing. It runs resumed calls, which are judged even if they are now hidden.
        resumed = {call.tool_name for call in last_calls(ctx).values()} if ctx.run_step == 0 else ()
        for name, tool in (await super().get_tools(ctx)).items():
            if name in resumed or self.judge.engine.may_use(name, caller):
                if tool.tool_def.kind == "external":
                    self._check_deferrable(name)
                plain = replace(tool.tool_def, kind="function")
                tools[name] = replace(
                    tool, tool_def=plain, args_validator=Unchecked(tool), args_validator_func=None
                )
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        engine = self.judge.engine
        call, caller = self.judge.call(ctx, ToolCallPart(name, to_judge(tool_args), ctx.tool_call_id or ""))
        if ctx.tool_call_approved:
            asked = (ctx.tool_call_metadata or {}).get("callgate", {}).get("approval_id")
            await aconfirm(engine, call, caller, True, asked)
        handler = ToolHandler(self.wrapped, name, _restored(tool), ctx, self.judge.filters_output(name))
        result = await engine.arun(call, caller, handler)

        if result.code == "approval_required" and result.approval_id and _can_pause(ctx):
            raise ApprovalRequired({"callgate": await self._describe(result.approval_id)})
        if isinstance(result.error, Paused) and result.error.__cause__:
            raise result.error.__cause__
        if isinstance(result.error, RunCancelled | UsageLimitExceeded):
            raise result.error
        if not result.ok:
            raise ToolFailed(reply_text(result))
        if result.code == "ok" and isinstance(deferral := handler.native[result.attempts], CallDeferred):
            self._check_deferrable(name)
            deferral.metadata = {**(deferral.metadata or {}), "callgate": {"arguments": handler.judged}}
            raise deferral
        if result.code != "ok" or result.message:
            return reply_text(result)
        handler.filtered |= self.judge.filters_output(name)  # the policy may have been reloaded meanwhile
        return handler.reply(result.attempts, result.value)

    async def _describe(self, approval_id: str) -> dict[str, Any]:
        described: dict[str, Any] = {"approval_id": approval_id}
        if approval := await run_in_thread(self.judge.engine.approvals.get, approval_id):
            described |= {"reasons": list(approval.reasons), "arguments": approval.call.arguments}
        return described

    def _check_deferrable(self, name: str) -> None:
        if self.judge.filters_output(name):
            raise UserError(
                f"the result of {name!r} comes from outside the run, where callgate cannot apply `output`: "
                "take `output` off this tool's policy, and redact the result before you resume"
            )


def last_calls(ctx: RunContext[Any]) -> dict[str, ToolCallPart]:
    """The calls of the model's latest response, by id."""
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            return {call.tool_call_id: call for call in message.tool_calls}
    return {}


def _restored(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    assert isinstance(tool.args_validator, Unchecked) and tool.args_validator.tool
    original = tool.args_validator.tool
    return replace(original, tool_def=replace(tool.tool_def, kind=original.tool_def.kind))


def _can_pause(ctx: Any) -> bool:
    """Only private names tell. Should they change, Pydantic AI itself reports a pause that it cannot make."""
    try:
        schema = ctx._output_submitter.ctx.deps.output_schema
        return bool(schema.allows_deferred_tools or ctx.root_capability._handles_deferred_tool_calls(ctx))
    except AttributeError:
        return True
