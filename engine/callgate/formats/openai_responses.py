"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any

from callgate.calls import Caller, Result
from callgate.engine import Engine
from callgate.formats.definitions import Names, definition, usable
from callgate.formats.schemas import OPENAI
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

# Any other kind of call is taken to await the client, so that a new kind is refused rather than skipped.
_HOSTED = {
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "clock_call",
}
_NAMES = Names(
    "OpenAI Responses",
    r"(?:[\w-]{1,64}\.)?[\w-]{1,64}",
    "NAME or NAMESPACE.NAME, each of up to 64 ASCII letters, digits, _ and -",
)
_BLANK = (  # one white pixel
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)


def tools(engine: Engine, caller: Caller, *, strict: bool = False) -> list[Any]:
    """For `tools=`. A tool named `NAMESPACE.NAME` goes into that namespace."""
    listed: list[Any] = []
    members = {"": listed}
    for tool in usable(engine, caller, _NAMES):
        namespace, _, name = tool.name.rpartition(".")
        if namespace not in members:
            members[namespace] = []
            group = {"type": "namespace", "name": namespace, "description": f"The {namespace} tools."}
            listed.append(group | {"tools": members[namespace]})
        # Left unsaid, strict would be tried on a schema that was not converted for it.
        function = {"type": "function", "strict": False} | definition(
            tool, "parameters", OPENAI if strict else None
        )
        members[namespace].append(function | {"name": name})
    return listed


def read_calls(source: Any) -> Iterator[ToolUse]:
    """From a response, or one item."""
    source = loaded(source)
    output = [source] if _is_call(source) else items(source, "output")
    answered = {(text(item, "type"), text(item, "call_id")) for item in output if text(item, "call_id")}
    for place, item in enumerate(output, 1):
        if not _is_call(item):
            continue
        kind, call_id = text(item, "type"), text(item, "call_id") or None
        name = qualified(text(item, "namespace"), text(item, "name"))
        if _is_hosted(item) or (f"{kind}_output", call_id) in answered:
            yield ToolUse(name or kind, None, call_id, item, "provider")
        elif kind == "function_call":
            status = text(item, "status") or (text(source, "status") if place == len(output) else "")
            cut_off = status not in ("", "completed")
            yield ToolUse(name, field(item, "arguments"), call_id, item, cut_off=cut_off)
        else:
            yield ToolUse(name or kind, None, call_id, item, "unsupported")


def _is_call(item: Any) -> bool:
    return text(item, "type").endswith(("_call", "mcp_approval_request"))


def _is_hosted(item: Any) -> bool:
    in_container = text(field(item, "environment"), "type").startswith("container")
    return text(item, "type") in _HOSTED or text(item, "execution") == "server" or in_container


def read_replies(item: Any) -> Iterator[ToolReply]:
    if text(item, "type") == "function_call_output":
        yield ToolReply(text(item, "call_id") or None, content_value(field(item, "output")))


def _recognises(source: Any) -> bool:
    return _is_call(source) or isinstance(field(source, "output"), list | tuple)


def _reply(use: ToolUse, result: Result) -> dict[str, Any]:
    kind, said = text(use.item, "type"), reply_text(result)
    reply: dict[str, Any] = {"type": f"{kind}_output", "call_id": use.id or "", "output": said}
    if caller := field(use.item, "caller"):
        reply["caller"] = present(type=field(caller, "type"), caller_id=field(caller, "caller_id"))
    match kind:
        case "shell_call":
            reply["output"] = [{"stdout": "", "stderr": said, "outcome": {"type": "exit", "exit_code": 1}}]
        case "apply_patch_call":
            reply["status"] = "failed"
        case "computer_call":  # its reply can hold only an image
            reply |= {"status": "incomplete", "output": {"type": "computer_screenshot", "image_url": _BLANK}}
        case "video_read_call":
            reply |= {"execution": "client", "status": "completed"}
        case "local_shell_call":
            reply["id"] = reply["call_id"]
        case "tool_search_call":
            return {"type": "tool_search_output", "call_id": use.id, "execution": "client", "tools": []}
        case "mcp_approval_request":
            refusal = {"type": "mcp_approval_response", "approve": False, "reason": said}
            return refusal | {"approval_request_id": text(use.item, "id")}
    return reply


_FORMAT = Format("an OpenAI response or call item", _recognises, read_calls, _reply, null_is_absent=True)
calls, replies, answer, aanswer = _FORMAT.calls, _FORMAT.replies, _FORMAT.answer, _FORMAT.aanswer
