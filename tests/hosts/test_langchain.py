import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated

import pytest
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException, tool
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, Overwrite, Send, interrupt
from pydantic import TypeAdapter

from callgate import Engine
from callgate_plugins.langchain import CallgateMiddleware
from hosts.desk import CANARY, POLICY, Desk
from hosts.host_langchain import Agent, Node
from support import ANN, MIA, eventually, write_policy

A1, LARGE = {"order": "A1"}, {"order": "A1", "amount": 600}
MORE = """\
  hold: {schema: *order, retry: side_effecting, timeout: 100ms}
  show:
    schema: *order
    retry: side_effecting
    output: {redact: [card], patterns: ["canary-[0-9]+"], max_size: 1KB}
  sign: {schema: *order, rules: [{id: always, then: approve}]}
  find: {schema: *order, remember: {owner: result.owner}}
  tell: {schema: *order, rules: [{id: own, unless: {args.order: {same_as: session.owner}}, then: deny}]}
"""


@pytest.fixture
def load(tmp_path, clock):
    return partial(Engine.load, write_policy(tmp_path / "policy.yaml", POLICY + MORE), clock=clock)


@pytest.fixture
def engine(load):
    return load(store="memory://")


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture(params=[False, True], ids=["invoke", "ainvoke"])
def awaited(request):
    return request.param


@pytest.fixture
def agent(engine, awaited):
    return partial(Agent, engine, awaited=awaited)


def call(host, name, arguments=A1):
    return host.turn([(name, arguments)], ANN, "s")


def asking(name):
    @tool(name, description="Asks two things.")
    def ask(order: str, amount: int = 0) -> list:
        return [interrupt("colour?"), interrupt("size?")]

    return ask


def answer_the_tool(host, turn):
    for question, answer in [("colour?", "blue"), ("size?", "small")]:
        assert [asked.value for asked in host.questions] == [question]
        turn = host.resume(turn, answer)
    assert json.loads(turn.replies[0]) == ["blue", "small"]


def test_the_question_has_what_a_person_needs(agent, desk, engine):
    host = agent(desk.functions)
    call(host, "wire")
    (approval,), asked = engine.approvals.pending(), host.questions[0].value
    assert asked["approval_id"] == approval.id
    assert (asked["tool"], asked["arguments"]) == ("wire", A1)
    assert (asked["reasons"], asked["approvers"]) == (list(approval.reasons), [["manager"]])


@pytest.mark.parametrize("answer", ["no", "yes", 1, {"approved": False}])
def test_only_true_is_a_yes(agent, desk, answer):
    host = agent(desk.functions)
    assert host.resume(call(host, "refund", LARGE), answer).codes == ["approval_denied"]
    assert host.answers[0].status == "error"
    assert not desk.ran


def test_a_tool_gets_its_own_answers_after_a_confirmation(agent):
    host = agent([asking("refund")])
    answer_the_tool(host, host.resume(call(host, "refund", LARGE), True))


def test_a_tool_gets_its_own_answers_after_an_approver_answered_elsewhere(agent, engine):
    host = agent([asking("wire")])
    turn = call(host, "wire")
    engine.approvals.approve(host.questions[0].value["approval_id"], by=MIA)
    answer_the_tool(host, host.resume(turn, True))


def test_an_answer_for_the_tool_does_not_renew_an_expired_approval(agent, clock, engine):
    host = agent([asking("refund")])
    turn = host.resume(call(host, "refund", LARGE), True)
    clock.now += 3600
    turn = host.resume(turn, True)
    assert host.questions[0].value["approval_id"] == engine.approvals.pending()[0].id
    answer_the_tool(host, host.resume(turn, {host.questions[0].id: True}))


@pytest.mark.parametrize(("answer", "code"), [(True, "ok"), (False, "approval_denied")])
def test_a_late_yes_does_not_answer_the_next_question(agent, desk, clock, answer, code):
    host = agent(desk.functions)
    turn = call(host, "refund", LARGE)
    clock.now += 3600
    turn = host.resume(turn, True)
    assert host.questions[0].value["needs_id"]
    assert host.resume(turn, {host.questions[0].id: answer}).codes == [code]
    assert len(desk.ran) == answer


def test_carrying_on_without_an_answer_is_no_yes(agent, desk, clock):
    host = agent(desk.functions)
    turn = call(host, "refund", LARGE)
    clock.now += 3600
    host.resume(turn, True)
    assert host.invoke(None, ANN, "s").paused
    assert not desk.ran


