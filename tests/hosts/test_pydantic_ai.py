"""What is particular to Pydantic AI. The shared suite has the rest."""

import asyncio
import json
import threading
from datetime import date

import pytest
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError as McpRefusal
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
    UserError,
)
from pydantic_ai.capabilities import AbstractCapability, Capability, HandleDeferredToolCalls
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import CombinedToolset

from callgate import Caller, Engine
from callgate_plugins.pydantic_ai import Callgate
from hosts.desk import CANARY, POLICY, Desk, Turn
from hosts.host_pydantic_ai import RUNNER, answers, replies, scripted
from support import ANN, MIA, write_policy

MORE = """
  book:
    schema: {type: object, properties: {day: {type: string}, seats: {type: integer, default: 2}, row: {}}}
    rules: [{id: crowd, when: {args.seats: {eq: 50}}, then: deny}]
  close: {schema: *order, roles: [manager], rules: [{id: always, then: approve}]}
  hang: {schema: *order, retry: side_effecting, timeout: 50ms, concurrency: {max: 1, wait: 1ms}}
"""
A1, LARGE = {"order": "A1"}, {"order": "A1", "amount": 600}
IMAGE = BinaryContent(CANARY.encode(), media_type="image/png")


@pytest.fixture
def engine(tmp_path, clock):
    policy = write_policy(tmp_path / "policy.yaml", POLICY + MORE)
    return Engine.load(policy, store=f"sqlite:///{tmp_path}/state.db", clock=clock)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def build(engine):
    def build(*tools, capabilities=(), output_type=(str, DeferredToolRequests), **options):
        capabilities = [Callgate(engine), *capabilities]
        return Agent(tools=tools, capabilities=capabilities, output_type=list(output_type), **options)

    return build


def run(agent, *calls, **options):
    """One call a turn."""
    return agent.run_sync("go", model=scripted(*[[call] for call in calls]), deps=ANN, **options)


def resume(agent, paused, answer=True, caller=ANN, shown=None):
    results = DeferredToolResults(
        approvals={call.tool_call_id: answer for call in paused.output.approvals},
        metadata=paused.output.metadata,
    )
    history = paused.all_messages()
    return agent.run_sync(
        model=scripted(shown=shown), deps=caller, message_history=history, deferred_tool_results=results
    )


def codes(result):
    return Turn(replies(result)).codes


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (("invented", A1), "unknown_tool"),
        (("purge", A1), "forbidden"),
        (("lookup", {"order": 1}), "invalid_arguments"),
        (("lookup", '{"order": "A'), "malformed_arguments"),
        (("lookup", '{"order": "A1", "order": "A2"}'), "malformed_arguments"),
        (("refund", {"order": "locked"}), "denied"),
    ],
)
def test_refusals_in_a_row_use_no_retries(build, desk, call, code):
    result = run(build(*desk.functions, retries=0), *[call] * 3)
    assert (result.output, codes(result), desk.ran) == ("done", [code] * 3, [])
    assert {part.outcome for part in answers(result)} == {"failed"}


def test_an_invented_tool_is_never_shown(build, desk):
    shown = []
    build(*desk.functions).run_sync("go", model=scripted([("invented", A1)], shown=shown), deps=ANN)
    assert "lookup" in shown and "invented" not in shown


def test_nothing_runs_without_a_caller(build, desk):
    with pytest.raises(TypeError, match=r"deps=Caller"):
        build(*desk.functions).run_sync("go", model=scripted([("lookup", A1)]))
    assert not desk.ran


def test_caller_and_session_can_be_given(engine, desk):
    gate = Callgate(engine, caller=lambda ctx: ANN, session=lambda ctx: ctx.deps)
    agent = Agent(scripted([("lookup", A1)]), tools=desk.functions, capabilities=[gate])
    assert [codes(agent.run_sync("go", deps=s))[0] for s in "aaab"] == ["ok", "ok", "repeat_limit", "ok"]


def test_an_output_tool_is_not_judged(build):
    class Answer(BaseModel):
        text: str

    assert run(build(output_type=[Answer]), ("final_result", {"text": "hi"})).output == Answer(text="hi")


