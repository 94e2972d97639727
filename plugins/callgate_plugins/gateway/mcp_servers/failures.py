"""What an upstream failure says about whether anything happened. No upstream text is passed on."""

import httpx2
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    UNSUPPORTED_PROTOCOL_VERSION,
    URL_ELICITATION_REQUIRED,
)

from callgate import ToolError, TransientError
from callgate_plugins.common.mcp_errors import is_bad_output
from callgate_plugins.gateway.errors import BackendError

NEEDS_INPUT = "The tool needs input from the user, which cannot be asked for through this client."

_REFUSALS = {
    INVALID_PARAMS: "The tool's server refused the call: it does not accept this tool or these arguments.",
    METHOD_NOT_FOUND: "The tool's server refused the call: it does not have this tool.",
    MISSING_REQUIRED_CLIENT_CAPABILITY: NEEDS_INPUT,
    URL_ELICITATION_REQUIRED: NEEDS_INPUT,
}
_TURNED_AWAY = {301, 307, 308, 401, 403, 413, 421, 429}
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class _StatusError(httpx2.RequestError):
    """The SDK fails only the one request for a `RequestError`, and gives it as the cause."""

    def __init__(self, response: httpx2.Response, *, turned_away: bool) -> None:
        note = ", a redirect, which is not followed" if response.is_redirect else ""
        super().__init__(f"it answered HTTP {response.status_code}{note}", request=response.request)
        self.turned_away = turned_away


async def check_status(response: httpx2.Response) -> None:
    """An HTTP client's hook. The SDK would follow some redirects, and report a 401 as it does a 500."""
    status = response.status_code
    # Many servers answer 400, in place of 404, for a session that they have forgotten.
    forgotten = status == 400 and "mcp-session-id" in response.request.headers
    if forgotten or status in _TURNED_AWAY or response.is_redirect:
        raise _StatusError(response, turned_away=forgotten or status in _TURNED_AWAY)


def outcome(error: Exception) -> Exception:
    """What to raise to the engine for a call that failed. When in doubt, the call may have run."""
    if _never_ran(error):
        return TransientError(describe(error))
    if isinstance(error, ConnectionClosedError):
        return ConnectionError(describe(error))
    if isinstance(error, MCPError) and error.code in _REFUSALS and not is_bad_output(error.message):
        return ToolError(_REFUSALS[error.code])
    return RuntimeError(describe(error))


def _never_ran(error: Exception) -> bool:
    cause = error.__cause__
    if isinstance(cause, _NEVER_CONNECTED) or (isinstance(cause, _StatusError) and cause.turned_away):
        return cause.request.method == "POST"  # a GET resumes the answer to a call that was sent
    return isinstance(error, SessionNotFoundError) or (
        isinstance(error, MCPError) and error.code in (HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION)
    )


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """The cause, in words that are safe to log."""
    match error := innermost(error):
        case BackendError():
            return str(error)
        case TimeoutError():
            return "it did not answer in time"
        case ConnectionClosedError(__cause__=_StatusError() as cause):
            return str(cause)
        case ConnectionClosedError(__cause__=Exception() as cause):
            return f"the request failed with {type(cause).__name__}"
        case ConnectionClosedError():
            return "it closed the connection"
        case SessionNotFoundError():
            return "it has forgotten the session"
        case MCPError():
            return f"it answered with JSON-RPC error {error.code}"
    return f"the exchange failed with {type(error).__name__}"
