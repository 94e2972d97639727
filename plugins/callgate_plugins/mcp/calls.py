"""One `tools/call`, from its request to its reply."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError
from mcp_types import (
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    URL_ELICITATION_REQUIRED,
    CallToolResult,
    InputRequiredResult,
)
from msgspec import Struct, structs

from callgate import Call, Caller, Engine, Result
from callgate.plugin import DECLINED, Paused, aconfirm, run_in_thread
from callgate_plugins.common.mcp_errors import failure
from callgate_plugins.mcp import approvals, results
from callgate_plugins.mcp.identity import Request


class Data(Struct, frozen=True):
    """What a tool that does not speak MCP returned."""

    value: Any


type Reply = CallToolResult | InputRequiredResult
type Dispatch = Callable[[dict[str, Any], Request | None], Awaitable[Reply | Data]]
"""Runs the tool on the judged arguments. The tool's own input responses and state are in this request."""

_CALL_AGAIN = (MISSING_REQUIRED_CLIENT_CAPABILITY, URL_ELICITATION_REQUIRED)
_NEEDS_CLIENT = Result(False, "tool_error", "This tool asks for input, which only an MCP client can give.")


def keeps_output_schema(engine: Engine, name: str) -> bool:
    """Whether to list a tool's `outputSchema`. A redacted, cut or fallback result may not fit it.

    A client would then raise, although the tool has run.
    """
    tool = engine.policy.tools.get(name)
    return tool is not None and not (tool.output or tool.fallback)


async def answer(
    engine: Engine, call: Call, caller: Caller, request: Request | None, dispatch: Dispatch
) -> Reply:
    """Judges the call, asks for approval, and runs it. A reply that nothing changed is `dispatch`'s own.

    `request` is None where the server calls its own tool, with no client to ask.
    """
    given = None
    if request:
        given, request = await approvals.take_answer(engine, call, caller, request)
    run = _Run(engine, call, caller, request, dispatch)
    if given is None:
        reply, approval_id = await run.once()
        if not (approval_id and request and approvals.can_ask(request)):
            return reply
        approval = await run_in_thread(engine.approvals.get, approval_id)
        if approval is None or None not in approval.approvers:  # it is only for approvers to answer
            return reply
        asked = await approvals.ask(request, approval)
        if not isinstance(asked, approvals.Answer):
            return asked or reply
        given = asked
    await aconfirm(engine, call, caller, given.agree, asked=given.approval_id)
    return (await run.once())[0] if given.agree else results.from_result(DECLINED)


async def answer_as_data(engine: Engine, call: Call, caller: Caller, dispatch: Dispatch) -> Result:
    """For a client that does not speak MCP. It stores what `answer` does, so either can replay the other."""
    result = await engine.arun(call, caller, _Run(engine, call, caller, None, dispatch).handle)
    if result.code == "paused":
        return _NEEDS_CLIENT
    return structs.replace(result, value=results.to_value(result.value))


class _Run:
    _reply: Reply | None = None
    _data: Any = None
    _output: Any = None  # the policy's `output` for the tool

    def __init__(
        self, engine: Engine, call: Call, caller: Caller, request: Request | None, dispatch: Dispatch
    ) -> None:
        self._engine, self._call, self._caller = engine, call, caller
        self._request, self._dispatch = request, dispatch

    async def once(self) -> tuple[Reply, str | None]:
        """The reply, and the id of the approval that the call waits for."""
        result = await self._engine.arun(self._call, self._caller, self.handle)
        if result.code == "paused" and result.error:
            if isinstance(result.error.__cause__, MCPError):
                raise result.error.__cause__
            if isinstance(self._reply, InputRequiredResult):
                return self._reply, None
        original = self._reply if result.code == "ok" and isinstance(self._reply, CallToolResult) else None
        if original and not result.message:
            if self._output is None and result.value is self._data:
                return original, None
            if self._output and result.value == self._data:
                return results.as_written(result, original, self._output.max_size), None
        waits_for = result.approval_id if result.code == "approval_required" else None
        return results.from_result(result, original), waits_for

    async def handle(self, /, **arguments: Any) -> Any:
        try:
            reply = await self._dispatch(arguments, self._request)
        except MCPError as error:
            if error.error.code in _CALL_AGAIN:
                raise Paused from error
            raise
        if isinstance(reply, Data):
            return results.from_value(reply.value)
        self._reply = reply
        if isinstance(reply, InputRequiredResult):
            raise Paused
        if reply.is_error:
            raise failure(results.error_text(reply))
        tool = self._engine.policy.tools.get(self._call.name)
        self._output = tool.output if tool else None
        redacts = tool is None or (tool.output and (tool.output.redact or tool.output.patterns))
        self._data = results.to_data(reply, keep_binary=not redacts)
        return self._data
