"""A gateway whose policy reads `session.called` or a remembered value."""

import asyncio

import httpx2
import pytest
from click.testing import CliRunner

from callgate import Call, Caller, Engine
from callgate.cli import main
from callgate.plugin import CALLER_SESSION
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.serving.http import _running
from gateway.harness import bearer, tool, until, write_gateway, write_policy

CALLED = {"session.called": {"has": "verify"}}
REMEMBERED = {"args.user": {"same_as": "session.user"}}
UNMARKED = {"not": {"session.marks": {"has": "web"}}}
ROUTE = {"method": "GET", "path": "/"}


def write_files(directory, condition, **keys):
    write_policy(
        directory / "policy.yaml",
        verify=tool(takes=["user"], remember={"user": "args.user"}),
        browse=tool(marks=["web"]),
        read=tool(takes=["user"], rules=[{"id": "r", "unless": condition, "then": "deny"}]),
    )
    api = {"url": "http://127.0.0.1", "tools": dict.fromkeys(["verify", "browse", "read"], ROUTE)}
    return write_gateway(directory, http={"api": api}, **{"store": "memory://", **keys})


@pytest.fixture
def send_calls(monkeypatch):
    async def answer(*_):
        return "done"

    monkeypatch.setattr("callgate_plugins.gateway.core.HttpBackend.call", answer)

    async def send(path, calls):
        async with (
            _running(read_settings(path)) as app,
            httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as client,
        ):
            bodies = [
                {"name": name, "arguments": {"user": "a"}, "session": session} for name, session in calls
            ]
            responses = [await client.post("/v1/calls", json=body, headers=bearer("sam")) for body in bodies]
            return [response.json()["code"] for response in responses]

    return lambda path, *calls: asyncio.run(send(path, calls))


@pytest.mark.parametrize(("condition", "path"), [(CALLED, "session.called"), (REMEMBERED, "session.user")])
def test_it_does_not_start_unless_the_file_states_sessions(tmp_path, monkeypatch, condition, path):
    monkeypatch.setattr("logging.config.dictConfig", lambda _: None)
    result = CliRunner().invoke(main, ["serve", str(write_files(tmp_path, condition))])
    assert result.exit_code == 2
    assert all(
        part in result.output for part in (f"'read' reads {path}", "sessions: named", "sessions: caller")
    )


def test_a_reload_that_needs_sessions_keeps_the_old_policy(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("callgate_plugins.gateway.watching._PAUSE", 0.02)
    monkeypatch.setattr("callgate_plugins.gateway.watching._QUIET", 0.02)

    async def edit_policy():
        async with Gateway(read_settings(write_files(tmp_path, UNMARKED))) as gateway:
            digest = gateway.engine.policy.digest
            write_files(tmp_path, CALLED)
            await until(lambda: "must state `sessions`" in caplog.text)
            assert gateway.engine.policy.digest == digest

    asyncio.run(edit_policy())


@pytest.mark.parametrize("condition", [CALLED, REMEMBERED])
def test_a_caller_session_spans_the_callers_calls(tmp_path, send_calls, condition):
    path = write_files(tmp_path, condition, sessions="caller")
    assert send_calls(path, ("read", None), ("verify", None), ("read", None)) == ["denied", "ok", "ok"]


@pytest.mark.parametrize("condition", [CALLED, REMEMBERED])
def test_named_sessions_share_no_facts_and_an_unnamed_call_has_none(tmp_path, send_calls, condition):
    path = write_files(tmp_path, condition, sessions="named")
    calls = [("verify", "a"), ("verify", None), ("read", "a"), ("read", "b"), ("read", None)]
    assert send_calls(path, *calls) == ["ok", "ok", "ok", "denied", "denied"]


def test_a_caller_session_can_be_stored_with_an_approval_or_an_effect(tmp_path):
    asks = [{"id": "r", "then": "approve"}]
    policy = write_policy(tmp_path / "p.yaml", ask=tool(rules=asks), pay=tool("side_effecting"))
    engine = Engine.load(policy, store=f"sqlite:///{tmp_path}/state.db", audit=tmp_path / "audit.jsonl")
    caller = Caller("sam", ["dev"])
    results = [engine.run(Call(name, {}, CALLER_SESSION), caller, lambda: "done") for name in ("ask", "pay")]
    assert [result.code for result in results] == ["approval_required", "ok"]
    assert engine.run(Call("ask"), caller, lambda: "done").approval_id == results[0].approval_id
    engine.close()


def test_stating_caller_sessions_keeps_the_stored_marks(tmp_path, send_calls):
    store = f"sqlite:///{tmp_path}/state.db"
    path = write_files(tmp_path, UNMARKED, sessions="caller", store=store)
    engine = Engine.load(tmp_path / "policy.yaml", store=store, audit=False)
    assert engine.run(Call("browse"), Caller("sam", ["dev"]), lambda: "page").ok
    engine.close()
    assert send_calls(path, ("read", None)) == ["denied"]
