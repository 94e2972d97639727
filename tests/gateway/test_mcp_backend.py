"""Real MCP servers, in each era and on each transport, behind a gateway."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError
from mcp.client._memory import InMemoryTransport
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import ElicitResult

from callgate import Call, Caller, TransientError
from callgate_plugins.gateway.config.settings import McpServer, Settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.mcp_front import McpFront
from callgate_plugins.gateway.mcp_servers.backend import McpBackend
from callgate_plugins.gateway.mcp_servers.failures import outcome
from servers import free_port

SERVER = (sys.executable, str(Path(__file__).with_name("awkward_server.py")))
SECRET = "hunter2"
POLICY = """
version: 1
roles: {reader: {}, lead: {includes: [reader]}, guest: {}}
defaults: {schema: {type: object}, roles: ["*"], retry: side_effecting, timeout: 20s}
tools:
  {x_echo: {}, x_fail: {}, x_die: {}, x_misshapen: {}, x_ask: {}, x_grow: {}, x_status: {},
   x_hang: {timeout: 500ms}, x_progress: {output: {patterns: [hunter2]}}}
"""
callers = (Caller(f"caller-{number}") for number in count())
eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


class Rig:
    """A gateway and its one server, on a loop that outlives a test."""

    def __init__(self, folder, portal, stack, transport, era):
        self.run, self._stack = portal.call, stack
        self.over_http, self.modern = transport == "http", era == "modern"
        self._notes = folder / "notes"
        self._notes.touch()
        self._command = (*SERVER, str(self._notes), era)
        where = {"command": self._command}
        if self.over_http:
            port = free_port()
            self._command += (str(port),)
            where = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "ours"}}
            self.start()
        server = McpServer(name="awkward", prefix="x_", resources=("reader",), prompts=("*",), **where)
        (folder / "policy.yaml").write_text(POLICY)
        self.gateway = Gateway(Settings(policy=folder / "policy.yaml", store="memory://", mcp=(server,)))
        (self.backend,) = self.gateway.mcp_backends
        stack.enter_context(portal.wrap_async_context_manager(self.gateway))

    def start(self):
        self.process = self._stack.enter_context(subprocess.Popen(self._command))
        self._stack.callback(self.process.kill)

    def wait(self, condition):
        self.run(until, condition)

    def notes(self):
        return self._notes.read_text().split()

    def call(self, tool, **arguments):
        return self.run(self.gateway.call, Call(f"x_{tool}", arguments), next(callers))

    def as_client(self, use, caller=None, **options):
        who = caller or next(callers)

        async def session():
            async with Client(InMemoryTransport(McpFront(self.gateway, lambda _: who)), **options) as client:
                return await use(client)

        return self.run(session)


@pytest.fixture(scope="module", params=["stdio-modern", "stdio-legacy", "http-modern", "http-legacy"])
def shared(request, tmp_path_factory):
    with start_blocking_portal() as portal, ExitStack() as stack:
        yield Rig(tmp_path_factory.mktemp("rig"), portal, stack, *request.param.split("-"))


@pytest.fixture
def rig(shared):
    shared.wait(lambda: shared.backend.is_ready)
    shared._notes.write_text("")
    return shared


def test_every_page_is_listed_under_the_prefix(rig):
    assert rig.backend.serves("x_echo") and rig.backend.serves("x_status")
    assert not rig.backend.serves("echo")


@eras
def test_arguments_go_upstream_and_the_callers_meta_does_not(rig, mode):
    arguments = {"text": "é\n", "none": None, "big": 2**60, "nested": [{"none": None}]}
    meta = {"token": SECRET, "baggage": f"token={SECRET}"}
    seen = rig.as_client(lambda c: c.call_tool("x_echo", arguments, meta=meta), mode=mode).structured_content
    assert (seen["arguments"], seen["modern"]) == (arguments, rig.modern)
    assert SECRET not in str(seen)
    assert seen["headers"].get("x-key") == ("ours" if rig.over_http else None)


def test_errors_say_whether_it_may_have_run_and_quote_nothing(rig, caplog):
    codes = {-32602: "tool_error", -32601: "tool_error", -32603: "outcome_unknown", 7: "outcome_unknown"}
    codes |= {-32600: "outcome_unknown", -32700: "outcome_unknown"}  # the SDK's own, for a garbled answer
    results = {code: rig.call("fail", code=code) for code in codes}
    assert {code: result.code for code, result in results.items()} == codes
    assert SECRET not in repr(results) + caplog.text
    assert rig.notes() == ["fail"] * len(codes)


def test_a_misshapen_result_still_counts_as_run(rig):
    assert rig.call("misshapen").code == "ok"
    assert rig.call("fail", text="MCP error -32602: Output validation error: no id").code == "outcome_unknown"
    assert rig.call("fail", code=-32602, text="Invalid structured content for x").code == "outcome_unknown"
    assert rig.call("fail", text="No such order.").code == "tool_error"


def test_a_timeout_cancels_the_upstream_call(rig):
    assert rig.call("hang").code == "outcome_unknown"
    rig.wait(lambda: rig.notes() == ["hang", "cancelled"])
    if not (rig.over_http or rig.modern):  # a question might now be the abandoned call's
        reply = rig.as_client(lambda c: c.call_tool("x_ask"), mode="legacy", elicitation_callback=say_ada)
        assert reply.content[0].text == "cancel"


def test_a_death_in_mid_call_is_unknown_and_the_server_comes_back(rig):
    pid = rig.call("echo").value["pid"]
    assert rig.call("die").code == "outcome_unknown"
    rig.wait(lambda: not rig.backend.is_ready)
    assert rig.call("echo").code == "tool_unavailable"
    assert rig.backend.serves("x_echo")
    if rig.over_http:
        rig.start()
    rig.wait(lambda: rig.backend.is_ready)
    assert rig.call("echo").value["pid"] != pid
    assert rig.notes() == ["echo", "die", "echo"]


def test_http_statuses(rig):
    if not rig.over_http:
        pytest.skip("only HTTP has statuses")
    expected = {307: "tool_unavailable", 401: "tool_unavailable", 429: "tool_unavailable"}
    expected |= {202: "outcome_unknown", 303: "outcome_unknown", 502: "outcome_unknown"}
    expected |= {} if rig.modern else {400: "tool_unavailable", 404: "tool_unavailable"}
    assert {status: rig.call("status", status=status).code for status in expected} == expected
    assert len(rig.notes()) == len(expected)  # none was followed, or sent again


@eras
def test_progress_is_relayed_without_text_that_escapes_redaction(rig, mode):
    reports = []

    async def report(*values):
        reports.append(values)

    rig.as_client(lambda client: client.call_tool("x_progress", progress_callback=report), mode=mode)
    assert reports == [(1, 2, None)]


async def say_ada(context, params):
    return ElicitResult(action="accept", content={"name": "Ada"})


@eras
def test_a_question_reaches_the_user_where_the_eras_allow(rig, mode):
    reply = rig.as_client(lambda client: client.call_tool("x_ask"), mode=mode, elicitation_callback=say_ada)
    if rig.modern or mode == "legacy":
        assert [block.text for block in reply.content] == ["Ada"]
    else:
        assert reply.content[0].text == "cancel"
        assert "could not be asked" in reply.content[1].text


def test_a_question_with_no_one_to_ask_gets_a_clear_answer(rig):
    result = rig.call("ask")
    assert result.code == ("tool_error" if rig.modern else "ok")
    assert "be asked" in f"{result.message} {result.value}"


def test_a_new_tool_is_noticed_and_reported(rig, caplog):
    rig.call("grow")
    rig.wait(lambda: "x_grown" in caplog.text)
    assert rig.backend.serves("x_grown")


@eras
def test_resources_and_prompts_go_to_the_named_roles(rig, mode):
    async def as_lead(client):
        assert [item.uri for item in (await client.list_resources()).resources] == ["note://motto"]
        assert (await client.list_resource_templates()).resource_templates == []
        motto = await client.read_resource("note://motto")
        assert (motto.contents[0].text, motto.cache_scope, motto.ttl_ms) == ("Measure twice.", "private", 0)
        for uri, message in {"note://none": "no such", "note://broken": "could not answer"}.items():
            with pytest.raises(MCPError, match=message):
                await client.read_resource(uri)

    async def as_guest(client):
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match="no such"):
            await client.read_resource("note://motto")
        assert [item.name for item in (await client.list_prompts()).prompts] == ["x_greet"]
        assert (await client.get_prompt("x_greet", {"who": "Ada"})).messages[0].content.text == "greet Ada"

    rig.as_client(as_lead, Caller("lee", ["lead"]), mode=mode)
    rig.as_client(as_guest, Caller("gus", ["guest"]), mode=mode)


@pytest.mark.parametrize(("method", "kind"), [("POST", TransientError), ("GET", ConnectionError)])
def test_failing_to_resume_an_answer_is_not_failing_to_send(method, kind):
    error = ConnectionClosedError(code=-32000, message="closed")
    error.__cause__ = httpx2.ConnectError("refused", request=httpx2.Request(method, "http://127.0.0.1/mcp"))
    assert type(outcome(error)) is kind


@contextmanager
def entered(**settings):
    backend = McpBackend(McpServer(name="it", **settings), lambda: None)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(backend):
        yield backend


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": ("no-such-program", SECRET)}, "'no-such-program' cannot be run"),
        ({"command": (sys.executable, "-c", "")}, "it closed the connection"),
        ({"command": (sys.executable,), "cwd": Path("no-such-folder")}, "does not exist"),
    ],
)
def test_a_program_that_cannot_start_is_an_error(settings, cause):
    with pytest.raises(BackendError, match=cause) as raised, entered(**settings):
        pass
    assert SECRET not in str(raised.value)


def test_a_url_that_is_down_is_only_not_ready(caplog):
    caplog.set_level("DEBUG")
    with entered(url=f"http://127.0.0.1:{free_port()}/mcp?key={SECRET}") as backend:
        assert not backend.is_ready
    assert "ConnectError" in caplog.text and SECRET not in caplog.text


def test_a_server_that_exits_at_the_probe_gets_the_handshake_and_our_stderr(capfd):
    script = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {"tools": [{"name": "old", "inputSchema": {"type": "object"}}]}
    if request["method"] == "server/discover":
        sys.exit("expected initialize")
    if request["method"] == "initialize":
        result = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
                  "serverInfo": {"name": "old", "version": "1"}}
    if "id" in request:
        print("a stray line", json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}),
              sep="\\n", flush=True)
"""
    with entered(command=(sys.executable, "-c", script)) as backend:
        assert backend.is_ready and backend.serves("old")
    assert "expected initialize" in capfd.readouterr().err
