"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any

from callgate.calls import Caller, Result
from callgate.engine import Engine
from callgate.formats.definitions import definition, short_names, usable
from callgate.formats.schemas import CLAUDE
from callgate.formats.shapes import (
    ToolReply,
    ToolUse,
    content_value,
    field,
    items,
    loaded,
    present,
    qualified,
    text,
)
from callgate.formats.turns import Format
from callgate.hosts import reply_text

# Anthropic defines these toolsets itself, and takes no others.
_TOOLSETS = ("browser.", "computer.")
_PLAIN = short_names("Anthropic", 128)
_NAMES = _PLAIN._replace(pattern=rf"(?:browser\.|computer\.)?{_PLAIN.pattern}")
_STOPPED_EARLY = ("max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed")


def tools(engine: Engine, caller: Caller, *, strict: bool = False) -> list[Any]:
    """For `tools=`. It leaves out `browser.NAME` and `computer.NAME`: add those toolsets yourself."""
    own = [tool for tool in usable(engine, caller, _NAMES) if not tool.name.startswith(_TOOLSETS)]
    return [definition(tool, "input_schema", CLAUDE if strict else None) for tool in own]


def read_calls(message: Any) -> Iterator[ToolUse]:
    message = loaded(message)
    blocks, stopped = items(message, "content"), text(message, "stop_reason") in _STOPPED_EARLY
    for place, block in enumerate(blocks, 1):
        kind = text(block, "type")
        if kind.endswith("tool_use"):
            name = qualified(text(block, "toolset_name"), text(block, "name"))
            call = (name, field(block, "input"), text(block, "id") or None, block)
            if kind == "tool_use":
                yield ToolUse(*call, cut_off=stopped and place == len(blocks))
            else:
                is_hosted = kind.endswith(("server_tool_use", "mcp_tool_use"))
                yield ToolUse(*call, "provider" if is_hosted else "unsupported")


def read_replies(message: Any) -> Iterator[ToolReply]:
    for block in items(message, "content"):
        status = text(block, "status")
        if text(block, "type") == "tool_result" and status != "running":
            failed = bool(field(block, "is_error")) or status in ("failed", "error")
            yield ToolReply(
                text(block, "tool_use_id") or None, content_value(field(block, "content")), failed
            )


def _recognises(message: Any) -> bool:
    content = field(message, "content")
    if field(message, "tool_calls") or field(message, "function_call"):
        return False
    return isinstance(content, str | list | tuple) and all(text(b, "type") for b in items(message, "content"))


def _reply(use: ToolUse, result: Result) -> dict[str, Any]:
    return present(
        type="tool_result",
        tool_use_id=field(use.item, "id") or text(use.item, "tool_use_id"),
        toolset_name=field(use.item, "toolset_name"),
        content=reply_text(result),
        is_error=not result.ok,
    )


_FORMAT = Format(
    "an Anthropic message",
    _recognises,
    read_calls,
    _reply,
    lambda blocks: [{"role": "user", "content": blocks}],
)
calls, replies, answer, aanswer = _FORMAT.calls, _FORMAT.replies, _FORMAT.answer, _FORMAT.aanswer
