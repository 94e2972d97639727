"""A turn through each plugin, with a scripted model. The time includes the framework's own."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

import agents
import fastmcp
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langsmith import tracing_context
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from callgate import Engine
from callgate_plugins import fastmcp as fastmcp_plugin
from callgate_plugins import langchain as langchain_plugin
from callgate_plugins.openai_agents import Gate
from callgate_plugins.pydantic_ai import Callgate
from growth.cases import SAM, Case, Work, engine_for, lookup, order, tool, unique


def _engine() -> Engine:
    rule = {"id": "large", "when": {"args.amount": {"gt": 500}}, "then": "deny"}
    return engine_for({"lookup": tool(rules=[rule], concurrency=1000)})


def _orders(number: int) -> list[dict[str, Any]]:
    """Only the policy refuses the first, which shows that the plugin is in the way."""
    return [order(amount=501), *(order() for _ in range(number - 1))]


def langchain(number: int) -> Work:
    node = langchain_plugin.CallgateMiddleware(_engine()).tool_node([langchain_tool(lookup)])
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()

    def work() -> bool:
        calls = [{"name": "lookup", "args": arguments, "id": unique()} for arguments in _orders(number)]
        with tracing_context(enabled=False):
            state = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, context={"caller": SAM})
        return [message.content for message in state["messages"]].count("shipped") == number - 1

    return work


def pydantic(number: int) -> Work:
    def respond(messages: list[Any], _: object) -> ModelResponse:
        if len(messages) > 1:
            return ModelResponse([TextPart(str([p.content for p in messages[-1].parts].count("shipped")))])
        return ModelResponse([ToolCallPart("lookup", json.dumps(a), unique()) for a in _orders(number)])

    agent = pydantic_ai.Agent(FunctionModel(respond), tools=[lookup], capabilities=[Callgate(_engine())])
    return lambda: asyncio.run(agent.run("Go.", deps=SAM)).output == str(number - 1)


def openai_agents(number: int) -> Work:
    agent = Gate(_engine()).protect(agents.Agent("desk", tools=[agents.function_tool(lookup)]))

    def work() -> bool:
        calls = [function_call("lookup", arguments, call_id=unique()) for arguments in _orders(number)]
        model = ScriptedModel([calls, [assistant_message("Done.")]])
        config = agents.RunConfig(model=model, tracing_disabled=True)
        result = asyncio.run(agents.Runner.run(agent, "Go.", context=SAM, run_config=config))
        return [item.get("output") for item in result.to_input_list()].count("shipped") == number - 1

    return work


def mcp(number: int) -> Work:
    gate = fastmcp_plugin.CallgateMiddleware(_engine(), caller=SAM)
    server = fastmcp.FastMCP("desk", tools=[lookup], middleware=[gate])

    async def work() -> bool:
        async with fastmcp.Client(server) as client:
            results = [await client.call_tool("lookup", a, raise_on_error=False) for a in _orders(number)]
        return [result.data for result in results].count("shipped") == number - 1

    return lambda: asyncio.run(work())


def cases() -> Iterator[Case]:
    yield Case("LangChain, {} calls", 10, langchain)
    yield Case("Pydantic AI, {} calls", 10, pydantic)
    yield Case("OpenAI Agents SDK, {} calls", 10, openai_agents)
    yield Case("FastMCP, {} calls", 10, mcp)
