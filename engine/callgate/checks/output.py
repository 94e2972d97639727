"""Redaction and the size cap, applied to a result before it is stored or returned."""

import sys
from dataclasses import fields, is_dataclass
from math import isfinite
from typing import Any

from callgate.checks.redaction.parsed import ParsedJson
from callgate.checks.redaction.redactor import REDACTED, Redactor
from callgate.plain import to_json, to_plain
from callgate.policy.model import Output

_CUT = " [cut: the result was too long]"
_PLAIN = frozenset({dict, list, tuple, str, int, bool, type(None)})
_BUDGET_GROWTH = 8


class _Prefix:
    """Copies a value as plain data, without its named fields' values, until `budget` characters are read."""

    def __init__(self, redactor: Redactor, budget: int, collects_numbers: bool) -> None:
        self.remaining = budget
        self.texts: set[str] = set()  # the strings, keys and numbers in the copy
        self._has_name, self._collects_numbers = redactor.fields.has_name, collects_numbers

    def copy_value(self, value: Any) -> Any:
        if not (type(value) in _PLAIN or isinstance(value, dict | list) or _is_finite_float(value)):
            value = _opened(value)
        self.remaining -= 1
        if isinstance(value, str):
            self.remaining -= len(value)
            self.texts.add(value)
        elif isinstance(value, dict):
            members = {}
            for key, item in value.items():
                if self.remaining < 0:
                    break
                name = key if type(key) is str else str(_opened(key))
                self.remaining -= len(name)
                self.texts.add(name)
                is_hidden = self.remaining < 0 or self._has_name(name)
                members[name] = REDACTED if is_hidden else self.copy_value(item)
            return members
        elif isinstance(value, list | tuple):
            items = []
            for item in value:
                if self.remaining < 0:
                    break
                items.append(self.copy_value(item))
            return items
        elif self._collects_numbers and type(value) in (int, float):  # a card number may come as a number
            self.texts.add(str(value))
        return value


def _is_finite_float(value: Any) -> bool:
    return type(value) is float and isfinite(value)


def _replace_scalars(value: Any, changes: dict[str, str]) -> Any:
    if type(value) is dict:
        members: dict[Any, Any] = {}
        for name, item in value.items():  # of keys that become equal the first wins, as it does in a prefix
            members.setdefault(changes.get(name, name), _replace_scalars(item, changes))
        return members
    if type(value) is list:
        return [_replace_scalars(item, changes) for item in value]
    return changes.get(str(value), value) if type(value) in (str, int, float) else value


class OutputFilter:
    def __init__(self, output: Output) -> None:
        self._redactor = Redactor(output)
        self._has_patterns = bool(output.patterns)
        self._max_size = output.max_size

    def __call__(self, value: Any) -> Any:
        """Plain JSON data, or past the cap, the start of its text."""
        if isinstance(value, ParsedJson) and self._redactor.patterns.matches_json_syntax(value.source):
            value = value.unparsed
        max_size = sys.maxsize // 2 if self._max_size is None else self._max_size
        budget = 2 * max_size
        while True:  # redaction can shrink a prefix, so read longer ones until the cut is certain
            prefix = _Prefix(self._redactor, budget, self._has_patterns)
            redacted = prefix.copy_value(value)
            if changes := self._redactor.redact_texts(list(prefix.texts), budget):
                redacted = _replace_scalars(redacted, changes)
            if prefix.remaining >= 0 or len(to_json(redacted).rstrip(b'"]}')) > max_size + len(_CUT):
                return self._capped(redacted)
            budget *= _BUDGET_GROWTH

    def text(self, text: str) -> str:
        return str(self(text.encode(errors="replace").decode()))

    def _capped(self, value: Any) -> Any:
        if self._max_size is None or len(encoded := to_json(value)) <= self._max_size:
            return value
        text = value if isinstance(value, str) else encoded.decode()
        # The longest start that fits once it is itself written as JSON.
        fits, too_long = 0, min(len(text), self._max_size) + 1
        while too_long - fits > 1:
            length = (fits + too_long) // 2
            if len(to_json(text[:length] + _CUT)) <= self._max_size:
                fits = length
            else:
                too_long = length
        return text[:fits] + _CUT


def _opened(value: Any) -> Any:
    """Made plain only as a last resort, since that drops a named tuple's names and hides bytes in base64."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return to_plain(value)
