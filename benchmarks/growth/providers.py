"""A turn in each provider's format, and its list of tools."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from callgate.formats import anthropic, bedrock, gemini, openai_chat, openai_responses
from growth.cases import SAM, Case, Work, engine_for, lookup, order, tool, unique


def _function() -> dict[str, str]:
    return {"name": "lookup", "arguments": json.dumps(order())}


def _use(id_key: str) -> dict[str, Any]:
    return {id_key: unique(), "name": "lookup", "input": order()}


# A response that makes as many calls as the range is long.
RESPONSES: dict[ModuleType, Callable[[range], dict[str, Any]]] = {
    openai_chat: lambda calls: {
        "role": "assistant",
        "tool_calls": [{"id": unique(), "type": "function", "function": _function()} for _ in calls],
    },
    openai_responses: lambda calls: {
        "output": [{"type": "function_call", "call_id": unique(), **_function()} for _ in calls]
    },
    anthropic: lambda calls: {
        "role": "assistant",
        "content": [{"type": "tool_use", **_use("id")} for _ in calls],
    },
    gemini: lambda calls: {
        "role": "model",
        "parts": [{"functionCall": {"name": "lookup", "args": order()}} for _ in calls],
    },
    bedrock: lambda calls: {"role": "assistant", "content": [{"toolUse": _use("toolUseId")} for _ in calls]},
}


def turn(provider: ModuleType, number: int) -> Work:
    engine = engine_for({"lookup": tool()})

    def work() -> bool:
        replies = provider.answer(engine, RESPONSES[provider](range(number)), SAM, handlers=lookup)
        return json.dumps(replies).count("shipped") == number

    return work


def definitions(provider: ModuleType, number: int) -> Work:
    engine = engine_for({f"tool_{n}": tool() for n in range(number)})
    return lambda: json.dumps(provider.tools(engine, SAM)).count('"tool_') == number


def cases() -> Iterator[Case]:
    for provider in RESPONSES:
        name = provider.__name__.rpartition(".")[2]
        yield Case(f"`{name}.answer`, {{}} calls", 10, partial(turn, provider))
        yield Case(f"`{name}.tools`, {{}} tools", 50, partial(definitions, provider))
