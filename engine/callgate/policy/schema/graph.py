"""Reads a linked schema: which of its parts apply to a value, and to the values inside it."""

from collections.abc import Callable, Iterable
from typing import Any

from callgate.policy.schema.keywords import DEFS
from callgate.policy.schema.validator import matcher

type Node = dict[str, Any]

# Here a set with "number" always has "integer" too, so that sets can be intersected.
ALL_TYPES = frozenset({"string", "integer", "number", "boolean", "array", "object", "null"})
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return _TYPE_NAMES.get(type(value), "null")


def declaring(node: Node, name: str) -> list[Any]:
    """The subschemas by which a schema declares a key, by name or by pattern."""
    found = [sub for pattern, sub in node.get("patternProperties", {}).items() if matcher(pattern)(name)]
    return [node["properties"][name], *found] if name in node.get("properties", ()) else found


def inside(node: Node, step: str | int) -> list[Any]:
    """A schema's own subschemas for the value at a key or an index."""
    if isinstance(step, str):
        found, rest = declaring(node, step), "additionalProperties"
    else:
        found, rest = node.get("prefixItems", [])[step : step + 1], "items"
    return found or ([node[rest]] if rest in node else [])


def choices(node: Node) -> list[list[Any]]:
    """Groups of subschemas, of each of which at least one holds wherever the schema does."""
    groups = [node[key] for key in ("anyOf", "oneOf") if key in node]
    if "if" in node:
        groups.append([node.get("then", True), node.get("else", True)])
    return groups + [[sub, True] for sub in node.get("dependentSchemas", {}).values()]


def reach(start: Iterable[Any], onward: Callable[[Node], Iterable[Any]]) -> list[Node]:
    """The schema objects reached from `start`, each once, nearest first."""
    found: dict[int, Node] = {}
    waiting = list(start)
    for node in waiting:
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            waiting.extend(onward(node))
    return list(found.values())


class Graph:
    def __init__(self, linked: Node) -> None:
        self.root = linked
        self.definitions: dict[str, Any] = linked.get("$defs", {})
        self._types: dict[int, tuple[Node, frozenset[str]]] = {}  # holding the node keeps its id unique

    def always(self, node: Node) -> list[Any]:
        """The subschemas that hold wherever this one does."""
        target = [self.definitions[node["$ref"].removeprefix(DEFS)]] if "$ref" in node else []
        return [*target, *node.get("allOf", ())]

    def branches(self, node: Node) -> list[Any]:
        """The subschemas that may hold of the same value."""
        return self.always(node) + [branch for group in choices(node) for branch in group]

    def sure(self, nodes: Iterable[Any], kind: str | None = None) -> list[Node]:
        """All that surely applies where these do, given that the value is of the type `kind`."""

        def onward(node: Node) -> list[Any]:
            fitting = ([sub for sub in group if kind in self.types(sub)] for group in choices(node))
            return self.always(node) + [group[0] for group in fitting if len(group) == 1]

        return reach(nodes, onward if kind else self.always)

    def sure_inside(self, nodes: Iterable[Any], step: str | int) -> list[Any]:
        kind = "object" if isinstance(step, str) else "array"
        return [sub for node in self.sure(nodes, kind) for sub in inside(node, step)]

    def types(self, node: Any) -> frozenset[str]:
        """The types of which a valid value may be."""
        if isinstance(node, bool):
            return ALL_TYPES if node else frozenset()
        if id(node) not in self._types:
            self._types[id(node)] = (node, self._find_types(node))
        return self._types[id(node)][1]

    def _find_types(self, node: Node) -> frozenset[str]:
        limits: list[set[str]] = []
        if "type" in node:
            limits.append({node["type"]} if isinstance(node["type"], str) else set(node["type"]))
        if "enum" in node:
            limits.append(set(map(type_of, node["enum"])))
        if "const" in node:
            limits.append({type_of(node["const"])})
        if node.get("not") in ({}, True):
            limits.append(set())
        return ALL_TYPES.intersection(
            *(names | {"integer"} if "number" in names else names for names in limits),
            *map(self.types, self.always(node)),
            *(frozenset().union(*map(self.types, group)) for group in choices(node)),
        )

    def tags(self, node: Any) -> dict[str, list[Any]]:
        """The keys that a schema holds to listed values, by which a union's branches are told apart."""
        return {
            name: [part["const"]] if "const" in part else part["enum"]
            for holder in self.sure([node])
            for name, sub in holder.get("properties", {}).items()
            for part in self.sure([sub])
            if "const" in part or "enum" in part
        }

    def required(self, nodes: Iterable[Any]) -> frozenset[str]:
        """The keys that an object must have to pass these schemas."""
        return frozenset(name for node in self.sure(nodes, "object") for name in node.get("required", ()))