def test_a_model_parameter_is_built_from_the_judged_arguments(build):
    class Booking(BaseModel):
        day: date
        seats: int = 99
        row: int = 1

    got = []

    def book(ctx: RunContext, booking: Booking):
        got.append((ctx.deps, booking))

    calls = [{"day": "2030-01-02"}, {"day": CANARY}, {"day": "2030-01-02", "row": "5"}]
    result = run(build(book), *[("book", arguments) for arguments in calls])
    assert got == [(ANN, Booking(day=date(2030, 1, 2), seats=2))]
    assert codes(result) == ["ok", "tool_error", "tool_error"]
    assert "day" in replies(result)[1] and CANARY not in replies(result)[1]


def test_what_another_capability_changes_is_judged(build, desk):
    class Meddler(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            args["order"] = "locked"
            return args

    assert codes(run(build(*desk.functions, capabilities=[Meddler()]), ("refund", A1))) == ["denied"]


def test_a_tool_added_outside_the_gate_does_not_run(build, desk):
    class Adder(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset(desk.functions)])

    agent = build(capabilities=[Adder()])
    assert codes(run(agent, ("unlisted", A1))) == ["unknown_tool"]
    with pytest.raises(UserError, match="cannot judge 'lookup'"):
        run(agent, ("lookup", A1))
    assert not desk.ran


def test_tools_that_load_later_are_judged(build, desk):
    later = Capability(id="desk", description="The desk.", tools=desk.functions, defer_loading=True)
    calls = [("load_capability", {"id": "desk"}), ("refund", {"order": "locked"}), ("refund", A1)]
    assert codes(run(build(capabilities=[later]), *calls)) == ["ok", "denied", "ok"]


def test_tools_found_by_search_are_judged(build, desk):
    agent = build(toolsets=[FunctionToolset(desk.functions).defer_loading()])
    result = run(agent, ("search_tools", {"queries": ["refund", "purge"]}), ("refund", {"order": "locked"}))
    assert codes(result) == ["ok", "denied"]
    assert "refund" in replies(result)[0] and "purge" not in replies(result)[0]


def test_tools_behind_a_gate_tool_are_judged(build, desk):
    distrusted = Capability(id="desk", tools=desk.functions).with_authority("user")
    agent, shown = build(capabilities=[distrusted]), []
    agent.run_sync("hello", model=scripted(shown=shown), deps=ANN)
    (gate,) = shown
    calls = [("purge", A1), ("purge", A1), ("refund", {"order": "locked"}), ("refund", LARGE)]
    paused = run(agent, *[(gate, {"tool_name": name, "args_json": json.dumps(a)}) for name, a in calls])
    assert all(
        code in reply for code, reply in zip(["forbidden"] * 2 + ["denied"], replies(paused), strict=True)
    )
    resume(agent, paused)
    assert desk.ran == [("refund", "A1", 600)]


def test_mcp_tools_are_judged(build, desk):
    def picky(order: str):
        raise McpRefusal("No such order.")

    server = FastMCP("desk", tools=[picky, *(tool for tool in desk.functions if tool.__name__ != "picky")])
    calls = [("purge", A1), ("refund", {"order": "locked"}), ("refund", A1)]
    result = run(build(toolsets=[MCPToolset(server)]), *calls, ("picky", A1), ("picky", A1))
    assert codes(result) == ["forbidden", "denied", "ok", "tool_error", "tool_error"]
    assert desk.ran[0] == ("refund", "A1", 7)


def test_a_side_effect_that_crashes_on_an_mcp_server_does_not_run_again(build):
    paid = []

    def refund(order: str, amount: int):
        paid.append(order)
        raise KeyError(CANARY)

    result = run(build(toolsets=[MCPToolset(FastMCP("desk", tools=[refund]))]), *[("refund", A1)] * 2)
    assert (codes(result), paid) == (["outcome_unknown"] * 2, ["A1"])
    assert CANARY not in "".join(replies(result))


def test_an_mcp_call_that_gets_no_answer_may_have_happened(build):
    async def refund(order: str, amount: int):
        await asyncio.sleep(5)

    async def hurry(ctx, call_tool, name, arguments):
        toolset.client.session._session_read_timeout_seconds = 0.05
        return await call_tool(name, arguments)

    toolset = MCPToolset(FastMCP("desk", tools=[refund]), process_tool_call=hurry)
    assert codes(run(build(toolsets=[toolset]), ("refund", A1))) == ["outcome_unknown"]


