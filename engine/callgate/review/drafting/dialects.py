"""Respells, as JSON Schema, what one schema object says in another dialect. The meaning stays."""

import json
import re
from contextlib import suppress
from typing import Any

from callgate.policy.schema import keywords as kw
from callgate.policy.schema.vet import TYPE_FOR, TYPES

_TYPE_NAMES = {name: name for name in TYPES} | TYPE_FOR
_TYPE_NAMES |= {"hashmap": "object", "arraylist": "array", "char": "string", "short": "integer"}
_ANY_TYPE = ("any", "type_unspecified", "")
_NUMERIC = kw.COUNTS | kw.BOUNDS | {"multipleOf"}
_BOOLEAN = kw.FLAGS | {"uniqueItems", "additionalProperties", "nullable", "required"}
_SNAKE_CASE = {re.sub("([A-Z])", r"_\1", key).lower(): key for key in kw.KNOWN} | {"ref": "$ref"}
_SILENT = frozenset({"propertyOrdering", "property_ordering", "optional"})  # they refuse no value
_COMBINING = kw.IN_PLACE | kw.REFERENCES


def respell(node: dict[str, Any], draft: int) -> dict[str, Any]:
    """A shallow copy. It may still hold `nullable`, and a `required` that is true or false."""
    schema = {}
    for written, value in node.items():
        key = _SNAKE_CASE.get(written, written)
        if key not in _SILENT and (value is not None or key in ("const", "default")):
            schema[key] = _unquoted(value) if key in _NUMERIC or key in _BOOLEAN else value
    if "type" in schema:
        _respell_type(schema)
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("enum"), list):
        schema["enum"] = list(map(_unquoted, schema["enum"]))  # Gemini's enums hold only text
    if isinstance(schema.get("required"), str):
        schema["required"] = [schema["required"]]
    if "examples" in schema and not isinstance(schema["examples"], list):
        schema["examples"] = [schema["examples"]]
    for bound in ("minimum", "maximum"):
        flag = f"exclusive{bound.title()}"
        if draft > 4 and isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if draft == kw.LATEST and isinstance(schema.get("items"), list):
        positions = schema.pop("items")
        schema |= {"prefixItems": positions} if positions else {}
        schema |= {"items": schema.pop("additionalItems")} if "additionalItems" in schema else {}
    return schema


def _unquoted(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(parsed := json.loads(value.lower()), int | float):
                return parsed
    return value


def _respell_type(schema: dict[str, Any]) -> None:
    written = schema["type"]
    names = written if isinstance(written, list) else [written]
    words = [str(name).strip().lower() for name in names]
    if any(word in _ANY_TYPE for word in words):
        del schema["type"]
    elif words and all(word in _TYPE_NAMES for word in words):
        types = list(dict.fromkeys(_TYPE_NAMES[word] for word in words))
        schema["type"] = types if isinstance(written, list) else types[0]


def names_a_type(value: Any) -> bool:
    return isinstance(value, str) and (value.lower() in _TYPE_NAMES or value.lower() == "any")


def or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """What `nullable: true` means."""
    if "const" in schema or not _COMBINING.isdisjoint(schema):
        notes = {key: schema.pop(key) for key in list(schema) if key in kw.ANNOTATIONS}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = list(dict.fromkeys([*types, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def is_argument_map(root: dict[str, Any]) -> bool:
    """Whether a root maps the arguments' names straight to their schemas, or to sample values."""
    keys = {_SNAKE_CASE.get(key, key): value for key, value in root.items()}
    if isinstance(keys.get("type"), str | list) or isinstance(keys.get("properties"), dict):
        return False
    if not _COMBINING.isdisjoint(keys):
        return False
    return any(
        isinstance(value, dict)
        if key in kw.TEXTS or key in ("type", "format", "pattern", "id")
        else not (key in kw.KNOWN or key in _SILENT or key.startswith(("x-", "$")))
        for key, value in keys.items()
    )
