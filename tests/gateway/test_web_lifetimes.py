"""How long a request may last and how far its token goes, in front of an MCP server on HTTP."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import httpx2
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from starlette.responses import Response

from callgate import Call, Caller, Engine
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.config.settings import Listen
from callgate_plugins.gateway.serving import http as serving
from callgate_plugins.gateway.web import app, guard, streams
from callgate_plugins.gateway.web.auth import Authenticator
from callgate_plugins.gateway.web.probes import Probes
from gateway.harness import ERAS, code, tool, write_gateway, write_policy
from gateway.issuer import AGENTS, ISSUER, RSA_KEY, bearer, pem, token
from support import eventually

TOKEN = token(roles=["dev"])
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}


@contextmanager
def on_a_thread(application):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(application, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(10)


def upstream(seen):
    server = MCPServer("upstream")

    @server.tool()
    def look() -> str:
        return "seen"

    inner = server.streamable_http_app()

    async def recording(scope, receive, send):
        async def record():
            seen.append(repr(message := await receive()))
            return message

        seen.append(repr(scope))
        is_api = scope.get("path", "").startswith("/api/")
        answer = Response(None, int(scope["path"][-3:]), {"Retry-After": "90"}) if is_api else inner
        await answer(scope, record, send)

    return recording


@contextmanager
def no_signals(_):
    yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("lifetimes"), SimpleNamespace(seen=[], later=0)
    writes = {name: tool("side_effecting") for name in ("429", "503")}
    write_policy(folder / "policy.yaml", look=tool(repeat=100), **writes)
    with pytest.MonkeyPatch.context() as patch, on_a_thread(upstream(site.seen)) as url:
        patch.setattr(app, "Authenticator", partial(Authenticator, clock=lambda: time.time() + site.later))
        patch.setattr(serving, "on_stop_signal", no_signals)
        patch.setattr(streams, "RECHECK", 0.02)
        routes = {name: {"method": "POST", "path": f"/api/{name}"} for name in writes}
        file = write_gateway(
            folder,
            store="memory://",
            mcp={"up": {"url": f"{url}/mcp", "headers": {"X-Key": "the-gateways-own"}}},
            http={"api": {"url": url, "tools": routes}},
            agents={"jwt": {"issuer": ISSUER, "audience": AGENTS, "key": pem(RSA_KEY)}},
        )
        with on_a_thread(serving._Worker(read_settings(file))) as site.url:
            yield site


@pytest.fixture
def http(site):
    site.later = 0
    with httpx2.Client(base_url=site.url, headers=bearer(TOKEN), trust_env=False, timeout=10) as client:
        yield client


def mcp_session(site, era, use):
    async def session():
        headers = bearer(TOKEN) | {"cookie": "private"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            Client(streamable_http_client(f"{site.url}/mcp", http_client=http), mode=era) as client,
            asyncio.timeout(10),
        ):
            return await use(client)

    return asyncio.run(session())


def test_nothing_of_the_callers_reaches_an_mcp_server(site, http):
    for era in ERAS:
        reply = mcp_session(site, era, lambda client: client.call_tool("look", {}, meta={"a": "private"}))
        assert (code(reply), reply.content[0].text) == ("ok", "seen")
    assert http.post("/v1/calls", json={"name": "look"}, headers={"cookie": "private"}).json()["ok"]
    sent = "".join(site.seen)
    assert sent.count('"method":"tools/call"') == 3 and "the-gateways-own" in sent
    assert not [part for part in (*TOKEN.split("."), "authorization", "private", "acme") if part in sent]


def test_a_handshake_era_stream_ends_with_its_token_and_a_new_token_reopens_it(site, http):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    opened = {"mcp-session-id": http.post("/mcp", json=hello).headers["mcp-session-id"]}
    for days in (1, 2):
        fresh = bearer(token(exp=int(time.time()) + days * 86400))
        with http.stream("GET", "/mcp", headers=opened | fresh) as stream:
            assert stream.status_code == 200
            site.later = days * 86400 + 1
            assert stream.read() == b""
        assert http.get("/mcp", headers=opened | fresh).status_code == 401


def test_a_subscription_ends_with_its_token(site, http):
    async def listen(client):
        async with client.listen(tools_list_changed=True) as changes:
            waiting = asyncio.ensure_future(anext(aiter(changes)))
            await asyncio.wait([waiting], timeout=5 * streams.RECHECK)
            assert not waiting.done()
            site.later = 2 * 86400
            await asyncio.wait([waiting])
            return waiting.exception()

    assert type(mcp_session(site, "auto", listen)).__name__ == "SubscriptionLost"


@pytest.mark.parametrize("path", ["/v1/calls", "/mcp"])
def test_a_body_that_stalls_is_refused_and_its_connection_closed(http, monkeypatch, path):
    monkeypatch.setattr(guard, "BODY_TIME", 0.05)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9"
    with socket.create_connection(("127.0.0.1", http.base_url.port), 10) as connection:
        connection.sendall(f"{head}\r\n\r\n{{".encode())
        answer = b"".join(iter(partial(connection.recv, 4096), b""))
    assert answer.startswith(b"HTTP/1.1 408") and b'"too_slow"' in answer


@pytest.mark.parametrize(("name", "told"), [("429", (503, "90")), ("503", (424, None))])
def test_an_apis_retry_after_is_passed_on_only_if_nothing_ran(http, name, told):
    response = http.post("/v1/calls", json={"name": name})
    assert (response.status_code, response.headers.get("retry-after")) == told


def test_an_mcp_client_is_told_an_apis_retry_after(site, http):
    reply = mcp_session(site, "auto", lambda client: client.call_tool("429", {}))
    assert reply.meta["callgate"] == {"code": "tool_unavailable", "retry_after": 90}


def test_the_readiness_probe_ends_nobodys_session(tmp_path):
    engine = Engine.load(write_policy(tmp_path / "policy.yaml", look=tool(repeat=1)), store="memory://")
    ways = [(name, session) for name in ("", "readyz") for session in (None, "", "readyz")]

    def look():
        calls = [(Call("look", {}, session), Caller(name, ["dev"])) for name, session in ways]
        return {engine.run(*call, lambda: 1).code for call in calls}

    look()
    gateway = SimpleNamespace(engine=engine, settings=SimpleNamespace(listen=SimpleNamespace(workers=1)))
    assert asyncio.run(Probes(gateway)._store_answers())
    assert look() == {"repeat_limit"}


@pytest.mark.parametrize(
    ("address", "names", "warns"), [("0.0.0.0", (), True), ("0.0.0.0", ("a",), False), ("::1", (), False)]
)
def test_an_open_address_with_no_allowed_hosts_is_warned_of(monkeypatch, address, names, warns):
    monkeypatch.setattr(socket, "create_server", lambda at, **_: Mock(getsockname=lambda: at))
    monkeypatch.setattr(serving, "log", log := Mock())
    serving._bind(Listen(host=address, allowed_hosts=names))
    assert log.warning.called == warns
