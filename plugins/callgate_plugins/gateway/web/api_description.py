"""The OpenAPI description of the gateway's own endpoints, made from the types that they read and write."""

from typing import Any

from msgspec.json import schema_components

from callgate_plugins.gateway.web.answers import CODES_BY_STATUS, Answer
from callgate_plugins.gateway.web.approval_desk import ApprovalList, Decided
from callgate_plugins.gateway.web.rest import CallRequest, ToolList

_SCHEMAS = "#/components/schemas/{name}"
_GUARDS: dict[int, tuple[str, ...]] = {
    400: ("bad_request",),
    401: ("unauthorized",),
    403: ("bad_origin",),
    408: ("too_slow",),
    413: ("too_large",),
    421: ("bad_host",),
    503: ("unavailable",),
}
_DECIDING = _GUARDS | {403: ("bad_origin", "forbidden"), 404: ("not_found",), 409: ("already_decided",)}
_CALLING = {
    status: tuple(code for code in codes if code not in ("not_found", "already_decided"))
    for status, codes in CODES_BY_STATUS.items()
    if status != 405
}
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A side effect that is sent again with the same key is replayed, not run.",
    "schema": {"type": "string", "minLength": 1},
}


def describe() -> dict[str, Any]:
    kinds = [CallRequest, Answer, ToolList, ApprovalList, Decided]
    _, schemas = schema_components(kinds, ref_template=_SCHEMAS)
    schemas["Answer"]["required"] = list(Answer.__struct_fields__)
    schemas["CallRequest"]["properties"]["arguments"] = {
        "description": "An object, or its JSON text.",
        "type": ["object", "string", "null"],
    }
    call = _operation("call", "Judge a tool call, and run it.", "agent", Answer, _CALLING)
    call |= {"parameters": [_KEY], "requestBody": {"required": True, "content": _content(CallRequest)}}
    tools = _operation("listTools", "The tools that this caller may use.", "agent", ToolList, _GUARDS)
    pending = _operation(
        "listApprovals",
        "What this person may decide.",
        "approver",
        ApprovalList,
        _GUARDS | {400: ("bad_request",)},
    )
    pending["parameters"] = [
        {"name": name, "in": "query", "schema": {"type": "integer", "minimum": 0, **bounds}}
        for name, bounds in (("limit", {"default": 100, "maximum": 1000}), ("offset", {"default": 0}))
    ]
    decisions = {
        f"/v1/approvals/{{id}}/{verb}": {
            "parameters": [_ID],
            "post": _operation(verb, f"{verb.title()} a waiting call.", "approver", Decided, _DECIDING),
        }
        for verb in ("approve", "deny")
    }
    bearers = {
        who: {"type": "http", "scheme": "bearer", "description": f"A JWT or an API key, as set in {who}s."}
        for who in ("agent", "approver")
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "callgate gateway", "version": "1"},
        "paths": {"/v1/calls": {"post": call}, "/v1/tools": {"get": tools}, "/v1/approvals": {"get": pending}}
        | decisions,
        "components": {"schemas": schemas, "securitySchemes": bearers},
    }


def _operation(
    name: str, summary: str, who: str, success: type, codes: dict[int, tuple[str, ...]]
) -> dict[str, Any]:
    responses = {"200": {"description": "Done.", "content": _content(success)}}
    for status, named in codes.items():
        responses[str(status)] = {"description": f"Codes: {', '.join(named)}.", "content": _content(Answer)}
    return {"operationId": name, "summary": summary, "security": [{who: []}], "responses": responses}


def _content(kind: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(name=kind.__name__)}}}
