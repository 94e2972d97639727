"""Reads `when` and `unless`, refusing tests that could never be made."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from callgate.policy.hints import described, quoted
from callgate.policy.model import AllOf, AnyOf, Clause, Condition, Not, Test
from callgate.policy.nodes import Map, Marked, plain
from callgate.policy.pasted import vet_pasted
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.patterns import expand_readings
from callgate.policy.places import fold_path, normal_host, normal_path
from callgate.policy.reader import Fields
from callgate.policy.schema import pattern_fault
from callgate.policy.vocabulary import NUMBERS, Steps, Vocabulary, type_words

_LIST, _TEXT = frozenset(["array"]), frozenset(["string"])
_NEEDS = {
    **dict.fromkeys(["gt", "gte", "lt", "lte"], NUMBERS),
    **dict.fromkeys(["matches", "starts_with", "ends_with", "under", "host_in"], _TEXT),
    **dict.fromkeys(["has", "each", "some"], _LIST),
}
_JSON_TYPES = {bool: "boolean", str: "string", float: "number", list: "array", dict: "object"}
_ITEM_HINT = "test its items with has, each or some, as in {each: {eq: ...}}"


class _Subject(NamedTuple):
    """What is tested: the value at `steps`, or if `gathered`, the list of all such values."""

    steps: Steps
    gathered: bool = False

    @property
    def item(self) -> _Subject:
        return _Subject(self.steps if self.gathered else (*self.steps, EVERY))

    def __str__(self) -> str:
        return quoted(ValuePath(self.steps))


_UNKNOWN = _Subject(("unknown",))  # stands for a path already reported, and fits every test


class Conditions:
    """For the given tools: a path or a type is refused only if every one of them rules it out."""

    def __init__(self, vocabulary: Vocabulary, tools: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self.report = vocabulary.report
        self.tools = tools

    def read(self, fields: Fields) -> Condition:
        if not fields and not fields.faulty:
            self.report(fields.node, None, "the condition is empty", "add a test, or remove the condition")
        parts: list[Condition] = []
        for key, value in fields.items():
            if key == "not":
                parts.append(Not(self.read(value)))
            elif key in ("any", "all"):
                parts.append((AnyOf if key == "any" else AllOf)(tuple(map(self.read, value))))
            elif (path := ValuePath.parse(key)) is None:
                fix = "write args.name, or args.items[*].name for a list"
                self.report(fields.node, key, f"{quoted(key)} is not a path", fix, at_key=True)
            else:
                subject = self._subject(fields.node, key, path, at_key=True)
                parts += [Clause(path, test) for test in self._tests(value, subject, False)]
        return parts[0] if len(parts) == 1 else AllOf(tuple(parts))

    def _subject(self, node: Map, key: str, path: ValuePath, *, at_key: bool = False) -> _Subject:
        if self.vocabulary.vet_path(node, key, path, self.tools, at_key=at_key):
            return _Subject(path.steps, path.is_list)
        return _UNKNOWN

    def _types(self, subject: _Subject) -> frozenset[str]:
        return _LIST if subject.gathered else self.vocabulary.types(subject.steps, self.tools)

    def _tests(self, fields: Fields, subject: _Subject, ignore_case: bool) -> tuple[Test, ...]:
        ignore_case = fields.get("ignore_case", ignore_case)
        names = [name for name in fields if name != "ignore_case"]
        if not names and not fields.faulty:
            self.report(fields.node, None, "there is no test here", "add one, as in {present: true}")
        return tuple(
            Test(name, self._operand(fields, name, subject, ignore_case), ignore_case) for name in names
        )

    def _operand(self, fields: Fields, name: str, subject: _Subject, ignore_case: bool) -> Any:
        node, operand = fields.node, fields[name]
        vet_pasted(self.vocabulary.reader, node, name)
        if name in _NEEDS and not _NEEDS[name] & (types := self._types(subject)):
            needed = "a number" if _NEEDS[name] is NUMBERS else type_words(_NEEDS[name])
            cause = f"'{name}' tests {needed}, but {subject} is {type_words(types)}"
            fix = _ITEM_HINT if "array" in types else "use another test, or change the schema"
            if name == "has" and "string" in types:
                fix = "search text with matches"
            self.report(node, name, cause, fix, at_key=True)
            subject = _UNKNOWN
        match name:
            case "each" | "some":
                return self._tests(operand, subject.item, ignore_case)
            case "eq" | "ne" | "has":
                self._vet_value(node, name, subject.item if name == "has" else subject, ignore_case)
            case "in" | "not_in":
                for index in range(len(operand)):
                    if not self._vet_value(operand, index, subject, ignore_case):
                        break
                return tuple(plain(operand))
            case "same_as" | "one_of":
                self._vet_comparison(node, name, subject, self._subject(node, name, operand))
            case "under" | "host_in":
                return self._places(node, name)
            case "matches" if fault := _find_pattern_fault(operand, ignore_case):
                self.report(node, name, fault, "")
        return plain(operand)

    def _vet_value(self, node: Any, key: str | int, subject: _Subject, ignore_case: bool) -> bool:
        """Whether the value's type is possible there."""
        value = plain(node[key])
        if value is None:
            self.report(node, key, "null cannot be compared", "use {present: false} or {present: true}")
            return False
        types = self._types(subject)
        if not types & ({_JSON_TYPES[type(value)]} if type(value) is not int else NUMBERS):
            cause = f"{subject} is {type_words(types)}, so it is never {described(value)}"
            self.report(node, key, cause, _value_hint(value, types))
            return False
        if isinstance(value, str) and not ignore_case:
            self.vocabulary.vet_name(node, key, subject.steps, value)
        return True

    def _vet_comparison(self, node: Marked, name: str, subject: _Subject, other: _Subject) -> None:
        if name == "one_of":
            if "array" not in (types := self._types(other)):
                self.report(
                    node, name, f"'one_of' needs a list, but {other} is {type_words(types)}", "use same_as"
                )
                return
            other = other.item
        ours, theirs = self._types(subject), self._types(other)
        if not (ours & theirs - {"null"} or (ours & NUMBERS and theirs & NUMBERS)):
            cause = f"{subject} is {type_words(ours)}, but {other} is {type_words(theirs)}"
            fix = "use one_of for an item of a list" if "array" in theirs else "compare values of one type"
            self.report(node, name, cause, _ITEM_HINT if "array" in ours else fix)

    def _places(self, node: Any, name: str) -> tuple[str, ...]:
        written = node[name]
        spots = [(node, name)] if isinstance(written, str) else [(written, i) for i in range(len(written))]
        for parent, key in spots:
            what, find_fix = ("host", _host_fix) if name == "host_in" else ("folder", _folder_fix)
            if fix := find_fix(parent[key]):
                self.report(parent, key, f"{quoted(parent[key])} is not a {what}", fix)
        return tuple(parent[key] for parent, key in spots)


