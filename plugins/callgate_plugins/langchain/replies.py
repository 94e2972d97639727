"""From the engine's result to what a tool node returns.

`output` is for what a model reads: the answer, and any other message that the tool adds. Those messages go
through the engine with the answer, under the empty key, which no `redact` name or pattern can touch.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Overwrite, Send
from msgspec import structs

from callgate import Result
from callgate.plugin import reply_text

_CUT = "[cut: the result was too long]"


def _mapped(part: Any, change: Callable[[BaseMessage], BaseMessage], in_chat: bool = False) -> Any:
    """`part`, with each message in it changed. In a chat, text, a pair or a dict is a message too."""
    match part:
        case BaseMessage():
            return change(part)
        case ParentCommand():
            return ParentCommand(_mapped(part.args[0], change))
        case Command(update=update):
            if not isinstance(update, dict | list | None):  # a state object, or pairs
                update = dict(pairs) if "__root__" not in dict(pairs := part._update_as_tuples()) else update
            return replace(part, update=_mapped(update, change), goto=_mapped(part.goto, change))
        case Send():
            return Send(part.node, _mapped(part.arg, change), timeout=part.timeout)
        case Overwrite():
            return Overwrite(_mapped(part.value, change, in_chat))
        case {"role": "tool", "content": _, "tool_call_id": _}:
            return change(convert_to_messages([part])[0])
        case str() | tuple((str(), _)) | {"content": _} if in_chat:
            return change(convert_to_messages([part])[0])
        case _ if type(part) is dict:
            return {key: _mapped(item, change, in_chat or key == "messages") for key, item in part.items()}
        case _ if type(part) in (list, tuple):
            in_chat = in_chat or any(isinstance(item, BaseMessage) for item in part)
            return type(part)(_mapped(item, change, in_chat) for item in part)
    return part


def _messages(output: Any) -> list[BaseMessage]:
    found: list[BaseMessage] = []

    def note(message: BaseMessage) -> BaseMessage:
        found.append(message)
        return message

    _mapped(output, note)
    return found


def _answers(message: BaseMessage, call_id: str | None) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call_id


def find_reply(output: Any, call_id: str | None) -> ToolMessage | None:
    """The answer to this call, in a message, a command or a list of them. Models reuse ids, so the last."""
    replies = [m for m in _messages(output) if isinstance(m, ToolMessage) and _answers(m, call_id)]
    return replies[-1] if replies else None


def _is_added(output: Any, request: ToolCallRequest) -> Callable[[BaseMessage], bool]:
    """Whether a message is the tool's own, other than its answer."""
    state, reply = request.state, find_reply(output, request.tool_call["id"])
    history = {m.id: m for m in _messages(getattr(state, "__dict__", state))}
    return lambda m: not (isinstance(m, RemoveMessage) or m == reply or m == history.get(m.id))


def with_added_messages(value: Any, output: Any, request: ToolCallRequest) -> Any:
    added = filter(_is_added(output, request), _messages(output))
    said = [[m.content, *(call["args"] for call in getattr(m, "tool_calls", ()))] for m in added]
    return {"": ["", said, value]} if said else value


def _apart(value: Any) -> tuple[Any, list[Any]]:
    match value:
        case {"": ["", list(said), answer]}:
            return answer, said
    return value, []


def message(request: ToolCallRequest, result: Result) -> ToolMessage:
    call, text = request.tool_call, reply_text(structs.replace(result, value=_apart(result.value)[0]))
    status = "success" if result.ok else "error"
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status=status)


def filtered(output: Any, request: ToolCallRequest, result: Result) -> Any:
    """The output, with its messages as the engine let them through. The rest is the app's own data."""
    answer, original = message(request, result), find_reply(output, request.tool_call["id"])
    value, said = _apart(result.value)
    if original and isinstance(original.content, list) and isinstance(value, list):
        answer.content = value  # content blocks
    is_added, waiting = _is_added(output, request), iter(said)

    def change(m: BaseMessage) -> BaseMessage:
        if not is_added(m):
            return m.model_copy(update={"content": answer.content}) if m == original else m
        content, *arguments = next(waiting, [_CUT])
        changes = {"content": content}
        if calls := getattr(m, "tool_calls", None):
            changes["tool_calls"] = [c | {"args": a} for c, a in zip(calls, arguments, strict=False)]
        return m.model_copy(update=changes)

    return _mapped(output, change) or answer
