"""What every request must pass: its Host, its Origin, its size and its pace."""

import asyncio
import re
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callgate_plugins.gateway.bodies import read_at_most
from callgate_plugins.gateway.config.settings import Listen
from callgate_plugins.gateway.web.answers import Refused
from callgate_plugins.mcp.identity import SESSION_HEADER

BODY_TIME = 30.0  # seconds

_DEFAULT_PORT = re.compile(r"^(https://.*):443$|^(http://.*):80$")
_AUTHORITY = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?")
# A proxy might read one copy, and the gateway another.
_SINGLE_HEADERS = ("host", "origin", "authorization", "idempotency-key", SESSION_HEADER)


class Guard:
    """`probes` are paths that also answer at an IP address, which DNS rebinding cannot put in a Host."""

    def __init__(self, app: ASGIApp, listen: Listen, probes: Collection[str]) -> None:
        self._app, self._probes, self._max_body = app, probes, listen.max_body
        self._hosts = {host.lower() for host in listen.allowed_hosts}
        self._origins = allowed_origins(listen)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                self._check(Headers(scope=scope), scope["path"])
        except Refused as refusal:
            await refusal.answer.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check(self, headers: Headers, path: str) -> None:
        for name in _SINGLE_HEADERS:
            if len(headers.getlist(name)) > 1:
                raise Refused("bad_request", f"The {name} header is given twice.")
        host = headers.get("host", "").lower()
        if not (self._is_ours(host) or (path in self._probes and _address(_name(host)))):
            raise Refused("bad_host", "This Host is not in the gateway's listen.allowed_hosts.")
        if "origin" in headers and not self._may_call(headers["origin"].lower()):
            raise Refused("bad_origin", "This Origin is not in the gateway's listen.allowed_origins.")
        if int(headers.get("content-length", 0)) > self._max_body:
            raise _too_large(self._max_body)

    def _is_ours(self, authority: str) -> bool:
        name = _name(authority)
        if self._hosts:
            return name in self._hosts or authority in self._hosts
        address = _address(name)
        return address is not None and address.is_loopback

    def _may_call(self, origin: str) -> bool:
        if self._origins:
            return origin in self._origins
        scheme, _, authority = origin.partition("://")
        return scheme in ("http", "https") and self._is_ours(authority)


def allowed_origins(listen: Listen) -> list[str]:
    """As browsers write them."""
    return [_DEFAULT_PORT.sub(r"\1\2", origin.lower().removesuffix("/")) for origin in listen.allowed_origins]


def _name(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority)
    return match[1] if match else ""


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address("127.0.0.1" if name == "localhost" else name.strip("[]"))
    except ValueError:
        return None


async def read_ahead(request: Request, max_body: int) -> Receive:
    """Reads the body, which may not have declared its size, and returns a `receive` that gives it again."""
    try:
        async with asyncio.timeout(BODY_TIME):
            body = await read_at_most(max_body, request.stream())
    except TimeoutError:
        raise Refused("too_slow", f"The request's body took over {BODY_TIME:g} s. Nothing ran.") from None
    if body is None:
        raise _too_large(max_body)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


def _too_large(max_body: int) -> Refused:
    return Refused("too_large", f"The request is over {max_body:,} bytes. Send less data.")
