"""`callgate serve` as a real process, between a client and an API that records what it is sent."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from uuid import uuid4

import httpx2
import jsonschema
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gateway.issuer import AGENTS, APPROVERS, ISSUER, Issuer, bad_credentials, bearer, token
from servers import free_port
from support import eventually

POLICY = """
version: 1
defaults: {schema: {type: object, additionalProperties: true}, roles: [support]}
tools:
  look: {retry: read_only, repeat: 1000}
  rare: {retry: read_only, limits: [{max: 1, every: 1h}]}
  secret: {retry: read_only, roles: [admin]}
  pay: {retry: side_effecting}
  hold: {retry: side_effecting}
  vanish: {retry: side_effecting}
  refund: {retry: side_effecting, approvers: [manager], rules: [{id: ask, then: approve}]}
  erase: {retry: side_effecting, rules: [{id: confirm, then: approve}]}
rules:
  - {id: tenants, unless: {caller.tenant: {in: [acme, globex]}}, then: deny}
"""
TOOLS = ["look", "rare", "secret", "pay", "hold", "vanish", "refund", "erase"]
KEY, MAX_BODY = "k" * 32, 100_000


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=str(self.headers), body=body))
        if self.path == "/hold":
            self.server.release.wait(10)
        if self.path != "/vanish":
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site:
    """Every answer that passes through `ask` is checked against the OpenAPI description."""

    def __init__(self, client, api, log):
        self.client, self.port, self.api, self.log = client, client.base_url.port, api, log
        self.description = client.get("/openapi.json").json()

    def ask(self, method, path, headers, id="", **options):
        response = self.client.request(method, path.format(id=id), headers=headers, **options)
        described = self.description["paths"][path.partition("?")[0]][method.lower()]["responses"][
            str(response.status_code)
        ]
        schema = described["content"][response.headers["content-type"]]["schema"]
        jsonschema.Draft202012Validator(self.description | schema).validate(response.json())
        assert response.status_code == 200 or response.json()["code"] in described["description"]
        return response

    def post(self, content, headers=None):
        return self.ask("POST", "/v1/calls", bearer(token()) | (headers or {}), content=content)

    def call(self, name, arguments=None, headers=None, **more):
        return self.post(json.dumps({"name": name, "arguments": arguments} | more), headers)

    def pending(self, headers):
        return [each["id"] for each in self.ask("GET", "/v1/approvals", headers).json()["approvals"]]

    def decide(self, verb, id, headers):
        return self.ask("POST", f"/v1/approvals/{{id}}/{verb}", headers, id)

    def mcp_call(self, credential, mode, name, arguments):
        async def call():
            async with httpx2.AsyncClient(headers=bearer(credential)) as http:
                transport = streamable_http_client(f"http://127.0.0.1:{self.port}/mcp", http_client=http)
                async with Client(transport, mode=mode) as client:
                    return await client.call_tool(name, arguments)

        return asyncio.run(call())


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("web"), free_port()
    api = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    api.seen, api.release = [], threading.Event()
    threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
    with Issuer() as issuer, httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=30) as client:
        jwt = {"issuer": ISSUER, "jwks_url": issuer.url}
        routes = {tool: {"method": "POST", "path": f"/{tool}"} for tool in TOOLS}
        settings = {
            "version": 1,
            "policy": "policy.yaml",
            "store": "sqlite:///state.db",
            "sessions": "named",
            "listen": {"port": port, "max_body": "100KB", "drain": "1s"},
            "http": {"api": {"url": f"http://127.0.0.1:{api.server_port}", "tools": routes}},
            "agents": {
                "jwt": jwt | {"audience": AGENTS},
                "keys": [{"key": KEY, "id": "job", "roles": ["support", "manager"], "tenant": "acme"}],
            },
            "approvers": {"jwt": jwt | {"audience": APPROVERS}},
        }
        (folder / "policy.yaml").write_text(POLICY)
        (folder / "gateway.yaml").write_text(json.dumps(settings))
        with (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "callgate", "serve", "gateway.yaml"]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

        def is_up():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx2.TransportError):
                return client.get("/readyz").is_success

        try:
            eventually(is_up)
            yield Site(client, api, folder / "log")
        finally:
            process.kill()
            process.wait()
            api.shutdown()
            api.server_close()


@pytest.fixture
def site(running):
    running.api.seen.clear()
    yield running
    assert "Traceback" not in running.log.read_text()


def fresh():
    return {"n": uuid4().hex}


def approver(sub="mia", roles=("manager",), **more):
    return bearer(token(**{"aud": APPROVERS, "sub": sub, "roles": roles} | more))


def outcome(response):
    return response.status_code, response.json()["code"]


def test_bad_tokens_get_nothing_on_any_route(site):
    waiting = site.call("refund", fresh()).json()["approval_id"]
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look"}}
    for name, headers in (bad_credentials() | {"an approver's": approver(roles=["support"])}).items():
        for response in (
            *(site.client.request(verb, "/mcp", headers=headers, json=message) for verb in ("POST", "GET")),
            site.ask("POST", "/v1/calls", headers, json={"name": "look"}),
            site.ask("GET", "/v1/tools", headers),
        ):
            assert outcome(response) == (401, "unauthorized"), name
            assert "resource_metadata=" in response.headers["www-authenticate"]
    agents = {
        "an agent's": approver(aud=AGENTS),
        "both": approver(aud=[APPROVERS, AGENTS]),
        "key": bearer(KEY),
    }
    for name, headers in (bad_credentials(aud=APPROVERS, sub="mia", roles=["manager"]) | agents).items():
        for response in (
            site.ask("GET", "/v1/approvals", headers),
            site.decide("approve", waiting, headers),
            site.decide("deny", waiting, headers),
        ):
            assert outcome(response) == (401, "unauthorized"), name
            assert response.headers["www-authenticate"].startswith("Bearer ")
    assert waiting in site.pending(approver())
    assert site.api.seen == []


def test_another_tenant_gets_nothing(site):
    outsider, neighbour = token(tenant="initech"), bearer(token(tenant="globex"))
    assert outcome(site.call("look", headers=bearer(outsider))) == (403, "denied")
    assert site.mcp_call(outsider, "auto", "look", {}).is_error
    arguments = fresh()
    waiting = site.call("refund", arguments).json()["approval_id"]
    for tenant in ("globex", None):
        assert waiting not in site.pending(approver(tenant=tenant))
        for verb in ("approve", "deny"):
            theirs, none = (site.decide(verb, id, approver(tenant=tenant)) for id in (waiting, "ap_0"))
            assert (theirs.status_code, theirs.json()) == (404, none.json())
    site.decide("approve", waiting, approver())
    assert outcome(site.call("refund", arguments, neighbour)) == (403, "approval_required")
    assert site.api.seen == []
    key = {"idempotency-key": uuid4().hex}
    assert outcome(site.call("refund", arguments, key)) == (200, "ok")
    assert outcome(site.call("refund", arguments, neighbour | key)) == (403, "approval_required")


def test_no_credential_goes_upstream_or_into_the_log(site):
    credentials = [token(), KEY]
    for credential, mode in zip(credentials, ("auto", "legacy"), strict=True):
        assert site.call("look", headers=bearer(credential)).json()["ok"]
        assert not site.mcp_call(credential, mode, "look", {}).is_error
    assert len(site.api.seen) == 4
    passed_on = repr(site.api.seen) + site.log.read_text()
    assert "authorization" not in repr(site.api.seen).lower()
    assert not any(credential[-30:] in passed_on for credential in credentials)


def test_a_401_leads_a_client_to_the_issuer(site):
    challenge = site.client.post("/mcp").headers["www-authenticate"]
    metadata = site.client.get(challenge.split('resource_metadata="')[1].rstrip('"')).json()
    assert metadata["resource"] == f"http://127.0.0.1:{site.port}/mcp"
    assert metadata["authorization_servers"] == [ISSUER]


def test_tools_are_those_of_the_caller(site):
    listed = site.ask("GET", "/v1/tools", bearer(token(roles=["admin"]))).json()["tools"]
    assert [tool["name"] for tool in listed] == ["secret"]
    assert outcome(site.call("secret")) == (403, "forbidden")
    assert outcome(site.call("nothing")) == (404, "unknown_tool")


def test_arguments_reach_the_engine_as_they_were_written(site):
    exact = {"n": 2**80 + 1, "é": "ü"}
    for arguments in (exact, json.dumps(exact)):
        assert site.call("look", arguments).json()["value"] == exact
    assert site.post(b'\xef\xbb\xbf{\r\n"name": "look"}\r\n').json()["value"] == {}
    site.api.seen.clear()
    for text in ('{"a": 1, "a": 2}', '{"a": 1e999}', '{"a": 9007199254740993.5}', "[]", '"{\\"a\\":"'):
        response = site.post(f'{{"name": "look", "arguments": {text}}}')
        assert outcome(response) == (400, "malformed_arguments"), text
    for depth in (100, 40_000):
        nested = "[" * depth + "]" * depth
        assert outcome(site.post(f'{{"name": "look", "arguments": {{"a": {nested}}}}}')) == (413, "too_large")
    assert site.api.seen == []


def test_a_body_that_is_not_one_call_is_refused(site):
    for body in (
        '{"name": "secret", "roles": ["admin"]}',
        '{"name": "look", "caller": {"id": "root"}}',
        '{"name": "secret", "n\\u0061me": "look"}',
        '{"name": "look", "session": ""}',
        '{"name": "\\ud800"}',
        '{"name": 7}',
        '[{"name": "look"}]',
        '{"name": "look"',
        b'{"name": "\xff"}',
        '{"name": "look"}'.encode("utf-16"),
        "",
    ):
        assert outcome(site.post(body)) == (400, "bad_request"), body
    for headers in ({"idempotency-key": '""'}, {"idempotency-key": "k" * 256}, {"callgate-session": "a"}):
        assert outcome(site.call("look", headers=headers)) == (400, "bad_request"), headers
    assert site.api.seen == []


def test_a_key_replays_quoted_or_not_and_refuses_other_arguments(site):
    arguments, key = fresh(), uuid4().hex
    assert outcome(site.call("pay", arguments, {"idempotency-key": key})) == (200, "ok")
    again = site.call("pay", arguments, {"idempotency-key": f'"{key}"'})
    assert (*outcome(again), again.json()["value"]) == (200, "replayed", arguments)
    assert outcome(site.call("pay", fresh(), {"idempotency-key": key})) == (422, "idempotency_conflict")
    assert len(site.api.seen) == 1


def test_named_sessions_are_apart(site):
    arguments = fresh()
    codes = [site.call("pay", arguments, session=name).json()["code"] for name in "aab"]
    assert codes == ["ok", "duplicate_call", "ok"]


def test_a_status_says_whether_to_retry(site):
    site.call("rare")
    limited = site.call("rare")
    assert outcome(limited) == (429, "rate_limited")
    assert limited.json()["retry_after"] <= int(limited.headers["retry-after"]) <= 3601
    for _ in range(2):
        lost = site.call("vanish")
        assert outcome(lost) == (424, "outcome_unknown") and "retry-after" not in lost.headers
    assert [each.path for each in site.api.seen] == ["/rare", "/vanish"]


def test_a_client_that_leaves_finds_the_outcome_later(site):
    key = {"idempotency-key": uuid4().hex}
    leaver = HTTPConnection("127.0.0.1", site.port)
    leaver.request("POST", "/v1/calls", '{"name": "hold", "arguments": {"n": 1}}', bearer(token()) | key)
    eventually(lambda: site.api.seen)
    leaver.close()
    assert outcome(site.call("hold", {"n": 1}, key)) == (409, "in_progress")
    site.api.release.set()
    ended = eventually(
        lambda: (again := site.call("hold", {"n": 1}, key)).status_code != 409 and again.json()
    )
    assert (ended["code"], ended["value"], len(site.api.seen)) == ("replayed", {"n": 1}, 1)


def test_approvers_see_and_decide_only_what_is_theirs(site):
    arguments = fresh()
    refund, erase = (site.call(tool, arguments).json()["approval_id"] for tool in ("refund", "erase"))
    mia, sam, joe = approver(), approver("sam"), approver("joe", ["support"])
    for person, theirs in ((mia, {refund}), (sam, {erase}), (joe, set())):
        assert {refund, erase} & set(site.pending(person)) == theirs
        for other in {refund, erase} - theirs:
            assert outcome(site.decide("approve", other, person)) == (403, "forbidden")
    shown = site.ask("GET", "/v1/approvals", mia).json()["approvals"][-1]
    assert (shown["tool"], shown["arguments"], shown["caller"]) == ("refund", arguments, "sam")
    assert site.decide("deny", refund, mia).json() == {"id": refund, "state": "denied"}
    assert outcome(site.decide("approve", refund, mia)) == (409, "already_decided")
    assert site.decide("approve", erase, sam).json() == {"id": erase, "state": "granted"}
    assert outcome(site.call("refund", arguments)) == (403, "approval_denied")
    assert outcome(site.call("erase", arguments)) == (200, "ok")
    assert [each.path for each in site.api.seen] == ["/erase"]


def test_approvals_are_listed_in_pages(site):
    for _ in range(3):
        site.call("refund", fresh())
    mia = approver()
    page = site.ask("GET", "/v1/approvals?limit=2&offset=1", mia).json()["approvals"]
    assert [approval["id"] for approval in page] == site.pending(mia)[1:3]
    for query in ("limit=1001", "limit=-1", "offset=x"):
        assert outcome(site.ask("GET", f"/v1/approvals?{query}", mia)) == (400, "bad_request")


@pytest.mark.parametrize(
    "path", ["/mcp", "/v1/calls", "/v1/approvals", "/openapi.json", "/healthz", "/metrics"]
)
def test_every_route_checks_host_and_origin(site, path):
    for header, expected in (("host", (421, "bad_host")), ("origin", (403, "bad_origin"))):
        value = "evil.example" if header == "host" else "http://evil.example"
        assert outcome(site.client.get(path, headers=bearer(token()) | {header: value})) == expected


@pytest.mark.parametrize("path", ["/mcp", "/v1/calls"])
def test_a_large_body_is_refused_before_it_ends(site, path):
    size = 2 * MAX_BODY
    for rest in (
        f"content-length: {size}\r\n\r\n",
        f"transfer-encoding: chunked\r\n\r\n{size:x}\r\n{' ' * size}",
    ):
        with socket.create_connection(("127.0.0.1", site.port), timeout=10) as connection:
            head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\n"
            connection.sendall((head + rest).encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_may_fill_the_limit(site):
    call = b'{"name": "look"}'
    assert outcome(site.post(iter([call, b" " * (MAX_BODY - len(call))]))) == (200, "ok")
    assert outcome(site.post(iter([call, b" " * (MAX_BODY - len(call) + 1)]))) == (413, "too_large")