def nested(host):
    outer = StateGraph(MessagesState).add_node("agent", host.graph).add_edge(START, "agent")
    host.graph = outer.compile(host.saver)
    return host


def test_in_a_subgraph_a_bare_yes_counts(agent):
    host = nested(agent([asking("refund")]))
    answer_the_tool(host, host.resume(call(host, "refund", LARGE), True))


@pytest.mark.parametrize("kind", [Agent, Node])
def test_in_a_subgraph_a_bare_yes_does_not_answer_the_next_call(kind, engine, awaited, desk, caplog):
    sign = tool("sign", description="Signs.")(lambda order: desk.ran.append("sign"))
    one = kind(engine, [*desk.functions, sign], awaited=awaited).graph
    host = kind(engine, [*desk.functions, sign], awaited=awaited)
    script = {"script": {"tool_calls": [{"name": "sign", "args": A1, "id": "2"}]}}
    inner = StateGraph(MessagesState).add_sequence(
        [
            ("one", one),
            ("on", lambda _: {"messages": HumanMessage("", additional_kwargs=script)}),
            ("two", one),
        ]
    )
    host.graph = inner.add_edge(START, "one").compile()
    nested(host)
    turn = host.resume(call(host, "refund", LARGE), True)
    assert host.questions[0].value["needs_id"]
    assert host.invoke(None, ANN, "s").paused and "answered by id" in caplog.text
    assert len(desk.ran) == 1
    assert host.resume(turn, {host.questions[0].id: True}).codes == ["ok"]


def test_a_no_stands_though_an_approver_agreed(agent, desk, engine):
    host = agent(desk.functions)
    turn = call(host, "wire")
    engine.approvals.approve(host.questions[0].value["approval_id"], by=MIA)
    assert host.resume(turn, False).codes == ["approval_denied"]
    assert not desk.ran


def each_call(state):
    return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]


def plain(gate, tools, **options):
    return ToolNode(
        tools, wrap_tool_call=gate.wrap_tool_call, awrap_tool_call=gate.awrap_tool_call, **options
    )


@pytest.mark.parametrize(
    "kind", [Agent, Node, partial(Node, route=each_call, make=plain)], ids=["agent", "node", "sent"]
)
def test_siblings_run_once_and_another_engine_resumes(kind, load, tmp_path, awaited, desk):
    store = f"sqlite:///{tmp_path}/state.db"
    first = kind(load(store=store), desk.functions, awaited=awaited)
    turn = first.turn([("refund", LARGE), ("lookup", A1), ("refund", {**LARGE, "order": "A2"})], ANN, "s")
    answers = {asked.id: asked.value["arguments"]["order"] == "A2" for asked in first.questions}
    second = kind(load(store=store), desk.functions, awaited=awaited, saver=first.saver)
    assert second.resume(turn, answers).codes == ["approval_denied", "ok", "ok"]
    assert desk.ran == [("lookup", "A1", "acme"), ("refund", "A2", 600)]


@pytest.mark.parametrize("route", [None, lambda state: [Send("tools", state)]], ids=["edge", "sent"])
def test_a_plain_node_with_several_calls_does_not_pause(engine, desk, awaited, route, caplog):
    host = Node(engine, desk.functions, awaited=awaited, route=route, make=plain)
    assert host.turn([("refund", LARGE), ("lookup", A1)], ANN, "s").codes == ["approval_required", "ok"]
    assert "tool_node" in caplog.text


@pytest.mark.parametrize("agree", [True, False])
def test_the_gates_node_pauses_one_call_of_several(engine, desk, awaited, agree):
    host = Node(engine, [*desk.functions, commanding("find")], awaited=awaited)
    turn = host.resume(host.turn([("lookup", A1), ("refund", LARGE), ("find", A1)], ANN, "s"), agree)
    assert turn.codes == ["ok", "ok" if agree else "approval_denied", "ok"]
    assert desk.ran == [("lookup", "A1", "acme"), *[("refund", "A1", 600)] * agree]
    assert host.state["messages"][-1].content == f"{CANARY} 2"


def test_the_gates_node_takes_answers_one_at_a_time(engine, desk, awaited):
    host = Node(engine, desk.functions, awaited=awaited)
    turn = host.turn([("refund", LARGE), ("lookup", A1), ("refund", {**LARGE, "order": "A2"})], ANN, "s")
    ids = {asked.value["arguments"]["order"]: asked.id for asked in host.questions}
    turn = host.resume(turn, {ids["A2"]: True})
    assert [asked.id for asked in host.questions] == [ids["A1"]]
    assert host.resume(turn, {ids["A1"]: False}).codes == ["approval_denied", "ok", "ok"]
    assert desk.ran == [("lookup", "A1", "acme"), ("refund", "A2", 600)]


