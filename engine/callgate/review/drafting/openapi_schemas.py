"""Follows an OpenAPI document's references, and gives a tool the schemas that it needs for a request."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from callgate.policy.hints import quoted
from callgate.policy.schema import keywords as kw
from callgate.review.drafting.definitions import DraftError

_NOT_FOR_A_POLICY = kw.IDENTIFIERS | kw.DEFINITIONS | {"xml", "discriminator", "externalDocs", "readOnly"}


class References:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document

    def target(self, reference: Any) -> Any:
        if not (isinstance(reference, str) and reference.startswith("#/")):
            raise DraftError(f"the $ref {quoted(reference)} leaves the document; bundle it into one file")
        node: Any = self.document
        for step in unquote(reference[2:]).split("/"):
            step = step.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            if not isinstance(node, dict) or step not in node:
                raise DraftError(f"the $ref {quoted(reference)} leads nowhere")
            node = node[step]
        return node

    def follow(self, node: Any) -> Any:
        """What a chain of references ends at, under the keys that stand beside them."""
        seen: list[Any] = []
        while isinstance(node, dict) and "$ref" in node:
            if node["$ref"] in seen:
                raise DraftError(f"the $ref {quoted(node['$ref'])} leads back to itself")
            seen.append(node["$ref"])
            beside = {key: value for key, value in node.items() if key != "$ref"}
            target = self.target(node["$ref"])
            node = target | beside if isinstance(target, dict) else target
        return node

    def parts(self, schema: Any, *keywords: str) -> Iterator[dict[str, Any]]:
        """The schema, and all that it reaches through references and these lists."""
        waiting, seen = [schema], set()
        while waiting:
            if isinstance(node := waiting.pop(), dict) and id(node) not in seen:
                seen.add(id(node))
                yield node
                waiting += [self.target(node["$ref"])] if "$ref" in node else []
                waiting += [part for key in keywords if isinstance(node.get(key), list) for part in node[key]]

    def shapes(self, schema: Any) -> set[str]:
        """Which of `array` and `object` a value may be, or hold."""
        found = set()
        for part in self.parts(schema, "allOf", "anyOf", "oneOf"):
            if "object" in str(part.get("type")) or "properties" in part:
                found.add("object")
            if "array" in str(part.get("type")):
                found.add("array")
                items = self.parts(part.get("items"), "allOf", "anyOf", "oneOf")
                found |= {"object" for item in items if re.search("object|array", str(item.get("type")))}
        return found

    def read_only(self, schema: Any) -> set[str]:
        """The properties that only the server writes."""
        return {
            name
            for part in self.parts(schema, "allOf")
            if isinstance(part.get("properties"), dict)
            for name, node in part["properties"].items()
            if any(inner.get("readOnly") is True for inner in self.parts(node, "allOf"))
        }


def arguments_schema(
    properties: dict[str, Any], required: list[str], references: References
) -> dict[str, Any]:
    """Self-contained, and without the read-only properties of any object among the arguments."""
    names: dict[str, str] = {}
    waiting: list[str] = []

    def renamed(reference: Any) -> str:
        references.target(reference)
        if reference not in names:
            name = re.sub(r"[^A-Za-z0-9_.]", "_", reference.rpartition("/")[2])
            names[reference] = f"{name}-{len(names)}" if name in names.values() else name
            waiting.append(reference)
        return kw.DEFS + names[reference]

    def copy(node: Any, hidden: frozenset[str] = frozenset()) -> Any:
        if isinstance(node, list):
            return [copy(item, hidden) for item in node]
        if not isinstance(node, dict):
            return node
        hidden |= references.read_only(node)
        result = {key: value for key, value in node.items() if key not in _NOT_FOR_A_POLICY}
        for key, value in result.items():
            if key == "$ref":
                result[key] = renamed(value)
            elif key == "required" and isinstance(value, list):
                result[key] = [name for name in value if str(name) not in hidden]
            elif key in kw.SCHEMA_MAPS and isinstance(value, dict):
                result[key] = {name: copy(item) for name, item in value.items() if name not in hidden}
            elif key in kw.ONE_SCHEMA or key in kw.SCHEMA_LISTS:
                result[key] = copy(value, hidden if key in kw.IN_PLACE else frozenset())
        return result

    copied = {name: copy(schema) for name, schema in properties.items()}
    root: dict[str, Any] = {"type": "object", "properties": copied, "required": required}
    for reference in waiting:  # it grows as it is read
        root.setdefault("$defs", {})[names[reference]] = copy(references.target(reference))
    return root
