"""The agent's hooks, for what never reaches a toolset: calls to unlisted tools, and a human's no."""

import sys
from contextlib import suppress
from typing import Any

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext, ToolDefinition, ToolDenied
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ModelRetry, ToolFailed, UserError
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool

from callgate import Engine, Result
from callgate.plugin import DECLINED, aconfirm, reply_text
from callgate_plugins.common.context import CallerSource, SessionSource
from callgate_plugins.pydantic_ai.arguments import Unchecked
from callgate_plugins.pydantic_ai.toolset import Judge, JudgedToolset, last_calls

_CATALOGUE_KINDS = ("tool-search", "capability-load")  # they only reveal tools, which are judged in turn


class Callgate(AbstractCapability[Any]):
    """Judges every tool call of an agent, and hides the tools that the caller may not use.

    `caller` and `session` are each a value or a function of the `RunContext`. By default the caller is
    `deps`, or its `caller`, and the session is the conversation.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        caller: CallerSource = None,
        session: SessionSource = None,
    ) -> None:
        super().__init__()
        self._judge = Judge(engine, caller, session)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an engine cannot be written in an agent spec

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # so no other hook alters a call once it is judged

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return JudgedToolset(toolset, self._judge)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._stand_in_for_unlisted(ctx, response)
        return response

    def _stand_in_for_unlisted(self, ctx: RunContext[Any], response: ModelResponse) -> None:
        """Pydantic AI runs no hook for a name that it does not list, and ends the run at the second try.

        A stand-in lasts for this step, and gets no further than `wrap_tool_validate`.
        """
        manager: Any = ctx.tool_manager
        if manager is None or manager.tools is None:
            return
        for name in {call.tool_name for call in response.tool_calls} - manager.tools.keys():
            if not self._judge.may_use(ctx, name):
                manager.tools[name] = ToolsetTool(
                    toolset=FunctionToolset(),
                    tool_def=ToolDefinition(name=name),
                    max_retries=sys.maxsize,
                    args_validator=Unchecked(None),
                )
                # Once refused, a name counts as withdrawn, and further calls would miss the audit log.
                with suppress(AttributeError):  # these names are private
                    manager._withdrawn_tool_names = manager._withdrawn() - {name}

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        validator = _listed(ctx)[call.tool_name].args_validator
        if isinstance(validator, Unchecked) and validator.tool:
            if ctx.tool_call_approved:
                await self._decline_if_overridden(ctx, call)
        elif tool_def.tool_kind not in _CATALOGUE_KINDS and not _is_gate(ctx, call):
            await self._refuse_if_unusable(ctx, call)
            raise UserError(
                f"callgate cannot judge {call.tool_name!r}, which another capability's wrapper toolset adds: "
                "put it in a toolset of its own, or take it out of the policy"
            )
        try:
            return await handler(args)
        except ModelRetry:
            if (meant := _meant(ctx, call)) is not call:
                await self._refuse_if_unusable(ctx, meant)
            raise

    async def _refuse_if_unusable(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        judge = self._judge
        if not judge.may_use(ctx, call.tool_name):
            refusal = await judge.engine.arun(*judge.call(ctx, call), {})
            raise ToolFailed(reply_text(refusal))

    async def _decline_if_overridden(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        """The history keeps the model's arguments, and a later plain yes must not bring them back."""
        made = last_calls(ctx).get(call.tool_call_id)
        if made and made.tool_name == call.tool_name and made.args != call.args:
            engine = self._judge.engine
            old, new = self._judge.call(ctx, made), self._judge.call(ctx, call)
            if (await engine.apreview(*old)).approval_id != (await engine.apreview(*new)).approval_id:
                await aconfirm(engine, *old, False)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """A denied call runs no tool hook, so the no is read from the answer that was made for it."""
        if isinstance(node, CallToolsNode):
            calls = {call.tool_call_id: call for call in node.model_response.tool_calls}
            answers = result.request if isinstance(result, ModelRequestNode) else ctx.messages[-1]
            for part in answers.parts:
                if (
                    isinstance(part, ToolReturnPart)
                    and part.outcome == "denied"
                    and part.tool_call_id in calls
                ):
                    await self._decline(ctx, calls[part.tool_call_id], part)
        return result

    async def _decline(self, ctx: RunContext[Any], call: ToolCallPart, answer: ToolReturnPart) -> None:
        await aconfirm(self._judge.engine, *self._judge.call(ctx, _meant(ctx, call)), False)
        message = DECLINED.message if answer.content == ToolDenied().message else str(answer.content)
        answer.content = reply_text(Result(False, DECLINED.code, message))


def _listed(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager and ctx.tool_manager.tools) or {}


def _is_gate(ctx: RunContext[Any], call: ToolCallPart) -> bool:
    """Less trusted tools are offered through one gate tool, which passes each call on to our toolset."""
    tool = _listed(ctx).get(call.tool_name)
    return tool is not None and type(tool.toolset).__name__ == "DefinitionGate"


def _meant(ctx: RunContext[Any], call: ToolCallPart) -> ToolCallPart:
    if _is_gate(ctx, call):
        with suppress(KeyError):
            inner = call.args_as_dict()
            return ToolCallPart(str(inner["tool_name"]), inner["args_json"], call.tool_call_id)
    return call
