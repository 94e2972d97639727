"""`POST /v1/calls` and `GET /v1/tools`, for hosts that do not speak MCP."""

import asyncio
import logging
import re
from codecs import BOM_UTF8
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from callgate import Call, Result, ToolDefinition
from callgate_plugins.gateway.config.settings import Settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.sessions import get_default_session
from callgate_plugins.gateway.web.answers import Answer, Refused, json_response
from callgate_plugins.gateway.work import CUT_SHORT
from callgate_plugins.mcp.identity import LONGEST_SESSION, SESSION_HEADER

LONGEST_KEY = 255
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')

log = logging.getLogger("callgate.gateway")


class CallRequest(Struct, forbid_unknown_fields=True):
    """A tool call, as the model made it."""

    name: str
    arguments: Raw = msgspec.field(default_factory=lambda: Raw(b"null"))
    session: Annotated[str, Meta(min_length=1, max_length=LONGEST_SESSION)] | None = None
    id: Annotated[str, Meta(max_length=1024)] | None = None


class ToolList(Struct):
    tools: list[ToolDefinition]


class _Field:
    """A key that equals no other, so that a dict keeps one that is given twice."""

    def __init__(self, name: str) -> None:
        self.name = name


_read_fields = msgspec.json.Decoder(dict[_Field, Raw], dec_hook=lambda _, name: _Field(name)).decode
_read_request = msgspec.json.Decoder(CallRequest).decode


class Calls:
    def __init__(self, gateway: Gateway, settings: Settings) -> None:
        self._gateway, self._settings = gateway, settings

    async def tools(self, request: Request) -> Response:
        return json_response(ToolList(self._gateway.tools(request.state.caller)))

    async def call(self, request: Request) -> Response:
        """A client that leaves does not cancel its call, so asking again finds the real outcome."""
        given, arguments = _parse((await request.body()).removeprefix(BOM_UTF8))
        session = self._session(given.session, request.headers)
        call = Call(given.name, arguments, session, given.id, _idempotency_key(request.headers))
        try:
            return _response(await self._gateway.call(call, request.state.caller))
        except (Exception, asyncio.CancelledError) as error:  # the server's own 500 would invite a retry
            log.error("a call ended without an answer: %s", type(error).__name__)
            return _response(CUT_SHORT)

    def _session(self, session: str | None, headers: Headers) -> str | None:
        if SESSION_HEADER in headers and headers[SESSION_HEADER] != session:
            raise Refused("bad_request", f"Name the session in the body, not in a {SESSION_HEADER} header.")
        if session is not None and self._settings.sessions != "named":
            cause = (
                "This gateway keeps one session for each caller. Leave session out, or set sessions: named."
            )
            raise Refused("bad_request", cause)
        return session or get_default_session(self._settings)


def _response(result: Result) -> Response:
    answer = Answer(
        result.ok, result.code, result.message, result.value, result.retry_after, result.approval_id
    )
    return answer.response()


def _parse(body: bytes) -> tuple[CallRequest, Any]:
    """The request, and its arguments as they were written, which only the engine may read."""
    try:
        given, fields = _read_request(body), _read_fields(body)
        if len({field.name for field in fields}) < len(fields):
            raise ValueError("a field is given twice")
        raw = bytes(given.arguments)
        return given, msgspec.json.decode(raw) if raw.startswith((b'"', b"null")) else raw
    except RecursionError:
        raise Refused("too_large", "The request is nested too deeply. Send flatter data.") from None
    except (ValueError, msgspec.DecodeError) as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        advice = "Send one JSON object with name, and any of arguments, session and id."
        raise Refused("bad_request", f"The request cannot be read: {cause}. {advice}") from None


def _idempotency_key(headers: Headers) -> str | None:
    """The standard quotes it and most clients do not; both spell the same key."""
    key = headers.get("idempotency-key")
    if key is None:
        return None
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if not (0 < len(key) <= LONGEST_KEY and key.isascii() and key.isprintable()):
        raise Refused("bad_request", f"An Idempotency-Key is 1 to {LONGEST_KEY} printable ASCII characters.")
    return key
