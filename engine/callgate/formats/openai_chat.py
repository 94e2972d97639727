"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any

from callgate.calls import Caller, Result
from callgate.engine import Engine
from callgate.formats.definitions import definition, short_names, usable
from callgate.formats.schemas import OPENAI
from callgate.formats.shapes import ToolReply, ToolUse, content_value, field, items, loaded, text
from callgate.formats.turns import Format
from callgate.hosts import reply_text


def tools(engine: Engine, caller: Caller, *, strict: bool = False) -> list[Any]:
    """For `tools=`."""
    return [
        {"type": "function", "function": definition(tool, "parameters", OPENAI if strict else None)}
        for tool in usable(engine, caller, short_names("OpenAI Chat Completions"))
    ]


def read_calls(source: Any) -> Iterator[ToolUse]:
    """From a message, a choice, or a completion's first choice."""
    choice, message = _chosen(loaded(source))
    stopped = text(choice, "finish_reason") in ("length", "content_filter")
    listed = items(message, "tool_calls")
    for place, call in enumerate(listed, 1):
        call_id = text(call, "id") or None
        if (function := field(call, "function")) is not None:
            cut_off = stopped and place == len(listed)
            yield ToolUse(
                text(function, "name"), field(function, "arguments"), call_id, call, cut_off=cut_off
            )
        else:
            name = text(field(call, "custom"), "name") or text(call, "name") or text(call, "type")
            yield ToolUse(name, None, call_id, call, "unsupported")
    if not listed and (legacy := field(message, "function_call")):
        yield ToolUse(text(legacy, "name"), field(legacy, "arguments"), None, legacy, cut_off=stopped)


def _chosen(source: Any) -> tuple[Any, Any]:
    choice = next(iter(items(source, "choices")), source)
    return choice, field(choice, "message") or source


def read_replies(message: Any) -> Iterator[ToolReply]:
    if text(message, "role") in ("tool", "function"):
        value = content_value(field(message, "content"))
        yield ToolReply(text(message, "tool_call_id") or None, value, name=text(message, "name") or None)


def _recognises(source: Any) -> bool:
    _, message = _chosen(source)
    if field(message, "tool_calls") or field(message, "function_call"):
        return True
    is_text = all(text(part, "type") not in ("", "tool_use") for part in items(message, "content"))
    return text(message, "role") == "assistant" and is_text


def _reply(use: ToolUse, result: Result) -> dict[str, Any]:
    if use.kind == "function" and field(use.item, "function") is None:  # the older function_call
        return {"role": "function", "name": use.name, "content": reply_text(result)}
    call_id = field(use.item, "id")
    return {"role": "tool", "tool_call_id": "" if call_id is None else call_id, "content": reply_text(result)}


_FORMAT = Format("an OpenAI chat completion or message", _recognises, read_calls, _reply, null_is_absent=True)
calls, replies, answer, aanswer = _FORMAT.calls, _FORMAT.replies, _FORMAT.answer, _FORMAT.aanswer
