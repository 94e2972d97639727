"""Calls an HTTP API, and says no more about a failure than the failure proves."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

import httpx2
import msgspec

from callgate import ToolError, TransientError, current
from callgate.plugin import Redactor, attach_source
from callgate_plugins.gateway.bodies import read_at_most
from callgate_plugins.gateway.config.settings import HttpApi
from callgate_plugins.gateway.http_apis.requests import build_request
from callgate_plugins.gateway.http_apis.secrets import Secrets

MAX_RESPONSE = 8 << 20
MAX_MESSAGE = 1000

_MAX_ERROR_BODY = 64 << 10
_LONGEST_WAIT = 86_400
_CONNECTING_SHARE = 0.8  # of the time left, so that "never connected" is known before the call times out
_TRY_LATER = (408, 421, 425, 429)
_ABOUT_CREDENTIALS = (401, 407)  # their bodies tend to quote a part of the key
_CANCELLED = 499  # by a proxy, perhaps after the server began

log = logging.getLogger("callgate.gateway")


class Redirected(Exception):
    """The API may have acted before it redirected, and another try would be redirected too."""


class Failing(ConnectionError):
    """The API may have acted, and another try may work."""

    def __init__(self, summary: str, retry_after: float | None) -> None:
        super().__init__(summary)
        self.retry_after = retry_after


class _Unreadable(Exception):
    """Says what is wrong with a response's body."""


class HttpBackend:
    """It uses bare transports, which have no cookies, redirects, netrc, proxies or log of URLs."""

    is_ready = True  # it keeps no connection to lose; a tool's breaker watches the API's health

    def __init__(self, api: HttpApi) -> None:
        self.name = api.name
        self._api = api
        self._secrets = Secrets(api)
        trust = httpx2.create_ssl_context()
        # A server may close an idle connection just as a request leaves. A read is tried again,
        # but a write's outcome would be unknown, so each write has a new connection.
        self._reads, self._writes = (
            httpx2.AsyncHTTPTransport(
                trust, limits=httpx2.Limits(max_connections=None, max_keepalive_connections=idle)
            )
            for idle in (64, 0)
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reads.aclose()
        await self._writes.aclose()

    def serves(self, tool: str) -> bool:
        return tool in self._api.tools

    async def call(self, tool: str, arguments: Mapping[str, Any], output: Any = None) -> Any:
        """The tool's `output` applies to an error's body here, before the body is prefixed and truncated."""
        request = build_request(self._api, self._api.tools[tool], arguments, current().idempotency_key)
        async with aclosing(await self._send(tool, request)) as response:
            if not response.is_success:
                raise await self._failure(tool, response, output)
            try:
                return self._parse_result(response, await _read(response, MAX_RESPONSE))
            except _Unreadable as error:
                fault = str(error)
            except RecursionError:
                fault = "nests too deeply"
            except httpx2.RequestError:
                if request.method == "GET":
                    raise ConnectionError("the answer broke off") from None
                fault = "broke off"
        # The status proves that it ran, so this is no failure.
        return f"The API answered {_status(response)}, but its answer {fault}, and cannot be shown."

    def _parse_result(self, response: httpx2.Response, text: str) -> Any:
        """JSON as data, other text as it is, and None for no body."""
        if "json" in response.headers.get("Content-Type", "json").lower():
            with suppress(msgspec.DecodeError):
                data = msgspec.json.decode(text)
                if (hidden := self._secrets.result(data)) != data:  # `text` may spell a secret with escapes
                    text = json.dumps(hidden, ensure_ascii=False)
                return attach_source(hidden, text, self._secrets.result(text))
        return self._secrets.result(text) or None

    async def _send(self, tool: str, request: httpx2.Request) -> httpx2.Response:
        connecting = asyncio.timeout(current().remaining * _CONNECTING_SHARE)
        sent = False

        async def watch(event: str, _: object) -> None:
            nonlocal sent
            if event.endswith("send_request_headers.started"):
                connecting.reschedule(None)
                sent = True

        request.extensions["trace"] = watch
        transport = self._reads if request.method == "GET" else self._writes
        if transport is self._writes:
            request.headers["Connection"] = "close"
        try:
            async with connecting:
                return await transport.handle_async_request(request)
        except (httpx2.RequestError, OSError) as error:
            cause = "no answer came" if sent else "cannot connect"
            log.warning("%s: %s: %s (%s)", self.name, tool, cause, type(error).__name__)
            raise (ConnectionError if sent else TransientError)(cause) from None

    async def _failure(self, tool: str, response: httpx2.Response, output: Any) -> Exception:
        code, summary = response.status_code, f"The API answered {_status(response)}."
        if not response.is_client_error or code in (*_ABOUT_CREDENTIALS, *_TRY_LATER, _CANCELLED):
            log.warning("%s: %s: the API answered %s", self.name, tool, _status(response))
        retry_after = _seconds_in(response.headers.get("Retry-After", ""))
        if code in _TRY_LATER:
            return TransientError(summary, retry_after=retry_after)
        if code in _ABOUT_CREDENTIALS:
            return ToolError(f"{summary} It refused the gateway's credentials; tell the user.")
        if response.is_redirect:
            return Redirected(summary)
        if not response.is_client_error or code == _CANCELLED:
            return Failing(summary, retry_after)
        body = detail = ""
        with suppress(_Unreadable, ValueError, httpx2.RequestError, TimeoutError):
            async with asyncio.timeout(current().remaining / 2):  # a slow body must not hide the status
                body = await _read(response, _MAX_ERROR_BODY)
            detail = " ".join(Redactor(output).redact_text(body, secrets=self._secrets.in_errors).split())
        if code == httpx2.codes.CONFLICT and "idempoten" in body.lower():
            return ConnectionError(summary)  # an earlier request with this key is still running
        return ToolError(f"{summary} {detail[:MAX_MESSAGE]}{'...' * (len(detail) > MAX_MESSAGE)}".strip())


def _status(response: httpx2.Response) -> str:
    """With the standard phrase, since the server's own could be any text."""
    return f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}".strip()


def _seconds_in(retry_after: str) -> float | None:
    """The header is a number of seconds, or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except ValueError, OverflowError:
        return None
    return min(seconds, _LONGEST_WAIT) if seconds > 0 else None


async def _read(response: httpx2.Response, limit: int) -> str:
    """The body as text. The limit holds after decompression."""
    data = await read_at_most(limit, response.aiter_bytes())
    if data is None:
        raise _Unreadable(f"is larger than {limit >> 20} MiB")
    try:
        return data.decode(response.encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError, LookupError:
        raise _Unreadable("is not text") from None
