"""Tests values against the parts of one schema, reading each value a bounded number of times.

Following a fault down a recursive schema tests a subtree again at every level. So each subschema that
steps into a value and then follows a `$ref` becomes a predicate, whose verdicts are cached for the call.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

from callgate.checks.comparisons import compile_test
from callgate.checks.predicates import Predicate, Predicates
from callgate.policy.schema.graph import Node
from callgate.policy.schema.keywords import IN_PLACE, map_subschemas, subschemas, with_definitions

type VerdictCache = defaultdict[int, dict[object, bool]]
"""By the id of an object or array in the arguments."""

_verdicts: ContextVar[VerdictCache] = ContextVar("verdicts")


@contextmanager
def cache_verdicts() -> Iterator[VerdictCache]:
    """The scope in which a `Tester`'s predicates may be called."""
    verdicts: VerdictCache = defaultdict(dict)
    with _verdicts.set(verdicts):
        yield verdicts


def invalidate_verdicts(value: object) -> None:
    """For an object or array that has changed, or is about to be freed."""
    _verdicts.get().pop(id(value), None)


class Tester:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._written_definitions = definitions
        self._embedded = Predicates()
        self._predicates: dict[int, Predicate] = {}

    def compile(self, node: Any) -> Predicate:
        """The test of any schema whose references lead to the definitions."""
        if isinstance(node, dict):
            own = {key: value for key, value in node.items() if key != "$defs"}
            node = with_definitions(self._cut_references(own), self._definitions)
        return compile_test(node, self._embedded)

    @cached_property
    def _definitions(self) -> dict[str, Any]:
        return {name: self._cut_references(node) for name, node in self._written_definitions.items()}

    def _cut_references(self, node: Any) -> Any:
        # An in-place reference stays, since `unevaluatedProperties` reads its annotations.
        def cut(keyword: str, sub: Any) -> Any:
            if keyword in IN_PLACE or not _has_in_place_reference(sub):
                return self._cut_references(sub)
            return self._embedded.embed(self.get_cached_test(sub))

        return map_subschemas(node, cut) if isinstance(node, dict) else node

    def get_cached_test(self, node: Node) -> Predicate:
        if id(node) in self._predicates:
            return self._predicates[id(node)]
        get_test = cache(lambda: self.compile(node))

        def is_valid(value: Any) -> bool:
            if type(value) is not dict and type(value) is not list:
                return get_test()(value)
            known = _verdicts.get()[id(value)]
            if (verdict := known.get(is_valid)) is None:
                verdict = known[is_valid] = get_test()(value)
            return verdict

        return self._predicates.setdefault(id(node), is_valid)


def _has_in_place_reference(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    in_place = {key: node[key] for key in node.keys() & IN_PLACE}
    return "$ref" in node or any(map(_has_in_place_reference, subschemas(in_place)))
