"""Finds the tool definitions in what providers and MCP servers write."""

import json
import re
from collections.abc import Iterator
from typing import Any

from callgate.policy.hints import described, json_hint, quoted
from callgate.policy.model import RetryClass
from callgate.policy.text import NotText, decode
from callgate.review.drafting.definitions import Definition, DraftError, Note

MAX_SOURCE_BYTES = 64 * 2**20

# Keys are compared folded, since wire formats use camel case and their SDKs snake case.
_ENVELOPES = ("result", "toolconfig", "config", "body", "request", "params")
_LISTS = ("tools", "functions", "functiondeclarations")
_WRAPPERS = ("function", "toolspec", "tool")
_SCHEMAS = ("inputschema", "parametersjsonschema", "parameters")
_NOT_ARGUMENTS = re.compile("annotations|icons|meta|execution|cachecontrol|allowedcallers|output|response")
_HINTS: dict[str, RetryClass] = {"readOnlyHint": "read_only", "idempotentHint": "idempotent"}
_SPACE = re.compile(r"[\s\ufeff]*")


def read_definitions(data: bytes) -> tuple[list[Definition], list[Note]]:
    """The definitions in JSON or JSON Lines, and a note for each entry that is none."""
    try:
        found = [item for place, value in _documents(data) for item in _search(value, place, "")]
    except RecursionError:
        raise DraftError("it nests too deeply") from None
    return [f for f in found if isinstance(f, Definition)], [f for f in found if isinstance(f, Note)]


def source_text(data: bytes) -> str:
    if len(data) > MAX_SOURCE_BYTES:
        raise DraftError(f"it is larger than {MAX_SOURCE_BYTES >> 20} MiB")
    try:
        return decode(data)
    except NotText as error:
        raise DraftError(str(error)) from None


def _documents(data: bytes) -> Iterator[tuple[str, Any]]:
    text = source_text(data)
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            hint = json_hint(text, error.pos) if isinstance(error, json.JSONDecodeError) else ""
            raise DraftError(f"it is not JSON or JSON Lines: {error}" + (hint and f"; {hint}")) from None
        yield f"line {line}", value


def _folded(value: Any) -> dict[str, Any]:
    """An object's fields, less the nulls that SDKs write for those not set."""
    if not isinstance(value, dict):
        return {}
    return {key.replace("_", "").lower(): item for key, item in value.items() if item is not None}


def _search(value: Any, place: str, prefix: str) -> Iterator[Definition | Note]:
    fields = _folded(value)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, f"{place}[{index}]", prefix)
    elif not isinstance(value, dict):
        yield Note("not imported", place, f"a definition is an object, not {described(value)}")
    elif wrapper := next((key for key in _WRAPPERS if isinstance(fields.get(key), dict)), None):
        yield from _search(fields[wrapper], place, prefix)
    elif _holds_tools(fields):
        yield from _search_container(fields, prefix)
    elif "jsonrpc" in fields:
        if "error" in fields:
            yield Note("not imported", place, f"the server answered {json.dumps(fields['error'])}")
    elif _is_grouping(fields):
        for group, items in value.items():
            yield from _search(items or [], group, prefix)
    elif fields and "cachepoint" not in fields:
        yield _entry(fields, place, prefix)


def _holds_tools(fields: dict[str, Any]) -> bool:
    return (
        any(isinstance(fields.get(key), list | dict) for key in _LISTS)
        or any(_holds_tools(_folded(fields[key])) for key in _ENVELOPES if key in fields)
        or bool(_items_with_tools(fields.get("input")))
    )


def _items_with_tools(items: Any) -> list[Any]:
    """OpenAI's Responses API puts the tools that a tool search found among a request's input."""
    if not isinstance(items, list):
        return []
    return [item for item in items if _folded(item).get("type") in ("tool_search_output", "additional_tools")]


def _is_grouping(fields: dict[str, Any]) -> bool:
    """Whether this maps free names, such as servers', to their tools."""
    return bool(fields) and all(
        isinstance(group, list) or _holds_tools(_folded(group)) for group in fields.values()
    )


def _search_container(fields: dict[str, Any], prefix: str) -> Iterator[Definition | Note]:
    if re.search("namespace|toolset", str(fields.get("type"))) and isinstance(fields.get("name"), str):
        prefix += f"{fields['name']}."
    for key, value in fields.items():
        if key in _LISTS or (key in _ENVELOPES and _holds_tools(_folded(value))):
            yield from _search(value, prefix + key, prefix)
        elif key == "input":
            yield from _search(_items_with_tools(value), key, prefix)
        elif key == "nextcursor" and value:
            yield Note("not imported", "nextCursor", "the list goes on; give each page as a line of one file")
        elif "functiondeclarations" in fields and isinstance(value, dict):
            yield Note("not imported", key, "the provider runs it, or defines its arguments")


def _entry(fields: dict[str, Any], place: str, prefix: str) -> Definition | Note:
    kind = fields.get("type", "function")
    name = fields.get("name", _folded(fields.get("custom", fields.get("systemtool"))).get("name"))
    if isinstance(toolset := fields.get("toolsetname"), str):
        prefix += f"{toolset}."
    subject = prefix + name if isinstance(name, str) and name else place
    schema = next((fields[key] for key in _SCHEMAS if key in fields), None)
    if kind == "custom" and schema is None:
        return Note("not imported", subject, "a custom tool takes free text, not JSON arguments")
    if kind not in ("function", "custom") and schema is None:
        return Note("not imported", subject, f"the provider runs or defines a tool of type {quoted(kind)}")
    if "systemtool" in fields or (name is None and all(isinstance(item, dict) for item in fields.values())):
        cause = f"{quoted(next(iter(fields)))} is no function; the provider may run it"
        return Note("not imported", subject, cause)
    if not (isinstance(name, str) and name):
        return Note("not imported", place, "it has no name, and holds no list of tools")
    if schema is None and (unread := next(_foreign_keys(fields), None)):
        return Note("not imported", subject, f"it has {quoted(unread)}, and no provider's key for a schema")
    if isinstance(schema, dict) and schema.keys() == {"json"} and "inputschema" in fields:
        schema = schema["json"]
    description = text if isinstance(text := fields.get("description"), str) else ""
    annotations = _folded(fields.get("annotations"))
    for hint, retry in _HINTS.items():
        if annotations.get(hint.lower()) is True:
            return Definition(subject, description, schema, retry, f"the server's {hint}; confirm it")
    return Definition(subject, description, schema)


def _foreign_keys(fields: dict[str, Any]) -> Iterator[str]:
    """Signs that a named object with no schema is something other than a tool without arguments."""
    for key, value in fields.items():
        nested = isinstance(value, dict | list) and not _NOT_ARGUMENTS.match(key)
        if nested or re.match("arg|param|schema|role$|version$", key):
            yield key
