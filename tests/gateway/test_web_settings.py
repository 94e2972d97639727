"""The HTTP application under other settings and failures, in this process."""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from callgate import Caller, Engine
from callgate_plugins.gateway.config.settings import Credentials, Jwt, Listen, Settings
from callgate_plugins.gateway.web.app import make_app
from gateway.issuer import AGENTS, ISSUER, Issuer, bearer, token
from servers import RedisServer

KEY = "k" * 32
KEYS = Credentials(keys={KEY: Caller("sam")})
PUBLIC = Listen(host="0.0.0.0", allowed_hosts=("Gate.example", "other.example:8443"))


def ask(path="/mcp", headers=(), json=None, gateway=None, **settings):
    fine = PlainTextResponse("fine")
    settings = Settings(**{"policy": Path(), "agents": KEYS} | settings)
    app = make_app(gateway, settings, fine, [Route("/healthz", fine)])

    async def send():
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            client.headers.update(bearer(KEY))
            return await client.request("POST" if json else "GET", path, headers=headers, json=json)

    return asyncio.run(send())


@pytest.mark.parametrize(
    ("listen", "good", "bad"),
    [
        (
            Listen(host="0.0.0.0"),
            ["localhost", "LOCALHOST:1", "127.0.0.1:8700", "[::1]:8700"],
            ["10.0.0.7", "localhost.evil.example", "localhost:1@evil.example", "127.0.0.1/x", ""],
        ),
        (
            PUBLIC,
            ["gate.example", "gate.example:443", "other.example:8443"],
            ["localhost", "other.example", "a.gate.example", 'gate.example:"'],
        ),
    ],
)
def test_hosts_and_their_origins(listen, good, bad):
    for host in good + bad:
        assert ask(headers={"host": host}, listen=listen).status_code == (200 if host in good else 421), host
        response = ask(headers={"host": good[0], "origin": f"https://{host}"}, listen=listen)
        assert response.status_code == (200 if host in good else 403), host
    assert ask(headers={"host": good[0], "origin": "null"}, listen=listen).status_code == 403


def test_only_probes_answer_at_any_address():
    for host in ("10.0.0.7:8700", "[fd00::7]:8700", "localhost"):
        statuses = [ask(path, {"host": host}, listen=PUBLIC).status_code for path in ("/healthz", "/mcp")]
        assert statuses == [200, 421]


@pytest.mark.parametrize("written", ["https://App.example/", "https://app.example:443"])
def test_an_allowed_origin_can_read_the_answer(written):
    listen = Listen(allowed_origins=(written,))
    response = ask(headers={"origin": "https://app.example"}, listen=listen)
    assert response.headers["access-control-allow-origin"] == "https://app.example"
    for origin in ("http://app.example", "http://localhost"):
        assert ask(headers={"origin": origin}, listen=listen).status_code == 403


def test_two_credentials_are_refused():
    assert ask(headers=[("authorization", f"Bearer {KEY}"), ("authorization", "Bearer x")]).status_code == 400


def test_a_session_is_refused_unless_clients_may_name_them():
    response = ask("/v1/calls", json={"name": "look", "session": "new"})
    assert response.status_code == 400 and "sessions: named" in response.json()["message"]


def test_without_approvers_nobody_approves_and_without_jwt_there_is_no_metadata():
    response = ask("/v1/approvals")
    assert response.status_code == 401 and "resource_metadata" not in response.headers["www-authenticate"]
    assert ask("/.well-known/oauth-protected-resource").json()["code"] == "not_found"


def test_metadata_names_the_public_url_behind_a_proxy():
    agents = Credentials(jwt=Jwt(issuer=ISSUER, audience="https://gate.example/mcp", key="s" * 32))
    path, options = "/.well-known/oauth-protected-resource/mcp", {"listen": PUBLIC, "agents": agents}
    challenge = ask("/mcp", {"host": "gate.example"}, **options).headers["www-authenticate"]
    assert f'resource_metadata="https://gate.example{path}"' in challenge
    assert ask(path, {"host": "gate.example"}, **options).json()["resource"] == "https://gate.example/mcp"


def test_an_issuer_that_is_down_is_a_503():
    with Issuer() as issuer:
        issuer.status = 502
        agents = Credentials(jwt=Jwt(issuer=ISSUER, audience=AGENTS, jwks_url=issuer.url))
        response = ask(headers=bearer(token()), agents=agents)
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")


def test_a_store_that_is_down_is_a_503_for_approvers(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\ntools: {a: {schema: {type: object}, roles: ['*'], retry: read_only}}")
    with RedisServer() as redis:
        gateway = SimpleNamespace(engine=Engine.load(policy, store=redis.url))
        options = {"gateway": gateway, "agents": None, "approvers": KEYS}
        assert ask("/v1/approvals", **options).json() == {"approvals": []}
    assert ask("/v1/approvals", **options).status_code == 503
    gateway.engine.close()


@pytest.mark.parametrize("error", [asyncio.CancelledError, RuntimeError])
def test_a_call_that_is_cut_short_invites_no_retry(error, caplog):
    async def call(*_):
        raise error("private")

    response = ask("/v1/calls", json={"name": "pay"}, gateway=SimpleNamespace(call=call))
    assert (response.status_code, response.json()["code"]) == (424, "outcome_unknown")
    assert "private" not in response.text + caplog.text
