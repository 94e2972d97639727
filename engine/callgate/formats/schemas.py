"""A policy's schema, as providers take it. It only guides the model: the engine enforces the original."""

from typing import Any, NamedTuple

from callgate.plain import to_json
from callgate.policy.schema.graph import Graph, Node, reach, type_of
from callgate.policy.schema.keywords import ANNOTATIONS, BOUNDS, DEFS, subschemas


class Dialect(NamedTuple):
    """What a provider's strict mode can say."""

    keywords: frozenset[str]  # constraints that it keeps; others are told in the description
    formats: frozenset[str]
    all_required: bool  # an optional argument is then sent as null
    recursive: bool


_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
OPENAI = Dialect(BOUNDS | {"pattern", "multipleOf", "minItems", "maxItems"}, _FORMATS, True, True)
CLAUDE = Dialect(frozenset(), _FORMATS | {"uri"}, False, False)

_DEEPEST = 10  # levels of objects and arrays, in strict mode
_REFUSED_AT_ROOT = ("allOf", "anyOf", "oneOf", "not", "enum", "const", "$ref")
_SHAPING = frozenset({"type", "enum", "const", "properties", "required", "additionalProperties", "items"})
_REFERRING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_INEXPRESSIBLE = frozenset(
    {"patternProperties", "prefixItems", "if", "dependentSchemas", "unevaluatedItems"}
    # With every optional key present, a model could not tell how to keep these.
    | {"dependentRequired", "minProperties", "maxProperties"}
)


def object_schema(linked: Node) -> Node:
    """Providers want a plain object at the root, so its branches' properties are gathered there."""
    root = {key: value for key, value in linked.items() if key not in _REFUSED_AT_ROOT}
    root = root | {"type": "object", "properties": root.get("properties", {})}
    lifted = {key: linked[key] for key in _REFUSED_AT_ROOT if key in linked}
    if not lifted:
        return root
    graph = Graph(linked)
    offers: dict[str, dict[bytes, Any]] = {}
    for node in reach([linked], graph.branches):
        for name, sub in node.get("properties", {}).items():
            offers.setdefault(name, {})[to_json(sub)] = sub
    gathered = {name: _any_of(list(subs.values())) for name, subs in offers.items()}
    root["properties"] = gathered | root["properties"]
    if required := graph.required([linked]):
        root["required"] = sorted(required)
    return root | _description(linked, lifted)


def strict_schema(linked: Node, dialect: Dialect) -> Node | None:
    """None if strict mode would keep the model from making some valid call."""
    converter = _Strict(linked, dialect)
    try:
        root = converter.convert({key: value for key, value in linked.items() if key != "$defs"}, 0)
    except _Inexpressible, RecursionError:
        return None
    if root.get("type") != "object":
        return None
    return root | ({"$defs": converter.definitions} if converter.definitions else {})


class _Inexpressible(Exception):
    pass


