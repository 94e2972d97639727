"""Gemini: generateContent, and the steps of Interactions."""

from collections.abc import Iterator, Mapping
from typing import Any

from callgate.calls import Caller, Result
from callgate.engine import Engine
from callgate.formats.definitions import Names, definition, usable
from callgate.formats.shapes import ToolReply, ToolUse, content_value, field, items, loaded, present, text
from callgate.formats.turns import Format
from callgate.hosts import reply_data, reply_text

_NAMES = Names(
    "Gemini", r"[A-Za-z_][\w.:-]{0,127}", "a letter or _ and then up to 127 ASCII letters, digits and _ . : -"
)
_FINISHED = ("", "STOP", "FINISH_REASON_UNSPECIFIED")


def tools(engine: Engine, caller: Caller, *, interactions: bool = False) -> list[Any]:
    """For `config={"tools": ...}`, or with `interactions` for that API's `tools=`."""
    offered = usable(engine, caller, _NAMES)
    if interactions:
        return [{"type": "function"} | definition(tool, "parameters") for tool in offered]
    declarations = [definition(tool, "parametersJsonSchema") for tool in offered]
    return [{"functionDeclarations": declarations}] if declarations else []


def read_calls(source: Any) -> Iterator[ToolUse]:
    """From a content, a response's first candidate, an interaction, or one of its steps."""
    source = loaded(source)
    candidate = next(iter(items(source, "candidates")), source)
    parts = items(source, "parts") or items(field(candidate, "content"), "parts")
    stopped = text(candidate, "finish_reason") not in _FINISHED
    for place, part in enumerate(parts, 1):
        if (call := field(part, "function_call")) is not None:
            is_fragment = bool(field(call, "will_continue") or field(call, "partial_args"))
            cut_off = is_fragment or (stopped and place == len(parts))
            yield ToolUse(
                text(call, "name"), field(call, "args"), text(call, "id") or None, part, cut_off=cut_off
            )
        elif field(part, "executable_code") is not None:
            yield ToolUse("code_execution", None, None, part, "provider")
    steps, stopped = items(source, "steps") or [source], text(source, "status") == "incomplete"
    for place, step in enumerate(steps, 1):
        if _is_call_step(step):
            call = (text(step, "name"), field(step, "arguments"), text(step, "id") or None, step)
            yield ToolUse(*call, cut_off=stopped and place == len(steps))


def _is_call_step(step: Any) -> bool:
    # OpenAI's items have the same type, and a call_id.
    return text(step, "type") == "function_call" and field(step, "call_id") is None


def read_replies(message: Any) -> Iterator[ToolReply]:
    for part in items(message, "parts"):
        if (reply := field(part, "function_response")) is not None:
            value = field(reply, "response")
            failed = bool(field(value, "error"))
            if isinstance(value, Mapping) and list(value) in (["output"], ["result"]):
                (value,) = value.values()
            yield ToolReply(text(reply, "id") or None, value, failed, text(reply, "name") or None)
    if text(message, "type") == "function_result":
        value, failed = content_value(field(message, "result")), bool(field(message, "is_error"))
        yield ToolReply(text(message, "call_id") or None, value, failed, text(message, "name") or None)


def _recognises(source: Any) -> bool:
    marks = ("candidates", "prompt_feedback", "finish_reason", "parts", "steps")
    return any(field(source, name) is not None for name in marks) or _is_call_step(source)


def _reply(use: ToolUse, result: Result) -> dict[str, Any]:
    if _is_call_step(use.item):
        step = {"type": "function_result", "call_id": use.id or "", "name": use.name}
        return step | {"result": reply_text(result), "is_error": not result.ok}
    data = reply_data(result)
    if isinstance(data, str):
        data = data.encode(errors="replace").decode()  # a lone surrogate cannot be sent
    response = {"output" if result.ok else "error": data}
    return {"functionResponse": present(id=use.id, name=use.name, response=response)}


def _messages(replies: list[Any]) -> list[Any]:
    return [{"role": "user", "parts": replies}] if "functionResponse" in replies[0] else replies


_FORMAT = Format("a Gemini response, content or interaction", _recognises, read_calls, _reply, _messages)
calls, replies, answer, aanswer = _FORMAT.calls, _FORMAT.replies, _FORMAT.answer, _FORMAT.aanswer
