"""Serving HTTP, in one process or several."""

import asyncio
import logging
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from ipaddress import ip_address
from typing import Any

import uvicorn
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from callgate import Caller, PolicyError, StoreError
from callgate.plugin.commands import CouldNotRun
from callgate_plugins.gateway.config.settings import Listen, Settings
from callgate_plugins.gateway.core import Gateway, store_url
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.mcp_front import McpFront
from callgate_plugins.gateway.serving import logs
from callgate_plugins.gateway.serving.signals import STOP_SIGNALS, on_stop_signal
from callgate_plugins.gateway.sessions import get_default_session
from callgate_plugins.gateway.web.app import make_app
from callgate_plugins.gateway.web.probes import Probes
from callgate_plugins.gateway.web.streams import only_listens
from callgate_plugins.mcp.identity import Request

log = logging.getLogger("callgate.gateway")

_LINGER = 0.25  # seconds; a client may list tools to check the result that it has just had
_LAST_WORDS = 2  # seconds for responses to leave once draining has ended
_KEEP_ALIVE = 75  # longer than clients and balancers keep a connection, so that none is closed under a call


def serve_http(settings: Settings) -> None:
    workers = settings.listen.workers
    if workers > 1 and (store_url(settings) or "memory://").strip() == "memory://":
        raise CouldNotRun("several workers need a shared store: set store: to sqlite:///PATH or redis://HOST")
    with _bind(settings.listen) as listener:
        settings = replace(settings, listen=replace(settings.listen, port=listener.getsockname()[1]))
        config = uvicorn.Config(
            _Worker(settings),
            workers=workers,
            interface="asgi3",
            lifespan="on",
            http="h11",  # httptools is a little faster, but keeps headers of any size in memory
            ws="none",
            log_config=logs.CONFIG,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=_LAST_WORDS,
            timeout_worker_healthcheck=30,
        )
        if not (_run_several if workers > 1 else _run_one)(config, listener):
            raise SystemExit(CouldNotRun.exit_code)


def _bind(listen: Listen) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        listener = socket.create_server((listen.host, listen.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise CouldNotRun(f"cannot listen on {listen.host}:{listen.port}: {cause}") from error
    if not (listen.allowed_hosts or ip_address(listener.getsockname()[0]).is_loopback):
        log.warning("calls from other machines are refused until listen.allowed_hosts names this gateway")
    # Connections inherit this. Without it, a response in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _run_one(config: uvicorn.Config, listener: socket.socket) -> bool:
    for number in STOP_SIGNALS:  # uvicorn raises the signal again when it is done, but a drain is a success
        signal.signal(number, lambda *_: None)
    try:
        uvicorn.Server(config).run([listener])
    except SystemExit:
        return False
    return True


def _run_several(config: uvicorn.Config, listener: socket.socket) -> bool:
    supervisor = Multiprocess(config, [listener])
    supervisor.run()
    return all(process.exitcode != STARTUP_FAILURE for process in supervisor.processes)


class _Worker:
    """The ASGI application. Until it starts it holds only settings, so it can be sent to a new process."""

    _app: ASGIApp

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            return await self._app(scope, receive, send)
        await receive()
        async with AsyncExitStack() as stack:
            try:
                self._app = await stack.enter_async_context(_running(self._settings))
            except (BackendError, PolicyError, StoreError, OSError) as error:
                return await send({"type": "lifespan.startup.failed", "message": str(error)})
            await send({"type": "lifespan.startup.complete"})
            await receive()
        return await send({"type": "lifespan.shutdown.complete"})


@asynccontextmanager
async def _running(settings: Settings) -> AsyncIterator[ASGIApp]:
    listen = settings.listen
    stateless = listen.stateless or listen.workers > 1
    async with Gateway(settings) as gateway:
        front = McpFront(gateway, _caller_of, session=get_default_session(settings), stateless=stateless)
        manager = StreamableHTTPSessionManager(
            front, stateless=stateless, max_request_body_size=listen.max_body
        )

        async def mcp_app(scope: Scope, receive: Receive, send: Send) -> None:
            # The SDK lets only the user who opened a handshake-era session use it.
            owner = AccessToken(token="", client_id=scope["state"]["caller"].key, scopes=[])
            scope["user"] = AuthenticatedUser(owner)
            if scope["method"] != "POST" or only_listens(scope):
                return await manager.handle_request(scope, receive, send)
            with gateway.work:  # until the response has been sent, for uvicorn's stop cuts event streams
                return await manager.handle_request(scope, receive, send)

        stop_uvicorn: Any = signal.getsignal(signal.SIGTERM)
        signalled = asyncio.Event()

        async def stop() -> None:
            await signalled.wait()
            await gateway.work.drain(listen.drain)
            await asyncio.sleep(_LINGER)
            front.listeners.close()
            stop_uvicorn(signal.SIGTERM, None)

        app = make_app(gateway, settings, mcp_app, Probes(gateway).routes)
        async with manager.run():
            with on_stop_signal(signalled.set):
                stopping = asyncio.create_task(stop())
                host = f"[{listen.host}]" if ":" in listen.host else listen.host
                log.info("listening on http://%s:%d", host, listen.port)
                yield app
                stopping.cancel()


def _caller_of(request: Request) -> Caller:
    assert request.request is not None
    caller: Caller = request.request.scope["state"]["caller"]
    return caller
