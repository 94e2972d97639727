"""What a run's context knows: who is calling, in which session, and what they were asked to approve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents import Agent, RunContextWrapper, ToolApprovalItem

from callgate import Call, Caller, Engine
from callgate_plugins.common.context import CallerSource, SessionSource, find_caller, find_session

type Context = RunContextWrapper[Any]

_ADVICE = (
    "pass Runner.run(..., context=caller), a context with a `caller`, or Gate(engine, caller=...); "
    "to restore a RunState, pass context_override="
)


@dataclass(frozen=True)
class Sources:
    engine: Engine
    caller: CallerSource
    session: SessionSource

    def caller_of(self, context: Context) -> Caller:
        return find_caller(self.caller, context, context.context, _ADVICE)

    def call(self, context: Context, name: str, arguments: Any, call_id: str | None, strict: bool) -> Call:
        app = context.context
        named = app.get("session_id") if isinstance(app, Mapping) else getattr(app, "session_id", None)
        return Call(name, arguments, find_session(self.session, context, named), call_id, strict=strict)


def policy_name(name: str, namespace: str | None) -> str:
    # A deferred tool outside any namespace is called with its own name as one.
    return f"{namespace}.{name}" if namespace and namespace != name else name


def note_asked(context: Context, agent: Agent[Any], call_id: str, approval_id: str) -> None:
    """Ties a pause to its approval, so that the answer can count for no other.

    A saved `RunState` has no room for a plugin's data, but it keeps the reason for rejecting a tool. So
    the id is kept as the reason for rejecting one that does not exist.
    """
    name = _note_name(call_id)
    note = {"type": "function_call", "name": name, "call_id": name, "arguments": "{}"}
    context.reject_tool(ToolApprovalItem(agent, note), rejection_message=approval_id)


def asked(context: Context, call_id: str) -> str | None:
    """The id of the approval that this call paused for."""
    return context.get_rejection_message(_note_name(call_id), _note_name(call_id))


def _note_name(call_id: str) -> str:
    return f"callgate:{call_id}"
