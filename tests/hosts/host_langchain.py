"""Drives `create_agent` and a graph's own tool node, each through `invoke` and `ainvoke`."""

import asyncio
import threading
from functools import partial
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langsmith import tracing_context

from callgate_plugins.langchain import CallgateMiddleware
from hosts.desk import Turn


class Model(BaseChatModel):
    """Says what the human's message has as its `script`, and after that, "done"."""

    shown: list = []  # noqa: RUF012 - Pydantic copies it

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        self.shown[:] = [shown.name for shown in tools]
        return self

    def _generate(self, messages, *_, **__):
        said = messages[-1].additional_kwargs.get("script", {})
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if said else "done", **said))])


def tool_calls(calls):
    return [{"name": name, "args": arguments, "id": uuid4().hex} for name, arguments in calls]


class Agent:
    def __init__(self, engine, functions, *, awaited, saver=None, **options):
        self.engine, self.awaited, self.model = engine, awaited, Model()
        self.saver = InMemorySaver() if saver is None else saver
        tools = [f if isinstance(f, BaseTool) else tool(f, description=f.__name__) for f in functions]
        self.graph = self.build(CallgateMiddleware(engine), tools, **options)

    def build(self, gate, tools, before=(), after=()):
        return create_agent(self.model, tools, middleware=[*before, gate, *after], checkpointer=self.saver)

    def invoke(self, given, caller, session):
        options = {"config": {"configurable": {"thread_id": session}}, "context": {"caller": caller}}
        with tracing_context(enabled=False):
            if self.awaited:
                # Not asyncio.run, which would wait for the thread of a tool that has timed out.
                self.state = asyncio.run_coroutine_threadsafe(
                    self.graph.ainvoke(given, **options), LOOP
                ).result()
            else:
                self.state = self.graph.invoke(given, **options)
        self.questions = self.state.get("__interrupt__", [])
        if self.questions:
            return Turn(paused=(caller, session))
        messages = self.state["messages"]
        calls = next((m.tool_calls for m in reversed(messages) if getattr(m, "tool_calls", None)), [])
        answers = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
        self.answers = [answers[call["id"]] for call in calls]
        return Turn([str(answer.text) for answer in self.answers])

    def say(self, script, caller, session):
        return self.invoke(
            {"messages": [HumanMessage("go", additional_kwargs={"script": script})]}, caller, session
        )

    def turn(self, calls, caller, session):
        return self.say({"tool_calls": tool_calls(calls)}, caller, session)

    def resume(self, turn, agree):
        return self.invoke(Command(resume=agree), *turn.paused)

    def visible(self, caller):
        self.turn([], caller, "looking")
        return self.model.shown


class Node(Agent):
    """In a graph of one's own, one's own model node picks the tools to show."""

    def build(self, gate, tools, route=None, make=CallgateMiddleware.tool_node):
        node = make(gate, tools, handle_tool_errors=True)  # which turns every exception into a message

        def model(state, runtime):
            usable = [
                t
                for t in node.tools_by_name.values()
                if self.engine.may_use(t.name, runtime.context["caller"])
            ]
            return {"messages": [self.model.bind_tools(usable).invoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", node)
        graph.add_edge(START, "model").add_conditional_edges("model", route or (lambda _: "tools"))
        return graph.compile(self.saver)


LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()

HOSTS = {
    "langchain": partial(Agent, awaited=False),
    "langchain_async": partial(Agent, awaited=True),
    "langchain_node": partial(Node, awaited=False),
    "langchain_node_async": partial(Node, awaited=True),
}
