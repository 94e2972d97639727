"""The approvers' endpoints. Each waits for the store, so Starlette runs them on threads."""

import re
from itertools import islice
from typing import Any, Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from callgate import Approval, ApprovalError, Caller
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.web.answers import Refused, json_response


class PendingApproval(Struct):
    """A call that waits for a person. A model wrote its arguments. Times are Unix seconds."""

    id: str
    tool: str
    arguments: dict[str, Any]
    caller: str
    tenant: str | None
    session: str | None
    reasons: tuple[str, ...]
    asked_at: float
    expires_at: float


class ApprovalList(Struct):
    approvals: list[PendingApproval]


class Decided(Struct):
    """An approval stays pending until each of its reasons' approvers has agreed."""

    id: str
    state: Literal["pending", "granted", "denied"]


class ApprovalDesk:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def pending(self, request: Request) -> Response:
        by: Caller = request.state.caller
        limit, offset = _read_count(request, "limit", 100, 1000), _read_count(request, "offset", 0, 10**9)
        waiting = (a for a in self._gateway.engine.approvals.iter_pending(tenant=by.tenant) if a.is_for(by))
        return json_response(ApprovalList(list(map(_shown, islice(waiting, offset, offset + limit)))))

    def approve(self, request: Request) -> Response:
        return self._decide(request.path_params["id"], request.state.caller, agree=True)

    def deny(self, request: Request) -> Response:
        return self._decide(request.path_params["id"], request.state.caller, agree=False)

    def _decide(self, id: str, by: Caller, agree: bool) -> Response:
        approvals = self._gateway.engine.approvals
        try:
            (approvals.approve if agree else approvals.deny)(id, by=by)
        except ApprovalError as error:
            raise Refused(_why_not(approvals.get(id), by), f"Refused: {error}.") from None
        if not agree:
            return json_response(Decided(id, "denied"))
        after = approvals.get(id)
        state: Any = after.state if after else "granted"  # the agent has used it already
        return json_response(Decided(id, state))


def _read_count(request: Request, name: str, default: int, maximum: int) -> int:
    text = request.query_params.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > maximum:
        raise Refused("bad_request", f"{name} must be an integer from 0 to {maximum}.")
    return int(text)


def _why_not(approval: Approval | None, by: Caller) -> str:
    if approval is None or approval.tenant != by.tenant:
        return "not_found"
    return "already_decided" if approval.is_for(by) else "forbidden"


def _shown(approval: Approval) -> PendingApproval:
    arguments: Any = approval.call.arguments
    return PendingApproval(
        approval.id,
        approval.call.name,
        arguments,
        approval.caller.id,
        approval.tenant,
        approval.call.session,
        approval.reasons,
        approval.asked_at,
        approval.expires_at,
    )
