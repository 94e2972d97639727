"""Finds keywords that check nothing, because JSON Schema applies each only to values of one type."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from callgate.policy.hints import quoted
from callgate.policy.schema.graph import ALL_TYPES, Graph, Node, choices, inside
from callgate.policy.schema.validator import ASSERTED_FORMATS
from callgate.policy.schema.vet import TYPES

_KEYWORDS_BY_TYPE = {
    "string": "minLength maxLength pattern format",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "array": "items prefixItems additionalItems unevaluatedItems contains minContains maxContains "
    "minItems maxItems uniqueItems",
    "object": "properties patternProperties additionalProperties unevaluatedProperties propertyNames "
    "required dependentRequired dependentSchemas dependencies minProperties maxProperties",
}
TYPE_OF_KEYWORD = {key: name for name, keywords in _KEYWORDS_BY_TYPE.items() for key in keywords.split()}
_SIZE_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_MAX_CONTEXTS = 64  # for each subschema; recursive definitions can combine in exponentially many

type Context = list[Any]
"""Schemas that all hold of one value."""


def list_unconfirmed_keywords(node: Node) -> list[str]:
    """The keywords that are for one type, where the schema's own `type` does not name it."""
    written = node.get("type", ())
    declared = {written} if isinstance(written, str) else set(written)
    return [
        key
        for key, value in node.items()
        if key in TYPE_OF_KEYWORD and not _can_apply(key, declared) and _is_restrictive(key, value)
    ]


def _can_apply(keyword: str, types: set[str] | frozenset[str]) -> bool:
    return TYPE_OF_KEYWORD[keyword] in types or (TYPE_OF_KEYWORD[keyword] == "number" and "integer" in types)


def _is_restrictive(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return value in ASSERTED_FORMATS
    if keyword == "uniqueItems" or keyword.startswith(("minL", "minI", "minP", "minC")):
        return bool(value)
    return value is not True and value not in ({}, [])


class TypeInference:
    """The types of value that each subschema can meet in its context. The root meets an object."""

    def __init__(self, root: Any, definitions: dict[str, Any]) -> None:
        self._graph = graph = Graph({"$defs": definitions})
        self._types: defaultdict[int, set[str]] = defaultdict(set)
        self._untyped: set[int] = set()
        seen: set[object] = set()
        context_counts: Counter[int] = Counter()
        pending: list[tuple[Any, Context, bool]] = [(root, [{"type": "object"}], False)]
        for node, context, is_condition in pending:
            key = (id(node), frozenset(map(id, context)), is_condition)
            if not isinstance(node, dict) or key in seen or context_counts[id(node)] == _MAX_CONTEXTS:
                continue
            seen.add(key)
            context_counts[id(node)] += 1
            context = [*context, node]
            types = ALL_TYPES.intersection(*map(graph.types, context))
            self._types[id(node)] |= types
            # A value of another type passes a condition, which is no way around a bound.
            if types == ALL_TYPES and not is_condition:
                self._untyped.add(id(node))
            pending += [(node[key], context, True) for key in ("if", "not") if key in node]
            pending += [(sub, inner, is_condition) for sub, inner in self._list_subschemas(node, context)]

    def _list_subschemas(self, node: Node, context: Context) -> Iterator[tuple[Any, Context]]:
        for sub in (*self._graph.always(node), *node.get("anyOf", ()), *node.get("oneOf", ())):
            yield sub, context
        for sub in node.get("dependentSchemas", {}).values():
            yield sub, [*context, {"type": "object"}]
        if "if" in node:
            yield node.get("then"), [*context, node["if"]]
            is_type_test = isinstance(node["if"], dict) and node["if"].keys() == {"type"}
            excluded = self._graph.types(node["if"]) if is_type_test else frozenset()
            yield node.get("else"), [*context, {"type": list(ALL_TYPES - excluded)}]
        yield node.get("propertyNames"), [{"type": "string"}]
        prefix = node.get("prefixItems", ())
        for step, sub in (*node.get("properties", {}).items(), *enumerate(prefix)):
            yield sub, self._narrow_context(context, step)
        for keyword in ("items", "contains", "unevaluatedItems"):
            if keyword in node:
                yield node[keyword], self._narrow_context(context, len(prefix))
        parts = self._graph.sure(context, "object")
        rest = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
        for pattern, sub in node.get("patternProperties", {}).items():
            yield sub, [part.get("patternProperties", {}).get(pattern, True) for part in parts]
        for keyword in ("additionalProperties", "unevaluatedProperties"):
            yield node.get(keyword), rest

    def _narrow_context(self, context: Context, step: str | int) -> Context:
        """The context of the value at `step`."""
        graph, kind = self._graph, "object" if isinstance(step, str) else "array"
        parts = graph.sure(context, kind)
        narrowed = [sub for part in parts for sub in inside(part, step)]
        for group in (group for part in parts for group in choices(part)):
            options = [graph.sure_inside([branch], step) for branch in group if kind in graph.types(branch)]
            if len(options) > 1 and all(options):
                narrowed.append({"anyOf": [{"allOf": option} for option in options]})
        return narrowed

    def is_untyped(self, node: Node) -> bool:
        """Whether the schema is used somewhere on a value that may be of any type."""
        return id(node) in self._untyped

    def diagnose_keyword(self, node: Node, keyword: str) -> tuple[str, str] | None:
        """The cause and the fix, if the keyword is inert or can be avoided by sending another type."""
        target, types = TYPE_OF_KEYWORD[keyword], self._types[id(node)]
        cause = f"{quoted(keyword)} checks only {target}s"
        if self.is_untyped(node):
            return f"{cause}, and this value has no type, so any other value passes", f"add type: {target}"
        if not types or _can_apply(keyword, types):
            return None
        names = [name for name in TYPES if name in types and not (name == "integer" and "number" in types)]
        return f"{cause}, so it does nothing for type {' or '.join(names)}", _suggest_fix(keyword, names[0])


def _suggest_fix(keyword: str, declared: str) -> str:
    target = TYPE_OF_KEYWORD[keyword]
    sizes = _SIZE_KEYWORDS.get("number" if declared == "integer" else declared)
    fixes = [f"change the type to {target}", "remove it"]
    if declared == "array":
        fixes[0] = "move it into 'items'"
    if sizes and keyword in _SIZE_KEYWORDS[target]:
        fixes.insert(0, f"use '{sizes[_SIZE_KEYWORDS[target].index(keyword)]}'")
    return f"{', '.join(fixes[:-1])}, or {fixes[-1]}"
