"""Real tool schemas, and the single edits that people make to them."""

import gzip
import json
from copy import deepcopy
from pathlib import Path

from callgate.policy.schema import link_schema
from callgate.policy.schema.keywords import subschemas

TYPES = ["string", "integer", "number", "boolean", "object", "array", "null"]
FORMATS = ["date", "date-time", "email", "uri", "uuid", "hostname", "ipv4"]
PATTERNS = [
    r"^[a-z]+$",
    r"^[A-Z]{2}-\d{4}$",
    r"^\S+$",
    r"^https://",
    r"\.json$",
    r"^[\w.-]{1,64}$",
    r"^#?\d+$",
]
BOUNDS = {
    "string": ["minLength", "maxLength"],
    "array": ["minItems", "maxItems"],
    "object": ["minProperties", "maxProperties"],
    "integer": ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
    "number": ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
}


def real_schemas(folder):
    """Each distinct schema of a tool's arguments in the public data, as it is written there."""

    def tools(name):
        with gzip.open(folder / name, "rt", encoding="utf-8") as lines:
            return [json.loads(line)["tool"] for line in lines]

    domains = json.loads((folder / "tau-tools.json").read_bytes()).values()
    schemas = [tool["parameters"] for tool in tools("bfcl.jsonl.gz")]
    schemas += [tool["inputSchema"] for tool in tools("mcp-tools.jsonl.gz")]
    schemas += [tool["function"]["parameters"] for domain in domains for tool in domain]
    return list({json.dumps(schema, sort_keys=True): schema for schema in schemas}.values())


def linked(schema):
    """The schema as a policy holds it, or None if a policy may not hold it."""
    result = link_schema(schema, Path("policy.yaml"), Path())
    return None if result.faults else result.schema


def edited(schema, random):
    """The kind of an edit, and a copy of the schema with one such edit at any depth."""
    while True:
        copy = {"type": "object"} | deepcopy(schema)
        kind = random.choice(list(EDITS))
        fits, edit = EDITS[kind]
        if places := [node for node in _nodes(copy) if fits(node) and (kind != "type" or node is not copy)]:
            edit(random.choice(places), random)
            if copy != {"type": "object"} | schema:
                return kind, copy


def _nodes(node):
    if isinstance(node, dict):
        yield node
        for sub in [*subschemas(node), *node.get("$defs", {}).values()]:
            yield from _nodes(sub)


def _types(node):
    written = node.get("type", [])
    return [written] if isinstance(written, str) else written


def _set_or_drop(node, random, keyword, options):
    if keyword in node and random.random() < 0.4:
        del node[keyword]
    else:
        node[keyword] = deepcopy(random.choice(options))


def _bound(node, random):
    keywords = [keyword for name in _types(node) for keyword in BOUNDS.get(name, ())]
    keyword = random.choice([keyword for keyword in keywords if keyword in node] or keywords)
    near = [node[keyword] + 1, abs(node[keyword] - 1), node[keyword] * 10] if keyword in node else []
    _set_or_drop(node, random, keyword, near or [1, 2, 5, 20, 100])


def _enum(node, random):
    values = node.get("enum", [])
    more = [*values, 7, 12] if {"integer", "number"} & set(_types(node)) else [*values, "other"]
    _set_or_drop(node, random, "enum", [more, *([values[1:], values[:-1]] if len(values) > 1 else [])])


def _required(node, random):
    names = set(node.get("required", ())) ^ {random.choice(list(node["properties"]))}
    node["required"] = sorted(names)


def _type(node, random):
    other = random.choice(TYPES)
    _set_or_drop(node, random, "type", [other, sorted({*_types(node), other})])


def _pattern(node, random):
    old = node.get("pattern")
    near = [old.lstrip("^"), old.rstrip("$"), old.replace("+", "*"), f"{old}|^none$"] if old else []
    _set_or_drop(node, random, "pattern", PATTERNS + 2 * near)


def _add_property(node, random):
    node.setdefault("properties", {})["added"] = {"type": random.choice(TYPES)}


def _drop_property(node, random):
    name = random.choice(list(node["properties"]))
    del node["properties"][name]
    if name in node.get("required", ()):
        node["required"].remove(name)


def _choosing(keyword, options):
    return lambda node, random: _set_or_drop(node, random, keyword, options)


def _is(*types):
    return lambda node: not set(types).isdisjoint(_types(node))


def _lists_properties(node):
    return bool(node.get("properties"))


EDITS = {
    "bound": (_is(*BOUNDS), _bound),
    "enum": (_is("string", "integer", "number"), _enum),
    "listed value": (lambda node: "enum" in node, _enum),
    "required": (_lists_properties, _required),
    "type": (_types, _type),
    "pattern": (_is("string"), _pattern),
    "format": (_is("string"), _choosing("format", FORMATS)),
    "property added": (lambda node: "properties" in node or _is("object")(node), _add_property),
    "property dropped": (_lists_properties, _drop_property),
    "additionalProperties": (
        _is("object"),
        _choosing("additionalProperties", [True, False, {"type": "string"}]),
    ),
    "items": (_is("array"), _choosing("items", [{"type": name} for name in TYPES])),
    "uniqueItems": (_is("array"), _choosing("uniqueItems", [True])),
}
