"""Calls whose arguments LangChain could not parse, which it would never dispatch."""

from collections.abc import Container

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import tool_call

UNPARSED = "callgate_unparsed_text"


def with_unparsed_calls(message: AIMessage, names: Container[str] | None = None) -> AIMessage:
    """Moves `invalid_tool_calls` among `tool_calls`, so that they are refused, audited and answered."""
    moved, left = [], []
    for call in message.invalid_tool_calls:
        if call["id"] and call["name"] and (names is None or call["name"] in names):
            moved.append(tool_call(name=call["name"], args={UNPARSED: call["args"]}, id=call["id"]))
        else:
            left.append(call)
    if not moved:
        return message
    return message.model_copy(update={"tool_calls": message.tool_calls + moved, "invalid_tool_calls": left})
