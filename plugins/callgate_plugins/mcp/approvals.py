"""Asking the caller's own human: mid-call in the handshake era, and between two calls after it.

The question's key holds the approval's id, which the store binds to one caller, session and call. So
there is no `requestState` to seal, and any process on the same store can take the answer.
"""

from dataclasses import replace
from typing import Any

from mcp import MCPError
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Struct

from callgate import Approval, Call, Caller, Engine
from callgate.plugin import run_in_thread, to_json
from callgate_plugins.common.text import printable
from callgate_plugins.mcp.identity import Request

_KEY = "callgate/approval/"
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this call", "default": False}},
    "required": ["approve"],
}


class Answer(Struct, frozen=True):
    approval_id: str
    agree: bool


def can_ask(request: Request) -> bool:
    capabilities = request.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    if offered is None or (offered.form is None and offered.url is not None):
        return False
    return request.protocol_version in MODERN_PROTOCOL_VERSIONS or request.session.can_send_request


async def ask(request: Request, approval: Approval) -> Answer | InputRequiredResult | None:
    """The answer; or a question that the client will answer in its next call; or None if it failed to ask."""
    question = _question(approval)
    if request.protocol_version in MODERN_PROTOCOL_VERSIONS:
        form = ElicitRequest(params=ElicitRequestFormParams(message=question, requested_schema=_FORM))
        return InputRequiredResult(input_requests={_KEY + approval.id: form})
    try:
        response = await request.session.elicit_form(question, _FORM, request.request_id)
    except MCPError, ValueError:
        return None
    return Answer(approval.id, _is_yes(response.model_dump()))


async def take_answer(
    engine: Engine, call: Call, caller: Caller, request: Request
) -> tuple[Answer | None, Request]:
    """The answer that a request brings, and the request without it, which is what the tool must see."""
    params = dict(request.params or {})
    responses = params.pop("inputResponses", None) or {}
    key = next((key for key in responses if key.startswith(_KEY)), None)
    if key is None:
        return None, request
    given = Answer(key.removeprefix(_KEY), _is_yes(responses[key]))
    approval = await run_in_thread(engine.approvals.get, given.approval_id)
    if given.agree and not (
        approval and (approval.caller.key, approval.call.name) == (caller.key, call.name)
    ):
        return None, request  # it has expired, or is for another gate behind this one
    return given, replace(request, params=params)


def _is_yes(response: Any) -> bool:
    match response:
        case {"action": "accept", "content": {"approve": True}}:
            return True
    return False


def _question(approval: Approval) -> str:
    arguments = printable(to_json(approval.call.arguments).decode())
    return f"{' '.join(approval.reasons)}\nRun {approval.call.name} with these arguments?\n{arguments}"
