"""What a schema says of equal values: a default spelt out or left out, and formats that ignore case."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Final

from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.schema import compile_schema
from callgate.policy.schema.graph import Graph, Node, reach
from callgate.policy.schema.keywords import subschemas, with_definitions

_ABSENT: Final[Any] = sentinel("_ABSENT")
ANY_CASE: Final = sentinel("ANY_CASE")
_MAX_POSITIONS = 4096  # kept for each tool; recursive schemas can meet in very many ways


_UUID = re.compile(r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")


def _fold_uuid(text: str) -> str:
    return text.lower() if _UUID.fullmatch(text) else text


def _fold_email_domain(text: str) -> str:
    """RFC 5321, section 2.4: the local part is case-sensitive, and the domain is not."""
    local_part, separator, domain = text.rpartition("@")
    return local_part + separator + domain.lower() if separator else text


_CASE_FOLDERS: Final[dict[str, Callable[[str], str]]] = {
    "uuid": _fold_uuid,
    "email": _fold_email_domain,
    "idn-email": _fold_email_domain,
}


class _Position:
    """The schemas that surely apply at one position. Those inside are worked out when first needed."""

    def __init__(self, graph: Graph, nodes: list[Any], known: dict[frozenset[int], _Position]) -> None:
        self._graph, self._nodes, self._known = graph, nodes, known
        defaults = (node["default"] for node in graph.sure(nodes) if "default" in node)
        self.default = _as_parsed(next(defaults, _ABSENT))

    def inside(self, step: str | int) -> _Position | None:
        nodes = self._graph.sure(self._graph.sure_inside(self._nodes, step))
        key = frozenset(map(id, nodes))
        if not nodes or key in self._known:
            return self._known.get(key)
        position = _Position(self._graph, nodes, self._known)
        if len(self._known) < _MAX_POSITIONS:
            self._known[key] = position
        return position

    @cached_property
    def named(self) -> dict[str, _Position | None]:
        nodes = self._graph.sure(self._nodes, "object")
        return {name: self.inside(name) for node in nodes for name in node.get("properties", ())}

    def at_name(self, name: str) -> _Position | None:
        """One of `named`, without working out the others."""
        is_named = any(name in node.get("properties", ()) for node in self._graph.sure(self._nodes, "object"))
        return self.inside(name) if is_named else None

    @cached_property
    def has_free_keys(self) -> bool:
        nodes = self._graph.sure(self._nodes, "object")
        return any("patternProperties" in n or isinstance(n.get("additionalProperties"), dict) for n in nodes)

    @cached_property
    def items(self) -> list[_Position | None]:
        """One for each item of the prefix, then one for all later items."""
        nodes = self._graph.sure(self._nodes, "array")
        length = max((len(node.get("prefixItems", ())) for node in nodes), default=0)
        return [self.inside(index) for index in range(length + 1)]

    def with_items(self, values: list[Any]) -> Iterable[tuple[_Position | None, Any]]:
        return zip(self.items + self.items[-1:] * len(values), values, strict=False)

    @cached_property
    def can_fill(self) -> bool:
        """A default that its own schema refuses is never handed to a rule or a handler."""
        return self.default is not None and self.has_valid_default

    @cached_property
    def has_valid_default(self) -> bool:
        if self.default is _ABSENT:
            return False
        schema = with_definitions({"allOf": self._nodes}, self._graph.definitions)
        return compile_schema(schema).is_valid(self.default)

    def defaults_along(self, steps: tuple[str, ...]) -> list[Any]:
        """Those that filling this route may write, each with where it goes."""
        if not steps:
            return []
        inside = self.items if steps[0] == EVERY else [self.at_name(steps[0])]
        found: list[Any] = []
        for index, inner in enumerate(inside):
            if inner and steps[0] != EVERY and inner.can_fill:
                found.append((steps[0], inner.default))
            if inner and (deeper := inner.defaults_along(steps[1:])):
                found.append((steps[0], index, len(inside), deeper))
        return found

    def fill(self, value: Any, steps: tuple[str, ...]) -> None:
        step, rest = steps[0], steps[1:]
        if step == EVERY:
            for inner, item in self.with_items(value) if rest and isinstance(value, list) else ():
                if inner:
                    inner.fill(item, rest)
        elif isinstance(value, dict) and (inner := self.named.get(step)):
            if step not in value and inner.can_fill:
                value[step] = deepcopy(inner.default)
            if rest and step in value:
                inner.fill(value[step], rest)

    @cached_property
    def _case_folders(self) -> set[Callable[[str], str]]:
        """Those of every branch of a union. Each changes only a value of its own format."""
        formats = (node.get("format") for node in reach(self._nodes, self._graph.branches))
        return {_CASE_FOLDERS[name] for name in formats if name in _CASE_FOLDERS}

    def normalize(self, value: Any, keep_defaults: bool = False) -> Any:
        """Return `value` with case folded where its format ignores case, and without spelt-out defaults."""
        if isinstance(value, str):
            for fold_case in self._case_folders:
                value = fold_case(value)
            return value
        if isinstance(value, list):
            if not any(self.items):
                return value
            items = self.with_items(value)
            return [inner.normalize(item, keep_defaults) if inner else item for inner, item in items]
        if not isinstance(value, dict):
            return value
        kept, named = {}, self.named
        for name, item in value.items():
            if inner := named.get(name):
                item = inner.normalize(item, keep_defaults)
                if inner.default is not _ABSENT and not keep_defaults and inner.is_default(item):
                    continue
            elif isinstance(item, (dict, list, str)) and self.has_free_keys and (inner := self.inside(name)):
                item = inner.normalize(item, keep_defaults)
            kept[name] = item
        return kept

    def is_default(self, stripped: Any) -> bool:
        return _same(stripped, self._stripped_default)

    @cached_property
    def _stripped_default(self) -> Any:
        self._stripped_default = self.default  # a recursive schema's default may hold itself
        return self.normalize(self.default)


def _root(linked: Node) -> _Position:
    return _Position(Graph(linked), [linked], {})


def filled_defaults(linked: Node, paths: Iterable[ValuePath]) -> dict[ValuePath, list[Any]]:
    """For each of these paths that has defaults, a description that is equal where filling does the same."""
    root = _root(linked)
    found = {path: root.defaults_along(path.steps[1:]) for path in sorted(paths) if path.root == "args"}
    return {path: defaults for path, defaults in found.items() if defaults}


def find_lost_equivalences(
    old: Node, new: Node, start: ValuePath, ignored: Collection[ValuePath] = ()
) -> Iterator[tuple[ValuePath, Any]]:
    """Yield each path from `start` on where only `old` equates two spellings, with its default or `ANY_CASE`.

    `new` may not admit the path at all.
    """
    undeclared = _root({})
    worklist = [(ValuePath(("args",)), _root(old), _root(new))]
    seen: set[tuple[_Position, _Position]] = set()
    for path, before, after in worklist:
        if start.holds(path):
            if (before, after) in seen or len(seen) == _MAX_POSITIONS:
                continue
            seen.add((before, after))
            if before.has_valid_default and not _same(before.default, after.default):
                yield path, before.default
            if before._case_folders - after._case_folders:
                yield path, ANY_CASE
        names = [*before.named, *after.named, *(["*", *start.steps[1:]] if before.has_free_keys else ())]
        children = [(name, before.inside(name), after.inside(name)) for name in names]
        length = max(len(before.items), len(after.items))
        children += [(EVERY, before.inside(index), after.inside(index)) for index in range(length)]
        for step, left, right in children:
            child = ValuePath((*path.steps, step))
            if left and start.overlaps(child) and child not in ignored:
                worklist.append((child, left, right or undeclared))


def filler(linked: Node, paths: Iterable[ValuePath]) -> Callable[[dict[str, Any]], None] | None:
    """A function that fills in the defaults along these paths, or None if they have none."""
    routes = sorted({path.steps[1:] for path in paths if path.root == "args"})
    if not routes:
        return None
    root = _root(linked)
    routes = list(filter(root.defaults_along, routes))

    def fill(arguments: dict[str, Any]) -> None:
        for steps in routes:
            root.fill(arguments, steps)

    return fill if routes else None


def stripper(linked: Node) -> Callable[[dict[str, Any]], dict[str, Any]] | None:
    """A function that copies arguments in the form in which calls are compared; None if they are in it."""
    if _has_node(linked, lambda node: "default" in node or node.get("format") in _CASE_FOLDERS):
        return _root(linked).normalize
    return None


def build_case_folder(linked: Node) -> Callable[[dict[str, Any]], dict[str, Any]] | None:
    """Return a function that copies arguments with case folded, or None if no format ignores case."""
    if _has_node(linked, lambda node: node.get("format") in _CASE_FOLDERS):
        return partial(_root(linked).normalize, keep_defaults=True)
    return None


def _has_node(linked: Node, predicate: Callable[[Node], bool]) -> bool:
    return any(map(predicate, reach([linked, *linked.get("$defs", {}).values()], subschemas)))


def _as_parsed(value: Any) -> Any:
    """The value as it would be had it come in a call, where every whole number is an int."""
    if isinstance(value, dict):
        return {name: _as_parsed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_parsed, value))
    return int(Decimal(repr(value))) if isinstance(value, float) and value.is_integer() else value


def _same(left: Any, right: Any) -> bool:
    """Equality as JSON has it, in which true is not 1."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(_same(item, right[name]) for name, item in left.items())
    if isinstance(left, list):
        return all(map(_same, left, right, strict=False))
    return isinstance(left, bool) == isinstance(right, bool)
