"""Amazon Bedrock Converse."""

from collections.abc import Iterator
from typing import Any

from callgate.calls import Caller, Result
from callgate.engine import Engine
from callgate.formats.definitions import definition, short_names, usable
from callgate.formats.schemas import CLAUDE
from callgate.formats.shapes import ToolReply, ToolUse, content_value, field, items, loaded, text
from callgate.formats.turns import Format
from callgate.hosts import reply_text

_FINISHED = ("", "tool_use", "end_turn", "stop_sequence")


def tools(engine: Engine, caller: Caller, *, strict: bool = False) -> list[Any]:
    """For `toolConfig={"tools": ...}`."""
    offered = usable(engine, caller, short_names("Bedrock"))
    specs = [definition(tool, "inputSchema", CLAUDE if strict else None) for tool in offered]
    return [{"toolSpec": spec | {"inputSchema": {"json": spec["inputSchema"]}}} for spec in specs]


def read_calls(source: Any) -> Iterator[ToolUse]:
    """From a response, or a message."""
    source = loaded(source)
    blocks, stopped = items(_message(source), "content"), text(source, "stop_reason") not in _FINISHED
    for place, block in enumerate(blocks, 1):
        if (use := field(block, "tool_use")) is not None:
            call = (text(use, "name"), field(use, "input"), text(use, "tool_use_id") or None, block)
            if text(use, "type") == "server_tool_use":
                yield ToolUse(*call, "provider")
            else:
                yield ToolUse(*call, cut_off=stopped and place == len(blocks))


def _message(source: Any) -> Any:
    return field(field(source, "output"), "message") or source


def read_replies(message: Any) -> Iterator[ToolReply]:
    for block in items(message, "content"):
        if (result := field(block, "tool_result")) is not None:
            value = content_value(field(result, "content"))
            yield ToolReply(text(result, "tool_use_id") or None, value, text(result, "status") == "error")


def _recognises(source: Any) -> bool:
    content = field(_message(source), "content")
    return isinstance(content, list | tuple) and not any(text(block, "type") for block in content)


def _reply(use: ToolUse, result: Result) -> dict[str, Any]:
    # Text, because a json block must hold an object, and not every model takes one.
    reply = {"toolUseId": use.id or "", "content": [{"text": reply_text(result)}]}
    return {"toolResult": reply | ({} if result.ok else {"status": "error"})}


_FORMAT = Format(
    "a Bedrock Converse response or message",
    _recognises,
    read_calls,
    _reply,
    lambda blocks: [{"role": "user", "content": blocks}],
)
calls, replies, answer, aanswer = _FORMAT.calls, _FORMAT.replies, _FORMAT.answer, _FORMAT.aanswer
