"""A `CallToolResult` as the plain data that the engine redacts, caps, remembers and stores; and back.

Most results are one value, sent as text and again as structured content. Their data is that value, so
both copies are rebuilt from the one that was redacted. Any other result is an object: the value's own
fields, which `remember` reads, and the rest under the empty key. No `redact` name or pattern can touch
that key, or the positions in its list.
"""

from base64 import b64decode
from contextlib import suppress
from json import loads
from typing import Any

from mcp_types import BlobResourceContents, CallToolResult, ContentBlock, EmbeddedResource, TextContent
from msgspec import DecodeError, Struct, json, structs

from callgate import Result
from callgate.plugin import attach_source, reply_text, to_json, to_plain

_REST = ""
_WRAPPED = {"fastmcp": {"wrap_result": True}}  # tells a client that the value is under "result"
_WITHHELD = "[withheld: this content cannot be redacted]"


class _Parts(Struct):
    value: Any
    structured: bool = True  # the value is sent as structured content,
    wrapped: bool = False  # under "result",
    mirrored: bool = True  # and as the first text
    blocks: list[Any] = []
    meta: dict[str, Any] = {}


def to_data(result: CallToolResult, *, keep_binary: bool) -> Any:
    parts = _split(result, keep_binary)
    first = result.content[0] if parts.mirrored else None
    if not isinstance(first, TextContent) or isinstance(parts.value, str):
        return _join_parts(parts)
    unparsed = structs.replace(parts, value=first.text, structured=False, wrapped=False)
    return attach_source(_join_parts(parts), first.text, _join_parts(unparsed))


def _join_parts(parts: _Parts) -> Any:
    value = parts.value
    spread = isinstance(value, dict) and _REST not in value
    if parts == _Parts(value, wrapped=not isinstance(value, dict)) and (spread or parts.wrapped):
        return value
    if isinstance(value, str) and parts == _Parts(value, structured=False):
        return value
    rest = [spread, None if spread else value, *structs.astuple(parts)[1:]]
    return (value if spread else {}) | {_REST: rest}


def from_value(value: Any) -> Any:
    """The data for a plain value, which must not be able to pose as a result with other parts."""
    if isinstance(value, dict) and _REST in value:
        return {_REST: [False, *structs.astuple(_Parts(value))]}
    return value


def to_value(data: Any) -> Any:
    """The structured content; or else the only text; or else the list of content blocks."""
    parts = _parts(data)
    if parts.structured or (parts.mirrored and not parts.blocks):
        return parts.value
    return [parts.value, *parts.blocks] if parts.mirrored else parts.blocks


def from_result(result: Result, original: CallToolResult | None = None) -> CallToolResult:
    """The reply for any answer of the engine's. `original` is what the tool returned, if it just ran."""
    parts = _parts(result.value)
    value, meta = parts.value, dict(parts.meta)
    content = [_block(block) for block in parts.blocks]
    if result.code != "ok" or result.message:
        content.insert(0, TextContent(text=reply_text(structs.replace(result, value=value))))
        facts = {"code": result.code, "approval_id": result.approval_id, "retry_after": result.retry_after}
        meta["callgate"] = {name: fact for name, fact in facts.items() if fact is not None}
    elif parts.mirrored:
        content.insert(0, TextContent(text=value if isinstance(value, str) else to_json(value).decode()))
    reply = CallToolResult(content=content, is_error=not result.ok)
    if result.ok and parts.structured and (original is None or original.structured_content is not None):
        reply.structured_content = {"result": value} if parts.wrapped else value
        meta |= _WRAPPED if parts.wrapped else {}
    reply.meta = meta or None
    return reply


def as_written(result: Result, original: CallToolResult, max_size: int | None) -> CallToolResult:
    """For a result that `output` left alone: JSON text keeps its layout and every digit of its numbers."""
    reply = from_result(result, original)
    first = original.content[0] if _parts(result.value).mirrored and original.content else None
    if isinstance(first, TextContent):
        fits = max_size is None or len(first.text.encode()) <= max_size
        if fits and not _repeats_a_key(first.text):
            reply.content[0] = first
    return reply


def _repeats_a_key(text: str) -> bool:
    """A value that a later one hides was never filtered."""
    repeats = []
    with suppress(ValueError, RecursionError):
        loads(text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
    return any(repeats)


def error_text(result: CallToolResult) -> str:
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    if not texts and result.structured_content is not None:
        return to_json(result.structured_content).decode()
    # Several texts stay apart, so that a pattern's anchors apply to each.
    return to_json(texts).decode() if len(texts) > 1 else "".join(texts)


def _split(result: CallToolResult, keep_binary: bool) -> _Parts:
    blocks = [_plain_block(block, keep_binary) for block in result.content]
    meta = {
        name: item
        for name, item in to_plain(result.meta or {}).items()
        if not name.startswith("io.modelcontextprotocol/") and {name: item} != _WRAPPED
    }
    value = to_plain(result.structured_content)
    text = blocks[0] if blocks and isinstance(blocks[0], str) else None
    if text is not None:
        said = _parsed(text)
        if value is None:
            return _Parts(said if isinstance(said, dict) else text, False, False, True, blocks[1:], meta)
        if value == said:
            return _Parts(value, True, False, True, blocks[1:], meta)
        if value in ({"result": text}, {"result": said}):
            return _Parts(value["result"], True, True, True, blocks[1:], meta)
    return _Parts(value, value is not None, False, False, blocks, meta)


def _parsed(text: str) -> Any:
    try:
        return json.decode(text)
    except DecodeError, ValueError, RecursionError:
        return text


def _parts(data: Any) -> _Parts:
    match data:
        case {"": [bool(spread), value, bool(), bool(), bool(), list(), dict()] as rest, **fields}:
            return _Parts(fields if spread else value, *rest[2:])
    return _Parts(data, wrapped=not isinstance(data, dict))


def _plain_block(block: ContentBlock, keep_binary: bool) -> Any:
    if isinstance(block, TextContent) and not (block.annotations or block.meta):
        return block.text
    plain = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if keep_binary:
        return plain
    if isinstance(block, EmbeddedResource) and isinstance(block.resource, BlobResourceContents):
        with suppress(ValueError):
            text = plain["resource"]["text"] = b64decode(plain["resource"].pop("blob")).decode()
            if "\0" not in text:  # UTF-16 can pass for UTF-8, and no pattern would match it
                return plain
        return _WITHHELD
    return _WITHHELD if "data" in plain else plain


def _block(plain: Any) -> ContentBlock:
    if isinstance(plain, str):
        return TextContent(text=plain)
    try:
        return CallToolResult.model_validate({"content": [plain]}).content[0]
    except ValueError:  # redaction took a field that the protocol needs
        return TextContent(text=to_json(plain).decode())
