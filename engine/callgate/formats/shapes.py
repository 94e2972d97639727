"""What every provider's messages are read into, and how their fields are reached."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

from msgspec import Struct


class ToolUse(Struct, frozen=True):
    """A call in a provider's message.

    `kind` is `function` for a call that a policy can judge, `provider` for one that the provider ran
    itself, and `unsupported` for one that awaits the client but has no JSON arguments to judge.
    `cut_off` says that the model may not have finished writing it.
    """

    name: str
    arguments: Any  # as sent, so text stays text
    id: str | None
    item: Any  # the provider's own item, from which a reply is shaped
    kind: Literal["function", "provider", "unsupported"] = "function"
    cut_off: bool = False


class ToolReply(Struct, frozen=True):
    """The answer to a call, in a conversation's history."""

    id: str | None
    value: Any
    failed: bool = False
    name: str | None = None


def loaded(source: Any) -> Any:
    """A response, parsed if it is JSON text."""
    if not isinstance(source, str | bytes | bytearray):
        return source
    try:
        return json.loads(source.removeprefix("\ufeff") if isinstance(source, str) else source)
    except ValueError, RecursionError:
        raise ValueError("a response given as text must be one whole JSON document") from None


@cache
def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


def field(item: Any, name: str) -> Any:
    """A field by its snake_case name, or None. A mapping may spell it in camelCase."""
    if isinstance(item, dict | Mapping):
        value = item.get(name)
        return item.get(_camel(name)) if value is None else value
    return getattr(item, name, None)


def text(item: Any, name: str) -> str:
    value = field(item, name)
    return value if isinstance(value, str) else ""


def items(item: Any, name: str) -> Sequence[Any]:
    value = field(item, name)
    return value if isinstance(value, list | tuple) else ()


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def content_value(content: Any) -> Any:
    """What a result's content holds: its JSON part if it has one, else its text parts joined."""
    if not isinstance(content, list | tuple):
        return content
    for part in content:
        if (value := field(part, "json")) is not None and not callable(value):  # Pydantic has a json method
            return value
    return "".join(text(part, "text") for part in content) or content
