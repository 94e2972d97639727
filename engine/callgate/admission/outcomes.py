"""From what a handler did to the model's answer, and to what the store must record."""

from math import inf
from typing import Any

from callgate.admission.rulebook import Gate
from callgate.admission.ticket import (
    ABANDONED,
    LOST,
    NO_RESULT,
    REJECTED,
    SUCCEEDED,
    UNAVAILABLE,
    UNSTARTED,
    Settlement,
    Ticket,
)
from callgate.calls import Result
from callgate.checks.refusal import Refusal
from callgate.errors import Paused, ToolError, TransientError
from callgate.plain import to_json, to_plain

_UNKNOWN = (
    "No answer came, so this action may or may not have taken effect. Do not retry it. "
    "Tell the user that a person must check."
)
_UNSHOWN = "It ran, but its result cannot be shown."


def refused(refusal: Refusal) -> Result:
    code = refusal.code
    ok = code in ("replayed", "fallback")
    return Result(
        ok, code, refusal.message, refusal.value, refusal.error, 0, refusal.retry_after, refusal.approval_id
    )


def unstarted(ticket: Ticket, error: BaseException) -> tuple[Result, Settlement]:
    code = "timeout" if isinstance(error, TimeoutError) else "internal_error"
    why = "there was no time left" if code == "timeout" else "it could not be started"
    message = f"{ticket.gate.tool.name} did not run: {why}. You may try again later."
    return Result(False, code, message, None, error), Settlement(ticket.id, ticket, UNSTARTED)


def withhold_result(ticket: Ticket, error: Exception, attempts: int) -> tuple[Result, Settlement]:
    """The handler ran, so this is no failure; but what cannot be redacted is not shown."""
    return Result(True, "ok", _UNSHOWN, None, error, attempts), Settlement(ticket.id, ticket, SUCCEEDED)


def succeeded(ticket: Ticket, value: Any, attempts: int) -> tuple[Result, Settlement]:
    gate: Gate = ticket.gate
    settlement = Settlement(ticket.id, ticket, SUCCEEDED)
    if value is NO_RESULT:
        return Result(True, "ok", "", None, None, attempts), settlement
    if gate.remembers:
        gate.facts.note(ticket, "result", value)
    if gate.output:
        try:
            value = gate.output(value)
        except Exception as error:
            return withhold_result(ticket, error, attempts)
    if gate.side_effecting:
        try:
            settlement.result = to_json(value)
        except Exception:
            settlement.result = None  # a repeat is then a duplicate, with nothing to replay
    return Result(True, "ok", "", value, None, attempts), settlement


def asked_wait(error: BaseException) -> float | None:
    """The seconds for which the backend wants no retry, if its error says."""
    wait = getattr(error, "retry_after", None)
    is_heeded = isinstance(error, TransientError | ConnectionError)
    return wait if is_heeded and isinstance(wait, int | float) and 0 < wait < inf else None


def _shown(gate: Gate, error: ToolError) -> str:
    try:
        return gate.output.text(str(error)) if gate.output else str(error)
    except Exception:  # what cannot be redacted is not shown
        return ""


def failed(ticket: Ticket, error: BaseException, attempts: int) -> tuple[Result, Settlement]:
    gate: Gate = ticket.gate
    tool = gate.tool
    if isinstance(error, ToolError):
        message = _shown(gate, error) or f"{tool.name} failed."
        result = Result(False, "tool_error", message, None, error, attempts)
        return result, Settlement(ticket.id, ticket, REJECTED)

    if isinstance(error, Paused):
        result = Result(False, "paused", f"{tool.name} is waiting for input.", None, error, attempts)
        return result, Settlement(ticket.id, ticket, UNSTARTED)

    if isinstance(error, TransientError):
        ending = UNAVAILABLE
    else:
        ending = LOST if isinstance(error, Exception) else ABANDONED
    if tool.side_effecting and ending.happened is None:
        result = Result(False, "outcome_unknown", _UNKNOWN, None, error, attempts)
    elif tool.fallback:
        message = f"{tool.name} did not answer; this is its fallback answer."
        result = Result(True, "fallback", message, to_plain(tool.fallback.value), error, attempts)
    elif isinstance(error, TimeoutError):
        message = f"{tool.name} did not answer in time. You may try again later."
        result = Result(False, "timeout", message, None, error, attempts)
    else:
        message = f"{tool.name} is unavailable. You may try again later."
        result = Result(False, "tool_unavailable", message, None, error, attempts, asked_wait(error))
    return result, Settlement(ticket.id, ticket, ending)