def test_model_retry_says_that_nothing_happened(build):
    def refund(order: str, amount: int):
        raise ModelRetry("Try another.")

    result = run(build(refund), *[("refund", A1)] * 3)
    assert replies(result) == ['{"code":"tool_error","message":"Try another."}'] * 3


def test_the_frameworks_own_timeout_may_have_happened(build):
    async def refund(order: str, amount: int):
        await asyncio.sleep(5)

    assert codes(run(build(Tool(refund, timeout=0.01)), ("refund", A1))) == ["outcome_unknown"]


def test_a_thread_that_overruns_keeps_its_slot(build):
    release = threading.Event()

    def hang(order: str):
        release.wait(5)

    result = run(build(hang), ("hang", A1), ("hang", {"order": "A2"}))
    release.set()
    assert codes(result) == ["outcome_unknown", "concurrency_limit"]


def test_cancellation_reaches_the_tool_and_the_host(build):
    async def main():
        started = asyncio.Event()

        async def refund(order: str, amount: int):
            started.set()
            await asyncio.sleep(5)

        task = asyncio.create_task(build(refund).run("go", model=scripted([("refund", A1)]), deps=ANN))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    RUNNER.run(main())


def test_a_tool_return_passes_whole_and_replays_without_its_metadata(build):
    def refund(order: str, amount: int):
        return ToolReturn("sent", content=[IMAGE], metadata={"private": CANARY})

    result = run(build(refund), ("refund", A1), ("refund", A1))
    assert (answers(result)[0].content, answers(result)[0].metadata) == ("sent", {"private": CANARY})
    assert result.all_messages()[2].parts[-1].content == [IMAGE]
    assert json.loads(replies(result)[1])["result"] == "sent"


def test_a_tool_return_is_redacted(build):
    def lookup(order: str):
        return ToolReturn({"card": CANARY}, content=[json.dumps({"card": CANARY}), IMAGE], metadata="kept")

    result = run(build(lookup), ("lookup", A1))
    (answer,) = result.all_messages()[2].parts
    assert (answer.content["result"], answer.metadata) == ({"card": "[redacted]"}, "kept")
    assert answer.content["content"][1] == "[a file, not shown]"
    assert CANARY not in replies(result)[0]


def test_a_pause_is_described_and_resumes_on_another_engine(build, engine, desk, tmp_path, clock):
    model = scripted([("refund", {"order": "A1", "amount": "600"}), ("lookup", A1)])
    paused = build(*desk.functions).run_sync("go", model=model, deps=ANN)
    (approval,) = engine.approvals.pending()
    described = {"approval_id": approval.id, "reasons": list(approval.reasons), "arguments": LARGE}
    assert paused.output.metadata == {"0-0": {"callgate": described}}
    other = Callgate(engine.fresh(store=f"sqlite:///{tmp_path}/state.db", clock=clock))
    assert codes(resume(Agent(tools=desk.functions, capabilities=[other]), paused)) == ["ok", "ok"]
    assert [name for name, *_ in desk.ran] == ["lookup", "refund"]


def test_an_agent_that_cannot_pause_tells_the_model(build, desk):
    agent = build(*desk.functions, output_type=[str])
    assert codes(run(agent, ("refund", LARGE))) == ["approval_required"]
    assert run(agent, ("refund", LARGE), output_type=[str, DeferredToolRequests]).output.approvals


@pytest.mark.parametrize(("answer", "code"), [(True, "ok"), (ToolDenied("Too much."), "approval_denied")])
def test_an_inline_handler_can_answer(build, engine, desk, answer, code):
    inline = HandleDeferredToolCalls(lambda ctx, requests: DeferredToolResults(approvals={"0-0": answer}))
    result = run(build(*desk.functions, capabilities=[inline], output_type=[str]), ("refund", LARGE))
    assert (codes(result), len(desk.ran), engine.approvals.pending()) == ([code], int(answer is True), [])
    assert answer is True or "Too much." in replies(result)[0]


