"""The HTTP application: which path needs which credential."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from callgate import StoreError
from callgate_plugins.gateway.config.settings import Credentials, Jwt, Settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.web.answers import Answer, Refused, json_response
from callgate_plugins.gateway.web.api_description import describe
from callgate_plugins.gateway.web.approval_desk import ApprovalDesk
from callgate_plugins.gateway.web.auth import Authenticator, Unauthorized
from callgate_plugins.gateway.web.guard import Guard, allowed_origins, read_ahead
from callgate_plugins.gateway.web.rest import Calls
from callgate_plugins.gateway.web.streams import only_listens, serve_while

_METADATA = "/.well-known/oauth-protected-resource"

log = logging.getLogger("callgate.gateway")


def make_app(gateway: Gateway, settings: Settings, mcp_app: ASGIApp, open_routes: Sequence[Route]) -> ASGIApp:
    """`mcp_app` finds its caller in `scope["state"]["caller"]`. `open_routes` need no credential."""
    agents, approvers = settings.agents or Credentials(), settings.approvers or Credentials()
    max_body = settings.listen.max_body
    for_agents = (Authenticator(agents), max_body, agents.jwt)
    agent = [Middleware(_Door, *for_agents)]
    approver = [Middleware(_Door, Authenticator(approvers, never=agents), max_body, None)]
    calls, desk, description = Calls(gateway, settings), ApprovalDesk(gateway), describe()

    async def openapi(_: Request) -> Response:
        return json_response(description)

    routes = [
        Route("/mcp", _Door(mcp_app, *for_agents)),
        Route("/v1/calls", calls.call, methods=["POST"], middleware=agent),
        Route("/v1/tools", calls.tools, middleware=agent),
        Route("/v1/approvals", desk.pending, middleware=approver),
        Route("/v1/approvals/{id}/approve", desk.approve, methods=["POST"], middleware=approver),
        Route("/v1/approvals/{id}/deny", desk.deny, methods=["POST"], middleware=approver),
        Route("/openapi.json", openapi),
        *(_metadata_routes(agents.jwt) if agents.jwt else ()),
        *open_routes,
    ]
    origins = allowed_origins(settings.listen)
    cors = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        expose_headers=["Mcp-Session-Id", "Retry-After", "WWW-Authenticate"],
    )
    app = Starlette(routes=routes, middleware=[cors] if origins else [], exception_handlers=_HANDLERS)
    app.router.redirect_slashes = False
    return Guard(app, settings.listen, probes={route.path for route in open_routes})


class _Door:
    """Lets in a request with a credential and a body that fits. A stranger's body is never read."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, max_body: int, jwt: Jwt | None) -> None:
        self._app, self._authenticator, self._max_body, self._jwt = app, authenticator, max_body, jwt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        identify = partial(self._authenticator.caller, request.headers)
        try:
            request.state.caller = await identify()
        except Unauthorized as refusal:
            challenge = {"WWW-Authenticate": self._challenge(request)}
            await refusal.answer.response(challenge)(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            receive = await read_ahead(request, self._max_body)
            if only_listens(scope):
                await serve_while(identify, self._app, scope, receive, send)
            else:  # a call outlasts its token, since cutting it short would lose its outcome
                await self._app(scope, receive, send)

    def _challenge(self, request: Request) -> str:
        parts = ['Bearer realm="callgate"']
        if "authorization" in request.headers:
            parts.append('error="invalid_token"')
        if self._jwt:
            parts.append(f'resource_metadata="{_resource(request, self._jwt).replace(path=_METADATA)}/mcp"')
        return ", ".join(parts)


def _resource(request: Request, jwt: Jwt) -> URL:
    """The audience, if that is this gateway's URL: it has the right scheme behind a TLS proxy."""
    host = request.headers["host"]
    is_ours = f"{jwt.audience}/".startswith((f"https://{host}/", f"http://{host}/"))
    return URL(jwt.audience if is_ours else f"{request.scope['scheme']}://{host}/mcp")


def _metadata_routes(jwt: Jwt) -> list[Route]:
    """RFC 9728, which tells an MCP client where to get a token."""

    async def metadata(request: Request) -> Response:
        return json_response(
            {
                "resource": str(_resource(request, jwt)),
                "authorization_servers": [jwt.issuer],
                "bearer_methods_supported": ["header"],
            }
        )

    return [Route(_METADATA, metadata), Route(f"{_METADATA}/mcp", metadata)]


async def _refused(_: Request, refusal: Refused) -> Response:
    return refusal.answer.response({"Connection": "close"} if refusal.answer.code == "too_slow" else None)


async def _no_route(_: Request, error: HTTPException) -> Response:
    code = "not_found" if error.status_code == 404 else "bad_method"
    return Answer(False, code, f"{error.detail}. See /openapi.json.").response(error.headers)


async def _no_store(_: Request, error: StoreError) -> Response:
    log.warning("the store cannot be reached")
    return Answer(False, "unavailable", "The gateway's store cannot be reached. Try again.").response()


_HANDLERS: dict[Any, Callable[..., Any]] = {
    Refused: _refused,
    StoreError: _no_store,
    404: _no_route,
    405: _no_route,
}
