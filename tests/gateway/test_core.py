"""The gateway in this process: clashes, plain values, and which changes to files it sees."""

import asyncio
import json

import pytest
from mcp_types import CallToolResult, TextContent

from callgate import Call, Caller, Engine, Result
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.config.settings import McpServer, Settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.watching import PolicyWatcher
from callgate_plugins.mcp import results
from gateway.harness import LEDGER, tool, until, write_gateway, write_policy

SAM = Caller("sam", ["dev"])


@pytest.fixture(autouse=True)
def _quick_watching(monkeypatch):
    monkeypatch.setattr("callgate_plugins.gateway.watching._PAUSE", 0.02)
    monkeypatch.setattr("callgate_plugins.gateway.watching._QUIET", 0.02)


def two_servers(policy, prefix):
    servers = [McpServer(name=name, command=tuple(LEDGER), prefix=prefix * (name == "b")) for name in "ab"]
    return Gateway(Settings(policy=policy, mcp=tuple(servers)))


def test_two_backends_may_not_claim_one_tool(tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", look=tool(), b_look=tool())

    async def look(prefix):
        async with two_servers(policy, prefix) as gateway:
            return (await gateway.call(Call("b_look"), SAM)).value

    with pytest.raises(BackendError, match="'look' is offered by a and b"):
        asyncio.run(look(""))
    assert asyncio.run(look("b_")) == {"did": "look"}


def test_an_edit_that_brings_a_clash_is_not_taken(tmp_path, caplog):
    policy = write_policy(tmp_path / "policy.yaml", other=tool())

    async def edit():
        async with two_servers(policy, "") as gateway:
            write_policy(policy, look=tool())
            await until(lambda: "kept the old policy: the tool 'look'" in caplog.text)
            return list(gateway.engine.policy.tools)

    assert asyncio.run(edit()) == ["other"]


def edit_while_serving(folder, until_logged, caplog, **tools):
    """What was logged before the edit, and the tools in force after it. The route is never called."""
    api = {"url": "http://127.0.0.1", "tools": {"find": {"method": "GET", "path": "/", "query": ["word"]}}}

    async def edit():
        async with Gateway(read_settings(write_gateway(folder, http={"api": api}))) as gateway:
            at_start = caplog.text
            write_policy(folder / "policy.yaml", **tools)
            await until(lambda: until_logged in caplog.text)
            return at_start, list(gateway.engine.policy.tools)

    return asyncio.run(edit())


def test_a_route_that_does_not_fit_is_logged_at_start_and_after_an_edit(tmp_path, caplog):
    misfit = "the route of find names 'word', which its schema lacks"
    write_policy(tmp_path / "policy.yaml", find=tool(takes=["word"]))
    assert misfit not in edit_while_serving(tmp_path, misfit, caplog, find=tool())[0]
    caplog.clear()
    assert misfit in edit_while_serving(tmp_path, "", caplog, find=tool())[0]


def test_an_edit_that_needs_a_store_says_how_to_get_one(tmp_path, caplog, monkeypatch):
    monkeypatch.delenv("CALLGATE_STORE", raising=False)
    write_policy(tmp_path / "policy.yaml", find=tool(takes=["word"]))
    said = "restart the gateway with a store"
    assert edit_while_serving(tmp_path, said, caplog, pay=tool("side_effecting"))[1] == ["find"]


@pytest.mark.parametrize("value", [None, "", 3, [1], {"a": 1}, {"": [True, 1, True, True, True, ["x"], {}]}])
def test_a_plain_value_reaches_both_fronts_unchanged(value):
    data = json.loads(json.dumps(results.from_value(value)))
    assert results.to_value(data) == value
    sent = results.from_result(Result(True, "ok", value=data)).structured_content
    assert sent == (value if isinstance(value, dict) else {"result": value})


@pytest.mark.parametrize(("texts", "value"), [([], []), (["a"], "a"), (["a", "b"], ["a", "b"])])
def test_text_results_as_plain_values(texts, value):
    reply = CallToolResult(content=[TextContent(text=text) for text in texts])
    assert results.to_value(results.to_data(reply, keep_binary=True)) == value


def test_every_way_of_changing_a_policy_is_seen(tmp_path):
    mount, base = tmp_path / "mount", tmp_path / "base"
    schema = base / "schema.json"
    write_policy(base / "a.yaml", a=tool(schema={"$ref": "schema.json"}))
    schema.write_text('{"type": "object"}')
    for version in ("..1", "..2"):
        (mount / version).mkdir(parents=True)
        (mount / version / "main.yaml").write_text(f"version: 1\ninclude: [{json.dumps(str(base))}]\n")
    for link, target in {"..data": "..1", "..next": "..2", "main.yaml": "..data/main.yaml"}.items():
        (mount / link).symlink_to(target)
    watcher = PolicyWatcher(mount, Engine.load(mount), None)

    def is_seen(change):
        before = watcher.stamps()
        change()
        return watcher.stamps() != before

    assert not is_seen(lambda: (base / "audit.jsonl").write_text("{}"))
    assert is_seen(lambda: (mount / "..next").replace(mount / "..data"))
    assert is_seen(lambda: schema.write_text('{"type": "object", "properties": {}}'))
    assert is_seen(lambda: write_policy(base / "deep" / "b.yml", b=tool()))
    assert is_seen(lambda: write_policy(base / ".a.tmp", c=tool()).replace(base / "a.yaml"))
    assert is_seen((base / "deep" / "b.yml").unlink)
    assert is_seen(lambda: (base / "loop").symlink_to(base))
