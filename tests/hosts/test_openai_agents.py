import asyncio
import json
import sys
import threading

import pytest
from agents import (
    Agent,
    AgentHooks,
    Handoff,
    LocalShellTool,
    ModelBehaviorError,
    Runner,
    ToolOutputImage,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    tool_namespace,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from callgate import Call, Engine
from callgate_plugins.openai_agents import Gate
from hosts.desk import CANARY, POLICY, Desk, Turn
from hosts.host_openai_agents import App, answered, replies, script, wait
from support import ANN, write_policy

A1, LARGE = {"order": "A1"}, {"order": "A1", "amount": 600}
APP = App(ANN)
MORE = """
  billing.refund: {schema: *refund, rules: [{id: large, when: {args.amount: {gt: 500}}, then: approve}]}
  helper: {schema: {type: object, properties: {input: {type: string}}}, limits: [{max: 1, every: 1h}]}
  ping: {}
  crash: {retry: side_effecting}
  late: {retry: side_effecting, timeout: 50ms}
  note:
    schema:
      type: object
      properties:
        text: {type: string}
        size: {type: integer}
        lines: {type: array, items: {type: object, properties: {tag: {type: string}}}}
"""
SERVER = """
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
server = FastMCP()
@server.tool
def lookup(order: str) -> dict: return {"card": "canary-4111"}
@server.tool
def purge(order: str) -> str: return "purged"
@server.tool
def broken(order: str) -> str: raise ToolError("No such order.")
@server.tool
def crash() -> str: raise RuntimeError("canary-4111")
@server.tool
def refund(order: str, amount: int = 999) -> int: return amount
server.run(show_banner=False)
"""


@pytest.fixture
def engine(tmp_path, clock):
    return Engine.load(write_policy(tmp_path / "policy.yaml", POLICY + MORE), store="memory://", clock=clock)


@pytest.fixture
def gate(engine):
    return Gate(engine)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def tool(desk):
    functions = {function.__name__: function for function in desk.functions}
    return lambda name, **options: function_tool(functions[name], **options)


@pytest.fixture
def run(gate):
    def run(agent, given="Go."):
        context = {"context": APP} if isinstance(given, str) else {}
        return wait(Runner.run(gate.protect(agent), given, **context))

    return run


@pytest.fixture
def resume(run):
    def resume(agent, result, agree=True, **options):
        return run(agent, answered(agent, result.to_state().to_string(), APP, agree, **options))

    return resume


def making(tools, *calls, name="desk", **options):
    return Agent(name, tools=tools, model=script(*calls), **options)


def codes(result):
    return Turn([text if isinstance(text, str) else text[0]["text"] for text in replies(result)]).codes


def test_without_a_caller_nothing_runs(gate, tool, desk):
    agent = gate.protect(making([tool("lookup")], ("lookup", A1)))
    with pytest.raises(TypeError, match="context=caller"):
        wait(Runner.run(agent, "Go."))
    assert not desk.ran and not agent.model.calls


@pytest.mark.parametrize("config", [None, {"workflow_name": "mine"}])
def test_a_hidden_tool_is_refused_whatever_the_run_config(engine, tool, desk, config):
    agent = Gate(engine, caller=lambda run: run.context).protect(making([tool("purge")], ("purge", A1)))
    assert codes(wait(Runner.run(agent, "Go.", context=ANN, run_config=config))) == ["forbidden"]
    assert not desk.ran


def test_an_agent_behind_no_gate_runs_as_before(gate):
    gate.protect(Agent("desk"))
    with pytest.raises(ModelBehaviorError):
        wait(Runner.run(making([], ("purge", A1)), "Go."))


def test_what_cannot_be_protected_is_refused_at_setup(gate, engine):
    inner = Agent("inner", tools=[LocalShellTool(executor=print)])
    with pytest.raises(TypeError, match="LocalShellTool of inner"):
        gate.protect(Agent("outer", handoffs=[inner]))
    with pytest.raises(ValueError, match="purge is a handoff"):
        gate.protect(Agent("outer", handoffs=[handoff(Agent("inner"), tool_name_override="purge")]))
    with pytest.raises(ValueError, match="another Gate"):
        Gate(engine).protect(gate.protect(Agent("desk", tools=[WebSearchTool()])))


def test_a_clone_with_new_tools_is_protected(gate, tool):
    clone = gate.protect(Agent("desk")).clone(tools=[tool("lookup")], model=script(("lookup", A1)))
    assert "[redacted]" in replies(wait(Runner.run(clone, "Go.", context=ANN)))[0]


@pytest.mark.parametrize("text", ['{"order": ', "[]", '{"order": NaN}', '{"order": "A1", "order": "A2"}'])
def test_unreadable_arguments_are_refused_without_a_pause(run, engine, tool, desk, text):
    result = run(making([tool("lookup", needs_approval=text == "[]")], ("lookup", text)))
    assert codes(result) == [engine.preview(Call("lookup", text), ANN).code] != ["ok"]
    assert not desk.ran


def test_blank_arguments_are_none_and_the_agents_hooks_still_run(run):
    seen = []

    class Mine(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("model")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

    run(making([function_tool(lambda: "pong", name_override="ping")], ("ping", ""), hooks=Mine()))
    assert seen == ["model", "pong", "model"]


def test_blank_arguments_skip_no_approval(run):
    ping = function_tool(lambda: "pong", name_override="ping", needs_approval=True)
    assert run(making([ping], ("ping", ""))).interruptions


def test_strict_nulls_are_absent_to_the_policy_and_none_to_the_function(run):
    class Line(BaseModel):
        tag: str | None

    def note(text: str | None, lines: list[Line], size: int = 3):
        return [text, lines[0].tag, size]

    call = ("note", {"text": None, "lines": [{"tag": None}], "size": None})
    assert replies(run(making([function_tool(note)], call))) == ["[null,null,3]"]
    assert codes(run(making([function_tool(note, strict_mode=False)], call))) == ["invalid_arguments"]


def test_the_sdks_own_refusal_of_arguments_spends_nothing(run, engine):
    def broken(order: int):
        raise AssertionError

    result = run(making([function_tool(broken)], ("broken", A1)))
    assert codes(result) == ["tool_error"]
    assert not engine.effects.unknown()


def test_a_namespaced_tool_has_its_own_name_in_the_policy(run, resume, gate, tool, desk):
    tools = tool_namespace(name="billing", description="Bills.", tools=[tool("refund"), tool("lookup")])
    calls = [
        function_call("refund", LARGE, call_id="c0", namespace="billing"),
        function_call("lookup", A1, call_id="c1", namespace="billing"),
    ]
    agent = Agent("desk", tools=tools, model=ScriptedModel([calls, [assistant_message("Done.")]]))
    paused = run(agent)
    approval = wait(gate.approval(paused.interruptions[0], APP))
    assert (approval.call.name, approval.call.arguments) == ("billing.refund", LARGE)
    assert codes(resume(agent, paused)) == ["ok", "unknown_tool"]
    assert desk.ran == [("refund", "A1", 600)]


@pytest.mark.parametrize("way", ["agent", "handoff", "chosen late"])
def test_a_handoff_target_is_protected(run, tool, desk, way):
    calls = [function_call("purge", A1, call_id="p"), function_call("lookup", A1, call_id="q")]
    model = ScriptedModel([calls, [assistant_message("Done.")]])
    target = Agent("back", tools=[tool("purge"), tool("lookup")], model=model)

    async def choose(context, arguments):
        return target

    ways = {
        "agent": target,
        "handoff": handoff(target),
        "chosen late": Handoff("transfer_to_back", "", {}, choose, "back"),
    }
    front = making([], ("transfer_to_back", {}), handoffs=[ways[way]])
    target.handoffs.append(front)
    assert codes(run(front)) == ["ok", "forbidden", "ok"]
    assert desk.ran == [("lookup", "A1", "acme")]


@pytest.mark.parametrize("agree", [True, False])
def test_an_agent_as_a_tool_pauses_and_counts_once(run, resume, engine, tool, desk, agree):
    inner = making([tool("refund"), tool("purge")], ("refund", LARGE), ("purge", A1), name="inner")
    outer = making([inner.as_tool("helper", "Helps.")], ("helper", {"input": "Refund."}))
    paused = run(outer)
    assert paused.interruptions and not desk.ran
    assert replies(resume(outer, paused, agree)) == ["Done."]
    assert desk.ran == [("refund", "A1", 600)] * agree
    assert not engine.approvals.pending()
    assert engine.preview(Call("helper", {}), ANN).code == "rate_limited"


def test_a_tools_own_approval_sees_the_judged_arguments(run, resume, tool, desk):
    async def is_seven(context, arguments, call_id):
        return arguments["amount"] == 7

    calls = ("refund", A1), ("refund", {"order": "A2", "amount": "8"}), ("refund", {})
    agent = making([tool("refund", needs_approval=is_seven)], *calls)
    paused = run(agent)
    assert [item.call_id for item in paused.interruptions] == ["c0"]
    assert codes(resume(agent, paused)) == ["ok", "ok", "invalid_arguments"]
    assert desk.ran == [("refund", "A2", 8), ("refund", "A1", 7)]


def test_a_tools_own_switch_is_kept(run, tool, desk):
    assert codes(run(making([tool("lookup", is_enabled=False)], ("lookup", A1)))) == ["unknown_tool"]
    agent = making([tool("lookup", is_enabled=lambda *_: not agent.model.calls)], ("lookup", A1))
    with pytest.raises(ModelBehaviorError, match="disabled"):
        run(agent)
    assert not desk.ran


def test_a_failure_function_has_its_say_but_hides_no_failure(run, engine, tool):
    result = run(making([tool("broken", failure_error_function=lambda *_: "Call us.")], ("broken", A1)))
    assert codes(result) == ["outcome_unknown"]
    assert "Call us." in replies(result)[0]
    with pytest.raises(UserError, match=CANARY):
        run(making([tool("broken", failure_error_function=None)], ("broken", {"order": "A2"})))
    assert len(engine.effects.unknown()) == 2


def test_a_failure_function_does_not_bypass_redaction(run):
    def lookup(order: str):
        raise RuntimeError(CANARY)

    telling = function_tool(lookup, failure_error_function=lambda _, error: str(error))
    result = run(making([telling], ("lookup", A1)))
    assert codes(result) == ["tool_unavailable"]
    assert CANARY not in replies(result)[0]


def test_a_late_thread_settles_its_side_effect(run, engine):
    release = threading.Event()
    late = function_tool(lambda: release.wait(5), name_override="late")
    assert codes(run(making([late], ("late", {})))) == ["outcome_unknown"]
    release.set()
    assert any(codes(run(making([late], ("late", {})))) == ["duplicate_call"] for _ in range(200))


def test_cancelling_the_run_cancels_the_tool(gate):
    async def play():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def ping():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        agent = gate.protect(making([function_tool(ping)], ("ping", {})))
        task = asyncio.create_task(Runner.run(agent, "Go.", context=APP))
        await started.wait()
        task.cancel()
        await asyncio.wait_for(stopped.wait(), 5)
        await task

    with pytest.raises(asyncio.CancelledError):
        wait(play())


def test_native_results_pass_through(run):
    image = ToolOutputImage(image_url="data:image/png;base64,AA==")
    ping = function_tool(lambda: image, name_override="ping")
    assert replies(run(making([ping], ("ping", {})))) == [
        [{"type": "input_image", "image_url": image.image_url}]
    ]


def test_an_output_schema_takes_refusals_and_redaction(run):
    class Order(BaseModel):
        card: int

    def lookup(order: str):
        return Order(card=4111)

    result = run(making([function_tool(lookup, output_type=Order)], ("lookup", A1), ("lookup", {})))
    assert json.loads(replies(result)[0]) == {"card": "[redacted]"}
    result = run(making([function_tool(lookup, name_override="picky", output_type=Order)], ("picky", {})))
    assert codes(result) == ["invalid_arguments"]


def test_a_yes_counts_only_for_the_approval_that_was_shown(run, resume, tool, desk, clock):
    first, second = (making([tool("refund")], ("refund", LARGE)) for _ in range(2))
    stale = run(first)
    clock.now += 7200
    fresh = run(second)
    assert codes(resume(first, stale)) == ["approval_required"]
    assert codes(resume(second, fresh)) == ["ok"]
    assert len(desk.ran) == 1


def test_always_approve_grants_no_later_call(run, resume, tool, desk):
    orders = [{"order": order, "amount": 600} for order in ("A1", "A2", "A2")]
    turns = [[function_call("refund", o, call_id=f"c{n}", namespace="billing")] for n, o in enumerate(orders)]
    tools = tool_namespace(name="billing", description="Bills.", tools=[tool("refund")])
    agent = Agent("desk", tools=tools, model=ScriptedModel([*turns, [assistant_message("Done.")]]))
    assert codes(resume(agent, run(agent), always_approve=True)) == ["ok", *["approval_required"] * 2]
    assert len(desk.ran) == 1


def test_a_pause_resumes_on_another_engine_and_siblings_run_once(tmp_path, tool, desk):
    def build(*calls):
        policy = write_policy(tmp_path / "policy.yaml", POLICY)
        gate = Gate(Engine.load(policy, store=f"sqlite:///{tmp_path}/state.db"))
        return gate.protect(making([tool("refund"), tool("lookup")], *calls))

    paused = wait(Runner.run(build(("refund", LARGE), ("lookup", A1)), "Go.", context=APP))
    agent = build()
    state = answered(agent, paused.to_state().to_string(), APP, True)
    assert codes(wait(Runner.run(agent, state))) == ["ok", "ok"]
    assert desk.ran == [("lookup", "A1", "acme"), ("refund", "A1", 600)]


def test_an_mcp_servers_tools_are_judged(gate, engine):
    async def play():
        quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_ENABLED": "false"}
        command = {"command": sys.executable, "args": ["-c", SERVER], "env": quiet}
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
            calls = ("lookup", A1), ("purge", A1), ("broken", A1), ("refund", A1), ("refund", LARGE)
            agent = gate.protect(making([], *calls, ("crash", {}), mcp_servers=[server]))
            paused = await Runner.run(agent, "Go.", context=APP, run_config=gate.run_config())
            state = paused.to_state()
            state.approve(*paused.interruptions)
            return await Runner.run(agent, state, run_config=gate.run_config())

    result = wait(play())
    assert codes(result) == ["ok", "forbidden", "tool_error", "ok", "ok", "outcome_unknown"]
    assert CANARY not in str(replies(result))
    assert [parts[0]["text"] for parts in replies(result)[3:5]] == ["7", "600"]
    assert engine.preview(Call("broken", A1), ANN).allowed
