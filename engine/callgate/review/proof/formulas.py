"""Reads a schema, for values of one type, as a formula over simple facts.

Each distinct schema gets a number, and the negative number stands for failing it. Equal schemas get the
same number, so what two sides of a comparison share cancels without being read.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any, Final

from jsonschema_rs import Validator

from callgate.policy.schema.graph import Node, type_of
from callgate.policy.schema.keywords import DEFS, with_definitions
from callgate.policy.schema.validator import compile_schema
from callgate.review.proof.logic import ANYTHING, Fact, Formula, Goal, all_of, any_of, negated, two_of

KINDS: Final = ("string", "number", "boolean", "object", "array", "null")
_SIZES: Final = {"string": "Length", "array": "Items", "object": "Properties"}


def exact(number: float) -> Fraction:
    """As the validator reads a number: a fraction by its digits, and a whole one (`1e23`) by its value."""
    return Fraction(str(number) if number % 1 else number)


def kind_of(value: Any) -> str:
    return type_of(value).replace("integer", "number")


@lru_cache(maxsize=256)
def _is_asserted(format_name: str) -> bool:
    """The validator ignores formats that it does not know; each one that it knows refuses this text."""
    return not compile_schema({"format": format_name}).is_valid("\\ ({[~\x00")


class Formulas:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._schemas: list[Node] = [{}, {}]
        self._numbers = {"{}": ANYTHING}
        self._formulas: dict[tuple[int, str], Formula] = {}
        self._validators: dict[int, Validator] = {}

    def number(self, schema: Any) -> int:
        if isinstance(schema, bool):
            return ANYTHING if schema else -ANYTHING
        number = self._numbers.setdefault(repr(schema), len(self._schemas))
        if number == len(self._schemas):
            self._schemas.append(schema)
        return number

    def goal(self, every: Iterable[Any], none: Iterable[Any]) -> Goal:
        return (*(-self.number(schema) for schema in none), *map(self.number, every))

    def schema(self, number: int) -> Node:
        return self._schemas[abs(number)]

    def listed(self, number: int) -> list[Any]:
        values: list[Any] = self.schema(number)["enum"]
        return values

    def meets(self, goal: Iterable[int], value: Any) -> bool:
        return all(self._validator(abs(number)).is_valid(value) == (number > 0) for number in goal)

    def _validator(self, number: int) -> Validator:
        if number not in self._validators:
            whole = with_definitions(self.schema(number), self._definitions)
            self._validators[number] = compile_schema(whole)
        return self._validators[number]

    def formula(self, number: int, kind: str) -> Formula:
        if (number, kind) not in self._formulas:
            found = all_of(*self._parts(number, kind)) if number > 0 else negated(self.formula(-number, kind))
            self._formulas[number, kind] = found
        return self._formulas[number, kind]

    def _parts(self, number: int, kind: str) -> Iterator[Formula]:
        node = self.schema(number)
        types = node.get("type", KINDS)
        types = [types] if isinstance(types, str) else types
        if kind not in types:
            if kind != "number" or "integer" not in types:
                yield -ANYTHING
                return
            yield Fact("multipleOf", Fraction(1))
        for values in (node.get("enum"), [node["const"]] if "const" in node else None):
            if values is not None:
                fitting = [value for value in values if kind_of(value) == kind]
                yield Fact("among", self.number({"enum": fitting})) if fitting else -ANYTHING
        if kind == "number":
            yield from _number_parts(node)
        elif kind == "string":
            yield from _string_parts(node)
        elif kind == "array":
            yield from self._array_parts(node, number)
        elif kind == "object":
            yield from self._object_parts(node, number)
        if size := _SIZES.get(kind):
            if f"min{size}" in node:
                yield Fact("size", int(node[f"min{size}"]))
            if f"max{size}" in node:
                yield Fact("size", int(node[f"max{size}"]) + 1, holds=False)
        yield from self._combining_parts(node, kind)

    def _combining_parts(self, node: Node, kind: str) -> Iterator[Formula]:
        if "$ref" in node:
            yield self.number(self._definitions[node["$ref"].removeprefix(DEFS)])
        yield from map(self.number, node.get("allOf", ()))
        if "anyOf" in node:
            yield any_of(*map(self.number, node["anyOf"]))
        if "oneOf" in node:
            branches = list(map(self.number, node["oneOf"]))
            yield any_of(*branches)
            if kind != "object" or not self._are_tagged(node["oneOf"]):
                yield from map(negated, two_of(branches))
        if "not" in node:
            yield -self.number(node["not"])
        if "if" in node:
            test, then, otherwise = (self.number(node.get(key, True)) for key in ("if", "then", "else"))
            yield any_of(-test, then)
            yield any_of(test, otherwise)

    def _are_tagged(self, branches: list[Any]) -> bool:
        """Whether each requires its own value of one key, so that no object passes two."""
        tags = {tag for branch in branches for tag in self._tags(branch).items()}
        return len(branches) in Counter(name for name, _ in tags).values()

    def _tags(self, node: Any) -> dict[str, str | int]:
        if not isinstance(node, dict):
            return {}
        tags = self._tags(self._definitions[node["$ref"].removeprefix(DEFS)]) if "$ref" in node else {}
        for name in node.get("required", ()):
            match node.get("properties", {}).get(name):
                case {"const": str() | int() as tag} | {"enum": [str() | int() as tag]}:
                    tags[name] = tag
        return tags

    def _array_parts(self, node: Node, number: int) -> Iterator[Formula]:
        prefix = node.get("prefixItems", ())
        for index, sub in enumerate(prefix):
            yield Fact("at", index, self.number(sub))
        if "items" in node:
            yield Fact("all", len(prefix), self.number(node["items"]))
        if "contains" in node:
            wanted = self.number(node["contains"])
            yield _at_least(int(node.get("minContains", 1)), wanted)
            if "maxContains" in node:
                yield negated(_at_least(int(node["maxContains"]) + 1, wanted))
        if node.get("uniqueItems"):
            yield Fact("uniqueItems")
        if "unevaluatedItems" in node:
            yield Fact("opaque", number)

    def _object_parts(self, node: Node, number: int) -> Iterator[Formula]:
        properties, patterns = node.get("properties", {}), node.get("patternProperties", {})
        for name, sub in properties.items():
            yield Fact("at", name, self.number(sub))
        for name in node.get("required", ()):
            yield Fact("has", name)
        for pattern, sub in patterns.items():
            yield Fact("all", self.number({"pattern": pattern}), self.number(sub))
        if "additionalProperties" in node:
            declared = [{"enum": sorted(properties)}] if properties else []
            declared += [{"pattern": pattern} for pattern in patterns]
            others = -self.number({"anyOf": declared}) if declared else ANYTHING
            yield Fact("all", others, self.number(node["additionalProperties"]))
        if "propertyNames" in node:
            yield Fact("all", -self.number(node["propertyNames"]), -ANYTHING)
        for keyword in ("dependentRequired", "dependentSchemas", "dependencies"):
            for name, sub in node.get(keyword, {}).items():
                needed = {"required": sub} if isinstance(sub, list) else sub
                yield any_of(Fact("has", name, holds=False), self.number(needed))
        if "unevaluatedProperties" in node:
            yield Fact("opaque", number)


def _number_parts(node: Node) -> Iterator[Formula]:
    for keyword, name, holds in (
        ("minimum", "minimum", True),
        ("maximum", "maximum", True),
        ("exclusiveMinimum", "maximum", False),
        ("exclusiveMaximum", "minimum", False),
        ("multipleOf", "multipleOf", True),
    ):
        if keyword in node:
            yield Fact(name, exact(node[keyword]), holds=holds)


def _string_parts(node: Node) -> Iterator[Formula]:
    if "pattern" in node:
        yield Fact("pattern", node["pattern"])
    if "format" in node and _is_asserted(node["format"]):
        yield Fact("format", node["format"])


def _at_least(count: int, wanted: int) -> Formula:
    if count < 2:
        return Fact("all", 0, -wanted, holds=False) if count else ANYTHING
    return Fact("count", count, wanted)
