"""Keeps comparisons of values cheap, whatever numbers a call holds.

The library hashes a number as its nearest float, so `uniqueItems` is quadratic on large neighbouring
integers, and it compares other numbers as fractions, which have hundreds of digits for 1e-300. It keeps the
values on which it is fast, and the rest are compared here.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Final

from callgate.checks.predicates import Predicate, Predicates
from callgate.policy.schema.graph import Node
from callgate.policy.schema.keywords import map_subschemas

_SAFE_RANGE: Final = {"minimum": -(2**53), "maximum": 2**53}
_ORDINARY_SCALAR: Final = {"type": ["string", "integer", "boolean", "null"], **_SAFE_RANGE}
_ORDINARY_VALUE: Final = {"type": ["string", "integer", "boolean", "null", "object", "array"], **_SAFE_RANGE}
_FLAT_CONTAINER: Final = {
    "type": ["object", "array"],
    "additionalProperties": _ORDINARY_SCALAR,
    "items": _ORDINARY_SCALAR,
}
_ORDINARY_ARRAY: Final = {"maxItems": 100, "items": {"anyOf": [_ORDINARY_SCALAR, _FLAT_CONTAINER]}}
_BOUND_OPERATORS: Final = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}


def compile_test(schema: Any, predicates: Predicates) -> Predicate:
    """The test of a linked schema, which may embed some of `predicates`."""
    return predicates.compile(_rewrite_comparisons(schema, predicates))


def _rewrite_comparisons(node: Any, predicates: Predicates) -> Any:
    if not isinstance(node, dict):
        return node
    copy = map_subschemas(node, lambda _, sub: _rewrite_comparisons(sub, predicates))

    def divert(keyword: str, predicate: Predicate, ordinary: Node | None = None) -> None:
        native, replacement = {keyword: copy.pop(keyword)}, predicates.embed(predicate)
        if ordinary:  # under `not`, the guard marks no item as evaluated
            replacement = {"if": {"not": ordinary}, "then": replacement, "else": native}
        copy["allOf"] = [*copy.get("allOf", ()), replacement]

    if node.get("uniqueItems"):
        divert("uniqueItems", has_unique_items, _ORDINARY_ARRAY)
    for keyword in node.keys() & {"enum", "const"}:
        options = node["enum"] if keyword == "enum" else [node["const"]]
        if numbers := [option for option in options if type(option) in (int, float)]:
            divert(keyword, _build_membership_test(numbers), _ORDINARY_VALUE)
    for keyword in node.keys() & _BOUND_OPERATORS:
        if node[keyword] % 1:
            divert(keyword, partial(_is_within_bound, _BOUND_OPERATORS[keyword], node[keyword]))
    return copy


def _is_within_bound(compare: Callable[[Any, Any], bool], bound: float, value: Any) -> bool:
    return type(value) not in (int, float) or compare(value, bound)


def _build_membership_test(numbers: list[int | float]) -> Predicate:
    keys = frozenset(map(_encode_scalar, numbers))
    return lambda number: _encode_scalar(number) in keys


def has_unique_items(items: list[Any]) -> bool:
    """Reads each item only until it differs from all others, so nested arrays are not reread."""
    if not any(isinstance(item, list | dict) for item in items):
        return len(set(map(_encode_scalar, items))) == len(items)
    pending = [(list(map(_iterate_tokens, items)), 4)]
    while pending:
        streams, token_count = pending.pop()
        by_prefix = defaultdict(list)
        for stream in streams:
            by_prefix[tuple(islice(stream, token_count))].append(stream)
        for prefix, group in by_prefix.items():
            if len(group) > 1:
                if len(prefix) < token_count:
                    return False
                pending.append((group, token_count * 2))
    return True


def _iterate_tokens(root: Any) -> Iterator[Hashable]:
    """Breadth first. Two values have the same tokens exactly if they are equal as JSON."""
    pending = [root]
    for value in pending:
        if isinstance(value, list):
            yield len(value)
            pending += value
        elif isinstance(value, dict):
            keys = tuple(sorted(value))
            yield keys
            pending += map(value.__getitem__, keys)
        else:
            yield _encode_scalar(value)


def _encode_scalar(value: Any) -> str | bytes:
    """Text, because its hash is randomised and a number's is not."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return b"%x" % value if type(value) is int else repr(value).encode()