class _Strict:
    def __init__(self, linked: Node, dialect: Dialect) -> None:
        self._graph, self._dialect = Graph(linked), dialect
        self.definitions: dict[str, Node | None] = {}  # None while it is being converted

    def convert(self, node: Any, depth: int) -> Node:
        if not isinstance(node, dict) or depth > _DEEPEST or not _INEXPRESSIBLE.isdisjoint(node):
            raise _Inexpressible
        shape = self._own(node, depth) if _REFERRING.isdisjoint(node) else self._referred(node, depth)
        rest = {k: v for k, v in node.items() if k not in _SHAPING and k not in _REFERRING}
        kept = {k: v for k, v in rest.items() if "type" in shape and self._keeps(k, v)}
        told = {k: v for k, v in rest.items() if k not in kept and _is_worth_telling(k)}
        description = _description(node, told)
        if "$ref" in shape and description:  # a reference may have no siblings
            shape = {"anyOf": [shape]}
        return shape | kept | description

    def _keeps(self, keyword: str, value: Any) -> bool:
        return value in self._dialect.formats if keyword == "format" else keyword in self._dialect.keywords

    def _referred(self, node: Node, depth: int) -> Node:
        keyword, *others = node.keys() & (_REFERRING | _SHAPING)
        if others or (keyword == "allOf" and len(node[keyword]) > 1):
            raise _Inexpressible
        if keyword != "$ref":
            if self._dialect.all_required and self._hides_nulls(node[keyword]):
                raise _Inexpressible
            return {"anyOf": [self.convert(sub, depth) for sub in node[keyword]]}
        name = node["$ref"].removeprefix(DEFS)
        if name not in self.definitions:
            self.definitions[name] = None
            self.definitions[name] = self.convert(self._graph.definitions[name], depth)
        elif self.definitions[name] is None and not self._dialect.recursive:
            raise _Inexpressible
        return {"$ref": node["$ref"]}

    def _hides_nulls(self, branches: list[Any]) -> bool:
        """Whether a union has optional keys, and no tag to say whose nulls they would be."""
        graph = self._graph
        rivals = [branch for branch in branches if graph.types(branch) & {"object", "array"}]
        if len(rivals) < 2:
            return False
        tags = [graph.tags(rival) for rival in rivals]
        for name in set(tags[0]).intersection(*tags, *(graph.required([rival]) for rival in rivals)):
            values = [to_json(value) for tag in tags for value in tag[name]]
            if len(set(values)) == len(values):
                return False
        parts = reach(rivals, lambda node: [*subschemas(node), *graph.always(node)])
        return any(part.get("properties", {}).keys() - set(part.get("required", ())) for part in parts)

    def _own(self, node: Node, depth: int) -> Node:
        values = [node["const"]] if "const" in node else node.get("enum", [])
        written = node.get("type") or list(dict.fromkeys(map(type_of, values)))
        if not written and (depth == 0 or "properties" in node):
            written = "object"
        types = [written] if isinstance(written, str) else written
        if not types or any(isinstance(value, dict | list) for value in values):
            raise _Inexpressible
        shape: Node = {"type": types[0] if len(types) == 1 else types} | ({"enum": values} if values else {})
        if "array" in types:
            shape["items"] = self.convert(node.get("items"), depth + 1)
        return shape | self._object(node, depth) if "object" in types else shape

    def _object(self, node: Node, depth: int) -> Node:
        listed, required = node.get("properties", {}), node.get("required", [])
        # The engine closes an object that lists its properties and says nothing of others.
        others = node.get("additionalProperties", node.get("unevaluatedProperties", "properties" not in node))
        if others is not False or not listed.keys() >= set(required):
            raise _Inexpressible
        properties = {name: self.convert(sub, depth + 1) for name, sub in listed.items()}
        if self._dialect.all_required:
            for name in listed.keys() - set(required):
                if "null" not in self._graph.types(listed[name]):
                    properties[name] = _or_null(properties[name])
                elif listed[name].get("default", ...) is not None:
                    raise _Inexpressible  # null may mean "clear it", and the model could not leave it out
            required = list(listed)
        return {"properties": properties, "required": required, "additionalProperties": False}


def _is_worth_telling(keyword: str) -> bool:
    is_noise = keyword in ANNOTATIONS or keyword.startswith(("x-", "unevaluated"))
    return keyword == "default" or not is_noise


def _or_null(schema: Node) -> Node:
    bare = {key: value for key, value in schema.items() if key != "description"}
    return {"anyOf": [*bare.get("anyOf", [bare]), {"type": "null"}]} | _description(schema, {})


def _any_of(schemas: list[Any]) -> Any:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _description(node: Node, told: Node) -> Node:
    """The node's own description, and then the keywords that the provider cannot take."""
    parts = [node.get("description"), f"Schema: {to_json(told).decode()}" if told else ""]
    text = "\n".join(filter(None, parts))
    return {"description": text} if text else {}
