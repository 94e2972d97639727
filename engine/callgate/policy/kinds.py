"""The types of value that a grammar can ask for, each with its wording, editor schema and conversion."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from callgate.policy.hints import described, look_alike_hint, quoted, suggestion
from callgate.policy.paths import ValuePath

MAX_NUMBER = 10**15
MIN_SIZE = 64
SCOPES = ("session", "caller", "tenant", "all")

_SECONDS = {"ms": Decimal("0.001"), "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_DAYS = 36500
_BYTES = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


class Invalid(Exception):
    """A value of the right type that cannot be used. Its arguments are the cause and the fix."""


class Kind(NamedTuple):
    words: str  # completes "must be ..."
    classes: tuple[type, ...]
    json_schema: dict[str, Any]
    convert: Callable[[Any], Any] | None = None
    item: str | None = None  # for a list, the kind of each item

    def admits(self, value: Any) -> bool:
        return isinstance(value, self.classes) and (bool in self.classes or not isinstance(value, bool))


def _with_unit(units: dict[str, Any]) -> str:
    return rf"^([0-9]{{1,15}}(?:\.[0-9]{{1,15}})?) ?({'|'.join(units)})$"


def _duration(text: str) -> float:
    if not (match := re.fullmatch(_with_unit(_SECONDS), text)):
        fix = "write a number and one unit (ms, s, m, h or d), as in 30s or 1.5h"
        raise Invalid(f"{quoted(text)} is not a duration", look_alike_hint(text) or fix)
    seconds = float(Decimal(match[1]) * Decimal(str(_SECONDS[match[2]])))
    if seconds > _MAX_DAYS * 86400:
        raise Invalid(f"{quoted(text)} is too long", f"the longest duration is {_MAX_DAYS}d")
    return seconds


def _period(text: str) -> float:
    if (seconds := _duration(text)) < 0.001:
        raise Invalid(f"{quoted(text)} is too short", "the shortest duration here is 1ms")
    return seconds


def _count(number: int) -> int:
    if not 1 <= number <= MAX_NUMBER:
        raise Invalid(f"{described(number)} is out of range", "a count is from 1 to 10^15")
    return number


def _amount(number: float) -> float:
    if not 0 <= number <= MAX_NUMBER:
        raise Invalid(f"{described(number)} is out of range", "use a number from 0 to 10^15")
    return number


def _size(size: int | str) -> int:
    if isinstance(size, str):
        if not (match := re.fullmatch(_with_unit(_BYTES), size)):
            raise Invalid(f"{quoted(size)} is not a size", f"write bytes, or add a unit: {', '.join(_BYTES)}")
        size = int(Decimal(match[1]) * _BYTES[match[2]])
    if not MIN_SIZE <= size <= MAX_NUMBER:
        raise Invalid("the size is out of range", f"a size is from {MIN_SIZE} to 10^15 bytes")
    return size


def _name(text: str) -> str:
    if not text or text != text.strip() or not text.isprintable():
        fix = "a name is not empty, and has no control characters and no spaces around it"
        raise Invalid(f"{quoted(text)} is not a name", look_alike_hint(text) or fix)
    return text


def _path(text: str) -> ValuePath:
    if (path := ValuePath.parse(text)) is None:
        raise Invalid(f"{quoted(text)} is not a path", "write args.name, or args.items[*].name for a list")
    return path


def _scope(text: str) -> str | ValuePath:
    if text in SCOPES:
        return text
    if "." not in text:
        raise Invalid(f"unknown scope {quoted(text)}", suggestion(text, [*SCOPES, "args.NAME"]))
    return _path(text)


def _list_of(item: str, words: str, schema: dict[str, Any]) -> Kind:
    return Kind(words, (list,), {"type": "array", "items": schema}, item=item)


_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1}
_DURATION = {"type": "string", "pattern": _with_unit(_SECONDS)}
_SIZE = {"type": ["integer", "string"], "minimum": MIN_SIZE, "pattern": _with_unit(_BYTES)}

KINDS = {
    "any": Kind("a value", (object, bool), {}),
    "string": Kind("text", (str,), _TEXT),
    "boolean": Kind("true or false", (bool,), {"type": "boolean"}),
    "integer": Kind("a whole number", (int,), {"type": "integer"}),
    "number": Kind("a number", (int, float), {"type": "number"}),
    "dict": Kind("a mapping", (dict,), {"type": "object"}),
    "list": Kind("a list", (list,), {"type": "array"}),
    "count": Kind("a whole number", (int,), {"type": "integer", "minimum": 1, "maximum": MAX_NUMBER}, _count),
    "amount": Kind(
        "a number", (int, float), {"type": "number", "minimum": 0, "maximum": MAX_NUMBER}, _amount
    ),
    "duration": Kind("a duration", (str,), _DURATION, _period),
    "delay": Kind("a duration", (str,), _DURATION, _duration),  # may be zero
    "size": Kind("a size", (int, str), _SIZE, _size),
    "name": Kind("a name", (str,), _NAME, _name),
    "path": Kind("a path", (str,), _NAME, _path),
    "scope": Kind(
        "a scope", (str,), {"anyOf": [{"enum": list(SCOPES)}, {**_TEXT, "pattern": r"\."}]}, _scope
    ),
    "strings": _list_of("string", "a list of text", _TEXT),
    "names": _list_of("name", "a list of names", _NAME),
    "paths": _list_of("path", "a list of paths", _NAME),
}


def type_hint(value: Any, kinds: list[str]) -> str:
    """The likely fix for a value that is of none of these kinds."""
    classes = {cls for kind in kinds for cls in KINDS[kind].classes}
    if value is None:
        return "give it a value, or remove it"
    if isinstance(value, dict):
        return "start each item with '- '" if list in classes else "quote text that has ': ' or braces"
    if isinstance(value, list):
        return "write NAME: VALUE pairs, with no '-' or brackets" if classes == {dict} else "write one value"
    if not isinstance(value, str):
        if {"duration", "delay"} & set(kinds) and not isinstance(value, bool):
            return f"add a unit (ms, s, m, h or d), as in {value}s"
        if str in classes:
            return "if it is text, quote it"
        return "put it in brackets" if list in classes else f"write {KINDS[kinds[0]].words}"
    if hint := look_alike_hint(value):
        return hint
    if bool in classes:
        return f"write {'false' if value.lower() in ('no', 'n', 'off', 'false') else 'true'}, without quotes"
    if int in classes:
        return "write digits only, with no quotes, unit or separators"
    if list in classes:
        return f"write [{value}]" if re.fullmatch(r"[\w., -]{1,60}", value) else 'write ["..."]'
    return "write NAME: VALUE pairs, with a space after each colon"
