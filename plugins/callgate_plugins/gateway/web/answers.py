"""What the HTTP endpoints answer, and with which status."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from callgate.plugin import to_json

CODES_BY_STATUS = {
    200: ("ok", "replayed", "fallback"),
    400: ("malformed_arguments", "bad_request"),
    401: ("unauthorized",),
    403: ("forbidden", "denied", "approval_required", "approval_denied", "bad_origin"),
    404: ("unknown_tool", "not_found"),
    405: ("bad_method",),
    408: ("too_slow",),
    409: ("in_progress", "already_decided"),
    413: ("too_large",),
    421: ("bad_host",),
    422: ("invalid_arguments", "idempotency_conflict", "duplicate_call", "tool_error"),
    424: ("outcome_unknown",),  # clients and proxies retry 408, 409, 429 and 5xx unasked
    429: ("session_limit", "repeat_limit", "rate_limited", "budget_exhausted", "concurrency_limit"),
    500: ("internal_error",),
    503: ("tool_unavailable", "circuit_open", "unavailable"),
    504: ("timeout",),
}
_STATUS = {code: status for status, codes in CODES_BY_STATUS.items() for code in codes}


class Answer(Struct, frozen=True):
    """How a call ended, or why a request was refused."""

    ok: bool
    code: str
    message: str = ""
    value: Any = None
    retry_after: float | None = None
    approval_id: str | None = None

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        wait = {} if self.retry_after is None else {"Retry-After": str(math.ceil(self.retry_after))}
        return json_response(self, _STATUS.get(self.code, 424), {**wait, **(headers or {})})


class Refused(Exception):
    """A request that goes no further. Its message is for the client."""

    def __init__(self, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.answer = Answer(False, code, message, retry_after=retry_after)


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    fixed = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(to_json(data), status, {**fixed, **(headers or {})}, "application/json")