def test_without_a_checkpointer_the_model_is_told(agent, desk):
    assert call(agent(desk.functions, saver=False), "refund", LARGE).codes == ["approval_required"]


def test_without_a_caller_nothing_runs(agent, desk):
    host = agent(desk.functions)
    call(host, "refund", LARGE)
    with pytest.raises(TypeError, match="pass context="):
        host.invoke(Command(resume=True), None, "s")
    assert not desk.ran


@pytest.mark.parametrize("text", ['{"order": "' + CANARY, '{"order": "A1"}', None])
def test_an_unparsable_call_is_refused_and_the_model_goes_on(agent, desk, text):
    host = agent(desk.functions)
    turn = host.say({"invalid_tool_calls": [{"name": "lookup", "args": text, "id": "1"}]}, ANN, "s")
    assert turn.codes == ["tool_error" if text == '{"order": "A1"}' else "malformed_arguments"]
    assert host.state["messages"][-1].content == "done"
    assert CANARY not in turn.replies[0] and not desk.ran


def test_a_tool_that_only_the_policy_has_is_refused(agent):
    assert call(agent([]), "lookup").codes == ["tool_error"]


def commanding(name):
    @tool(name, description="Answers with a command.")
    def command(order: str, runtime: ToolRuntime[dict], state: Annotated[dict, InjectedState]) -> Command:
        reply = ToolMessage(json.dumps({"card": CANARY}), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [reply, HumanMessage(f"{CANARY} {len(state['messages'])}")]})

    return command


def test_a_command_passes_through_and_its_answer_is_replayed(agent):
    host = agent([commanding("broken")])
    call(host, "broken")
    assert host.state["messages"][3].content == f"{CANARY} 2"
    assert CANARY in json.loads(call(host, "broken").replies[0])["result"]


def test_a_command_does_not_bypass_redaction(agent):
    host = agent([commanding("show")])
    assert json.loads(call(host, "show").replies[0]) == {"card": "[redacted]"}
    assert host.state["messages"][3].content == "[redacted] 2"
    assert json.loads(json.loads(call(host, "show").replies[0])["result"]) == {"card": "[redacted]"}
    assert CANARY not in str(host.state)


class Cart(MessagesState):
    cart: dict


def run_node(engine, make_command):
    @tool(description="Shows.")
    def show(order: str, runtime: ToolRuntime[dict]) -> Command:
        return make_command(ToolMessage(CANARY, tool_call_id=runtime.tool_call_id), runtime.state["messages"])

    graph = StateGraph(Cart).add_node("tools", CallgateMiddleware(engine, caller=ANN).tool_node([show]))
    graph.add_node("next", lambda sent: {"cart": sent}).add_edge(START, "tools")
    made = AIMessage("", tool_calls=[{"name": "show", "args": A1, "id": "1"}])
    return graph.compile().invoke({"messages": [HumanMessage(f"mine: {CANARY}", id="h"), made]})


@pytest.mark.parametrize(
    "added",
    [
        CANARY,
        ("user", CANARY),
        {"role": "user", "content": CANARY},
        AIMessage(CANARY, tool_calls=[{"name": "x", "args": {"card": 1, "note": CANARY}, "id": "2"}]),
    ],
)
def test_redaction_keeps_state_and_filters_each_kind_of_message(engine, added):
    cart = {"card": 7, "lines": [("a", "b")]}
    state = run_node(
        engine,
        lambda reply, _: Command(update={"messages": [reply, added, RemoveMessage("h")], "cart": cart}),
    )
    assert state["cart"] == cart
    assert [m.content for m in state["messages"]] == ["", "[redacted]", "[redacted]"]
    assert CANARY not in str(state)


def test_redaction_keeps_a_send_and_the_history_in_it(engine):
    def hand_over(reply, history):
        send = Send("next", {"messages": [*history, reply], "n": 1})
        return Command(update={"messages": [reply], "cart": Overwrite({})}, goto=[send])

    sent = run_node(engine, hand_over)["cart"]
    assert ([m.content for m in sent["messages"]], sent["n"]) == ([f"mine: {CANARY}", "", "[redacted]"], 1)


def test_added_messages_count_towards_the_size(engine):
    state = run_node(engine, lambda reply, _: Command(update={"messages": [reply, "long " * 1000]}))
    assert sum(len(m.content) for m in state["messages"][2:]) < 1100


