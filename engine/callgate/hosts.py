"""What every kind of host needs: a result in words for the model, and a framework's pause for approval."""

from contextlib import suppress
from typing import Any

from callgate.admission.approvals import DECLINED_MESSAGE
from callgate.calls import Call, Caller, Result
from callgate.engine import Engine
from callgate.errors import ApprovalError, Paused
from callgate.plain import to_json, to_plain
from callgate.runtime.executor import run_in_thread

DECLINED = Result(False, "approval_denied", DECLINED_MESSAGE)
_UNWRITABLE = "It ran, but its result cannot be written as JSON."


def reply_data(result: Result) -> Any:
    """Plain data: the value if the call just ran, and otherwise its code and message, with any value."""
    try:
        value = result.value if isinstance(result.value, str) else to_plain(result.value)
    except Exception:  # the handler has run, so the model must still get an answer
        return {"code": result.code, "message": _UNWRITABLE}
    if result.code == "ok" and not result.message:
        return value
    return {"code": result.code, "message": result.message} | ({} if value is None else {"result": value})


def reply_text(result: Result) -> str:
    """`reply_data` as text, which is never empty and can always be sent as UTF-8."""
    data = reply_data(result)
    if isinstance(data, str) and data.strip():
        return data.encode(errors="replace").decode()
    return to_json(data).decode()


async def ask(engine: Engine, call: Call, caller: Caller) -> str | None:
    """For a framework that asks before it dispatches: the id of the approval that the call must wait for.

    Nothing runs, and a call that needs no approval spends nothing.
    """
    foreseen = await engine.apreview(call, caller)
    if foreseen.code != "approval_required":
        return None
    if foreseen.approval_id:
        return foreseen.approval_id
    async with engine.aevaluate(call, caller) as decision:
        if decision.allowed:  # the need has just gone
            decision.fail(Paused())
    return decision.approval_id if decision.code == "approval_required" else None


def confirm(engine: Engine, call: Call, caller: Caller, agree: bool, asked: str | None = None) -> None:
    """Records the answer that the caller's own human gave, on resuming a paused call.

    It counts only for a request that is still pending, for this exact call and, if given, with the id
    `asked`. It never answers for approvers that the policy names. So after a yes, run the call and let the
    engine say; after a no, answer `DECLINED`.
    """
    pending = engine.preview(call, caller).approval_id
    if pending and asked in (None, pending):
        with suppress(ApprovalError):  # it is not theirs to decide, or has just expired
            (engine.approvals.approve if agree else engine.approvals.deny)(pending, by=caller)


async def aconfirm(engine: Engine, call: Call, caller: Caller, agree: bool, asked: str | None = None) -> None:
    await run_in_thread(confirm, engine, call, caller, agree, asked)
