"""Gateway processes on HTTP: the MCP front, probes, draining, and several on one store."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest
from mcp_types import ElicitResult

from callgate import Engine
from gateway.harness import (
    ERAS,
    LEDGER,
    Served,
    bearer,
    code,
    tool,
    until,
    write_gateway,
    write_policy,
)
from servers import RedisServer
from support import eventually

BACKEND = {"ledger": {"command": LEDGER}}
ASK = {"id": "ask", "when": {"args.to": {"starts_with": "ask"}}, "then": "approve"}
PAY = tool("side_effecting", takes=["to", "until"], idempotency={"key": ["args.to"]}, rules=[ASK])


def paid(folder):
    return (folder / "ledger").read_text().split() if (folder / "ledger").exists() else []


async def agree(*_):
    return ElicitResult(action="accept", content={"approve": True})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("gateway")


@pytest.fixture(scope="module")
def served(home):
    look = tool(takes=["at"], repeat=1, description="The policy's.")
    look["schema"]["properties"]["at"] = True
    whoami = tool(output={"redact": ["env"]})
    write_policy(home / "policy/a.yaml", pay=PAY, look=look, whoami=whoami, unserved=tool())
    with Served(write_gateway(home, policy="policy", store="memory://", mcp=BACKEND)) as gateway:
        yield gateway


@pytest.mark.parametrize("era", ERAS)
def test_lists_approvals_and_replays_across_fronts(served, home, era):
    async def session():
        async with served.client(era, elicitation_callback=agree) as client:
            pay, look, whoami = (await client.list_tools()).tools
            assert (pay.description, look.description) == ("The server's pay.", "The policy's.")
            assert look.input_schema["properties"] == {"at": {}}
            assert look.output_schema and not whoami.output_schema
            assert look.annotations.read_only_hint and not pay.annotations.read_only_hint
            assert code(await client.call_tool("unserved", {})) == "tool_error"
            assert code(await client.call_tool("pay", {"to": f"ask-{era}"})) == "ok"

    asyncio.run(session())
    again = served.post("pay", {"to": f"ask-{era}"})
    assert (again["code"], again["value"]) == ("replayed", {"did": "pay"})
    assert paid(home).count(f"ask-{era}") == 1


def test_a_caller_cannot_leave_its_session(served):
    async def look(era, who):
        async with served.client(era, who) as client:
            return code(await client.call_tool("look", {"at": 1}, meta={"callgate/session": era}))

    codes = [asyncio.run(look(*way)) for way in [("legacy", "sam"), ("auto", "sam"), ("auto", "kim")]]
    assert codes == ["ok", "repeat_limit", "ok"]


def test_a_connection_belongs_to_the_caller_who_opened_it(served):
    def send(who, method, params, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return served.http.post("/mcp", json=message, headers=bearer(who) | headers)

    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    opened = {"mcp-session-id": send("sam", "initialize", hello).headers["mcp-session-id"]}
    assert send("kim", "ping", {}, **opened).status_code == 404
    assert served.http.delete("/mcp", headers=bearer("kim") | opened).status_code == 404
    assert send("sam", "ping", {}, **opened).status_code == 200


def test_both_eras_hear_of_a_reload_and_a_bad_edit_changes_nothing(served, home):
    added, heard = home / "policy/more/b.yaml", []

    async def note(message):
        heard.append(message.method)

    async def session():
        async with (
            served.client("legacy", message_handler=note) as old,
            served.client() as new,
            new.listen(tools_list_changed=True) as changes,
            asyncio.timeout(60),
        ):
            assert old.server_capabilities.tools.list_changed
            write_policy(added, extra=tool("sometimes"))
            await until(lambda: re.search(r"kept the old policy: \S+b.yaml:1", served.log))
            assert len((await new.list_tools()).tools) == 3
            write_policy(added, extra=tool())
            await anext(aiter(changes))
            await until(lambda: "notifications/tools/list_changed" in heard)
            assert code(await old.call_tool("extra", {})) == "ok"
            added.unlink()
            await anext(aiter(changes))
            assert code(await new.call_tool("extra", {})) == "unknown_tool"

    asyncio.run(session())


def test_probes(served):
    assert "no backend offers the tool 'unserved'" in served.log
    served.post("made_up", {})
    assert served.http.get("/healthz").status_code == 200
    assert served.http.get("/readyz").json()["backends"] == {"ledger": True}
    metrics = served.http.get("/metrics").text
    assert re.search(r'callgate_decisions_total\{callgate_code="unknown_tool".*_OTHER"\} [1-9]', metrics)


def test_a_huge_header_is_refused(served):
    def status(size):
        try:
            return served.http.get("/healthz", headers={"X-Padding": "a" * size}).status_code
        except httpx2.TransportError:  # it hung up while the header was still being sent
            return None

    assert status(2 << 20) in (400, None)
    assert status(8 << 10) == 200


def test_calls_that_outlast_the_drain_are_unknown_on_every_front(tmp_path):
    write_policy(tmp_path / "policy.yaml", pay=PAY)
    store = f"sqlite:///{tmp_path}/state.db"
    file = write_gateway(tmp_path, store=store, mcp=BACKEND, listen={"drain": "50ms"})

    async def over_mcp(gateway, era):
        async with gateway.client(era) as client:
            return code(await client.call_tool("pay", {"to": era, "until": "never"}))

    with Served(file) as gateway, ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(asyncio.run, over_mcp(gateway, era)) for era in ERAS]
        calls.append(pool.submit(lambda: gateway.post("pay", {"to": "rest", "until": "never"})["code"]))
        eventually(lambda: len(paid(tmp_path)) == 3)
        gateway.process.terminate()
        assert [call.result(60) for call in calls] == ["outcome_unknown"] * 3
        assert gateway.process.wait(60) == 0
    with closing(Engine.load(tmp_path / "policy.yaml", store=store)) as engine:
        assert len(engine.effects.unknown()) == 3


def test_two_gateways_share_limits_survive_a_kill_and_drain(tmp_path):
    limited = tool(takes=["at"], limits=[{"max": 7, "every": "1h"}])
    write_policy(
        tmp_path / "policy.yaml", pay=PAY | {"timeout": "2s"}, look=limited, extra=tool(takes=["until"])
    )
    with RedisServer() as redis, ThreadPoolExecutor(8) as pool:
        file = write_gateway(tmp_path, store=redis.url, mcp=BACKEND)
        pair = [Served(file, name) for name in ("one.log", "two.log")]
        with pair[0] as one, pair[1] as two:
            codes = list(pool.map(lambda n: pair[n % 2].post("look", {"at": n})["code"], range(30)))
            assert (codes.count("ok"), codes.count("rate_limited")) == (7, 23)

            payment = {"to": "x", "until": "never"}
            cut = pool.submit(one.post, "pay", payment)
            eventually(lambda: paid(tmp_path))
            one.process.kill()
            assert isinstance(cut.exception(), httpx2.TransportError)
            eventually(lambda: two.post("pay", payment)["code"] != "in_progress")
            assert two.post("pay", payment)["code"] == "outcome_unknown"
            assert paid(tmp_path) == ["x"]

            redis.kill()
            assert two.http.get("/readyz").json()["store"] is False
            redis.start()
            eventually(lambda: two.http.get("/readyz").status_code == 200)

            asyncio.run(drain(two, tmp_path))
            assert two.process.wait(60) == 0
            assert "error" not in two.log.partition("draining")[2]


async def drain(gateway, folder):
    async with gateway.client("legacy") as client:
        await client.list_tools()
        call = asyncio.create_task(client.call_tool("extra", {"until": "go"}))
        await until(lambda: re.search(r'in_flight\{.*"extra"\} 1', gateway.http.get("/metrics").text))
        gateway.process.terminate()
        await until(lambda: gateway.http.get("/readyz").json()["draining"])
        assert gateway.post("pay", {"to": "late"})["code"] == "tool_unavailable"
        (folder / "go").touch()
        assert (await call).structured_content == {"did": "extra"}
    assert "late" not in paid(folder)


def test_several_workers_serve_both_eras_and_named_sessions(tmp_path):
    write_policy(tmp_path / "policy.yaml", pay=PAY, look=tool(repeat=1))
    store = f"sqlite:///{tmp_path}/state.db"
    file = write_gateway(tmp_path, store=store, mcp=BACKEND, listen={"workers": 2}, sessions="named")

    async def session(gateway, era):
        async with gateway.client(era, elicitation_callback=agree) as client:
            looks = [client.call_tool("look", {}, meta={"callgate/session": era}) for _ in range(12)]
            assert [code(reply) for reply in await asyncio.gather(*looks)].count("ok") == 1
            return code(await client.call_tool("pay", {"to": f"ask-{era}"}))

    with Served(file) as gateway:
        eventually(lambda: len(gateway.addresses()) == 2)
        assert [asyncio.run(session(gateway, era)) for era in ERAS] == ["approval_required", "ok"]
        assert 'worker="' in gateway.http.get("/metrics").text
    assert gateway.process.returncode == 0