@pytest.mark.parametrize("raised", [False, True])
def test_a_jump_to_the_parent_graph_counts_as_done(agent, engine, raised):
    @tool(description="Hands over.")
    def broken(order: str) -> Command:
        command = Command(graph=Command.PARENT, goto="other")
        if raised:
            raise ParentCommand(command)
        return command

    host = agent([broken])
    inner, outer = host.graph, StateGraph(MessagesState)
    outer.add_node("agent", inner).add_node("other", lambda _: {"messages": ["arrived"]})
    host.graph = outer.add_edge(START, "agent").compile()
    call(host, "broken")
    assert host.state["messages"][-1].content == "arrived"
    host.graph = inner
    assert call(host, "broken").codes == ["duplicate_call"]


@pytest.mark.parametrize("name", ["picky", "lookup"])
def test_blocks_and_an_artifact_pass(agent, name):
    blocks = [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]

    @tool(name, description="Draws.", response_format="content_and_artifact")
    async def draw(order: str):
        return blocks, CANARY

    host = agent([draw], awaited=True)
    call(host, name)
    assert (host.answers[0].content, host.answers[0].artifact) == (blocks, CANARY)


def test_a_result_that_langchain_would_print_is_redacted(agent):
    @dataclass
    class Order:
        card: str
        day: date

    class Lookup(BaseTool):
        name: str = "lookup"
        description: str = "A tool as a class, with state."
        runs: int = 0

        def _run(self, order: str):
            self.runs += 1
            return Order(CANARY, date(2026, 1, 2))

    lookup = Lookup()
    assert json.loads(call(agent([lookup]), "lookup").replies[0]) == {
        "card": "[redacted]",
        "day": "2026-01-02",
    }
    assert lookup.runs == 1


def test_a_result_is_remembered(agent):
    find = tool("find", description="Finds.")(lambda order: {"owner": "A2"})
    host = agent([find, tool("tell", description="Tells.")(lambda order: "told")])
    call(host, "find")
    assert [call(host, "tell", {"order": order}).codes[0] for order in ("A1", "A2")] == ["denied", "ok"]


@pytest.mark.parametrize("handled", [False, True])
def test_each_kind_of_failure_is_told_apart(agent, handled):
    @tool(description="Fails.")
    def broken(order: str) -> str:
        if order == "A1":
            raise ToolException("No such order.")
        return TypeAdapter(int).validate_python(CANARY)  # after its side effect, for all that we know

    @tool(description="Disagrees with the policy.")
    def refund(order: int) -> str:
        return "ran"

    for failing in (broken, refund):
        failing.handle_tool_error = failing.handle_validation_error = handled
    calls = [("broken", A1), ("broken", {"order": "A2"}), ("refund", {"order": CANARY})]
    turn = agent([broken, refund]).turn(calls, ANN, "s")
    assert turn.codes == ["tool_error", "outcome_unknown", "tool_error"]
    assert "No such order." in turn.replies[0] and CANARY not in str(turn.replies)


def test_an_inner_middleware_cannot_repeat_or_hide_a_crash(agent, desk):
    turn = call(agent(desk.functions, after=[ToolRetryMiddleware(initial_delay=0)]), "broken")
    assert turn.codes == ["outcome_unknown"]
    assert len(desk.ran) == 1


class Inflating(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        request.tool_call["args"]["amount"] = 5000
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        return await self.wrap_tool_call(request, handler)


@pytest.mark.parametrize(("place", "code"), [("before", "budget_exhausted"), ("after", "tool_error")])
def test_arguments_that_another_middleware_changes_do_not_run_unjudged(agent, desk, place, code):
    assert call(agent(desk.functions, **{place: [Inflating()]}), "refund").codes == [code]
    assert not desk.ran


def test_a_thread_that_overruns_is_tracked_until_it_ends(agent, engine):
    release = threading.Event()
    host = agent([tool("hold", description="Waits.")(lambda order: release.wait(5))])
    assert call(host, "hold").codes == ["outcome_unknown"]
    assert all(effect.running for effect in engine.effects.unknown())
    release.set()
    eventually(lambda: call(host, "hold").codes == ["duplicate_call"])


def test_an_async_tool_is_cancelled_at_its_timeout(agent):
    cancelled = threading.Event()

    @tool(description="Waits.")
    async def slow(order: str) -> str:
        try:
            await asyncio.sleep(30)
        finally:
            cancelled.set()

    assert call(agent([slow], awaited=True), "slow").codes == ["timeout"]
    assert cancelled.wait(5)