def _find_pattern_fault(pattern: str, ignore_case: bool) -> str | None:
    """The readings are compiled too, since one may exceed the size limit where `pattern` does not."""
    readings = ["(?i)" * ignore_case + reading for reading in expand_readings(pattern)]
    return next(filter(None, map(pattern_fault, dict.fromkeys([pattern, *readings]))), None)


def _host_fix(host: str) -> str | None:
    name = host.removeprefix("*.")
    normal = normal_host(name) if ":" not in name or name.startswith("[") else None
    if normal is None:
        if normal_host(name):
            return f'put an IPv6 address in brackets: "[{name}]"'
        return 'write acme.example or "*.acme.example", with no scheme, port or path'
    if name != host and (":" in normal or normal.replace(".", "").isdigit()):
        return "no host lies below an IP address; list each address"
    if normal.replace(".", "").isdigit() and ":" not in name and normal != name.removesuffix("."):
        return "write an IP address in full, with no leading zeros, as in 192.0.2.1"
    return None


def _folder_fix(folder: str) -> str | None:
    if "*" in folder or not folder:
        return "write /srv/docs, with no *"
    if fold_path(normal_path(folder)):
        return None
    if folder.startswith("~"):
        return "~ is not expanded; write the whole path, as in /home/ann/docs"
    if folder.replace("\\", "/").startswith("//"):
        return "a network path cannot be compared; write a local one, as in /srv/docs or C:/docs"
    return "write /srv/docs, docs/public or C:/docs; a backslash may only follow a drive"


def _value_hint(value: Any, types: frozenset[str]) -> str:
    if "array" in types:
        return _ITEM_HINT
    if isinstance(value, list):
        return "use in or not_in for several values"
    if isinstance(value, str):
        return "write true or false" if "boolean" in types else "write it without quotes or separators"
    return "if it is text, quote it" if "string" in types else "change the value, or the schema"