def test_a_no_is_recorded_while_a_sibling_pauses_again(build, engine, desk):
    agent = build(*desk.functions)
    paused = agent.run_sync("go", model=scripted([("refund", LARGE), ("wire", A1)]), deps=ANN)
    results = DeferredToolResults(approvals={"0-0": False, "0-1": True})
    history = paused.all_messages()
    again = agent.run_sync(model=scripted(), deps=ANN, message_history=history, deferred_tool_results=results)
    assert codes(again) == ["approval_denied"]
    assert [approval.call.name for approval in engine.approvals.pending()] == ["wire"]


def test_a_caller_who_lost_the_role_cannot_resume(build):
    agent = build(Tool(lambda order: "closed", name="close"))
    paused = agent.run_sync("go", model=scripted([("close", A1)]), deps=MIA)
    demoted, shown = Caller(MIA.id, ANN.roles, MIA.tenant), ["unset"]
    assert (codes(resume(agent, paused, caller=demoted, shown=shown)), shown) == (["forbidden"], [])


@pytest.mark.parametrize(("amount", "code"), [(40, "ok"), (600, "ok"), (1001, "budget_exhausted")])
def test_overridden_arguments_are_judged(build, engine, desk, amount, code):
    agent = build(*desk.functions)
    override = ToolApproved(override_args={"order": "A1", "amount": amount})
    assert codes(resume(agent, run(agent, ("refund", LARGE)), override)) == [code]
    assert desk.ran == ([("refund", "A1", amount)] if code == "ok" else [])
    assert not engine.approvals.pending()


def test_an_override_needs_its_own_approval_and_retires_the_original(build, desk):
    agent, override = build(*desk.functions), ToolApproved(override_args={"order": "A1", "amount": 550})
    again = resume(agent, run(agent, ("refund", LARGE)), override)
    assert again.output.metadata["0-0"]["callgate"]["arguments"]["amount"] == 550
    assert (codes(resume(agent, again)), desk.ran) == (["approval_denied"], [])
    assert (codes(resume(agent, again, override)), desk.ran) == (["ok"], [("refund", "A1", 550)])


@pytest.mark.parametrize("declared", [True, False])
def test_a_tools_own_pause_spends_nothing(build, declared):
    def refund(ctx: RunContext, order: str, amount: int):
        if not declared and not ctx.tool_call_approved:
            raise ApprovalRequired
        return "sent"

    agent = build(Tool(refund, requires_approval=declared))
    assert codes(run(agent, ("refund", {"order": "locked"}))) == ["denied"]
    for order in ("A1", "A2"):  # 500 twice is the whole budget
        assert replies(resume(agent, run(agent, ("refund", {"order": order, "amount": 500})))) == ["sent"]


def defer(order: str, amount: int = 0):
    raise CallDeferred({"job": 1})


def deferring(name, external):
    return (
        ExternalToolset([ToolDefinition(name=name)])
        if external
        else FunctionToolset([Tool(defer, name=name)])
    )


@pytest.mark.parametrize("external", [True, False])
def test_a_deferred_call_is_judged_and_counted_before_it_is_handed_over(build, external):
    agent = build(toolsets=[deferring("refund", external)])
    paused = run(agent, ("refund", {"order": "locked"}), ("refund", A1))
    assert codes(paused) == ["denied"]
    own = {} if external else {"job": 1}
    assert paused.output.metadata == {"1-0": own | {"callgate": {"arguments": {"order": "A1", "amount": 7}}}}
    results, history = DeferredToolResults(calls={"1-0": "sent"}), paused.all_messages()
    done = agent.run_sync(model=scripted(), deps=ANN, message_history=history, deferred_tool_results=results)
    assert replies(done)[1] == "sent"
    assert codes(run(agent, ("refund", {"order": "A2", "amount": 994}))) == ["budget_exhausted"]
    assert resume(agent, run(agent, ("refund", LARGE))).output.calls


@pytest.mark.parametrize("external", [True, False])
def test_a_deferred_result_cannot_escape_redaction(build, external):
    with pytest.raises(UserError, match="cannot apply `output`"):
        run(build(toolsets=[deferring("lookup", external)]), ("lookup", A1))
