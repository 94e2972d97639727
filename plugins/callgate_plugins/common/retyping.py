"""Pydantic reads "0900" as 900 and 1 as true. Rules saw the first, so a tool must not get the second."""

from collections.abc import Iterator
from typing import Any

from callgate import ToolError

_TYPES = {str: {"string"}, bool: {"boolean"}, int: {"integer", "number"}, float: {"integer", "number"}}
_ANYTHING: dict[str, Any] = {}
_UNIONS = ("anyOf", "oneOf", "allOf")
_CONVERTED_TO = {"integer", "number", "boolean"}


def check_converted(judged: Any, validated: Any, name: str = "arguments") -> None:
    """For a framework that shows what it made of the arguments."""
    if isinstance(judged, dict):
        fields = validated if isinstance(validated, dict) else getattr(validated, "__dict__", {})
        for key, value in judged.items():
            check_converted(value, fields.get(key), key)
    elif isinstance(judged, list) and isinstance(validated, list | tuple):
        for pair in zip(judged, validated, strict=False):
            check_converted(*pair, name)
    else:
        _check(judged, _TYPES.get(type(validated), set()), name)


def check_convertible(judged: Any, schema: Any, root: dict[str, Any], name: str = "arguments") -> None:
    """For a framework that shows only the tool's own schema."""
    shapes = list(forms(schema, root))
    if isinstance(judged, dict):
        for key, value in judged.items():
            fields = [s.get("properties", {}).get(key, s.get("additionalProperties")) for s in shapes]
            check_convertible(value, {"anyOf": fields}, root, key)
    elif isinstance(judged, list):
        for place, value in enumerate(judged):
            items = [(s.get("prefixItems", [])[place : place + 1] or [s.get("items")])[0] for s in shapes]
            check_convertible(value, {"anyOf": items}, root, name)
    else:
        leaves = [s for s in shapes if "type" in s or not s.keys() & {"$ref", *_UNIONS}]
        if all("type" in leaf for leaf in leaves):  # an untyped form takes the value as it is
            types = [[leaf["type"]] if isinstance(leaf["type"], str) else leaf["type"] for leaf in leaves]
            _check(judged, set().union(*types), name)


def _check(judged: Any, taken: set[str], name: str) -> None:
    if taken & _CONVERTED_TO and not taken & _TYPES.get(type(judged), taken):
        raise ToolError(f"The tool does not accept: {name} (wrong type).")


def forms(schema: Any, root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    waiting, seen = [schema], set()
    while waiting:
        form = waiting.pop()
        form = _ANYTHING if form is True else form
        if isinstance(form, dict) and id(form) not in seen:
            seen.add(id(form))
            yield form
            waiting += [
                *(part for union in _UNIONS for part in form.get(union, ())),
                root.get("$defs", {}).get(form.get("$ref", "").split("/")[-1]),
            ]
