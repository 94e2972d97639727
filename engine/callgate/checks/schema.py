"""A tool's schema, ready to judge arguments."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

from callgate.checks.closing import close
from callgate.checks.coerce import Repair
from callgate.checks.comparisons import compile_test
from callgate.checks.defaults import filler, stripper
from callgate.checks.explain import explain
from callgate.checks.mismatches import Finder
from callgate.checks.positions import Position
from callgate.checks.predicates import Predicates
from callgate.checks.verdicts import cache_verdicts
from callgate.policy.paths import ValuePath
from callgate.policy.schema.graph import Graph

# Finding that there are no more faults takes a pass over all the arguments, so large ones get only the first.
MAX_FULLY_EXPLAINED = 16 * 1024  # bytes


class ArgumentSchema:
    """Built once for each schema. What only a refusal needs is built at the first refusal."""

    def __init__(self, linked: dict[str, Any], filled: Iterable[ValuePath], coerce: bool) -> None:
        self._graph = Graph(linked)
        self._closed = close(linked)
        self.coerce = coerce
        self.is_valid: Callable[[Any], bool] = compile_test(self._closed, Predicates())
        self.fill = filler(linked, filled)
        self.without_defaults = stripper(linked)

    @cached_property
    def _finder(self) -> Finder:
        return Finder.create_root(self._closed)

    def explain(self, arguments: dict[str, Any], size: int) -> str:
        """Why these arguments, of `size` bytes, are invalid. It quotes nothing from them."""
        with cache_verdicts():
            mismatches = self._finder.find_mismatches(arguments, Position.create_root(self._graph))
            return explain(islice(mismatches, 1 if size > MAX_FULLY_EXPLAINED else None))

    def repair(self, arguments: dict[str, Any], levels: int) -> dict[str, Any] | None:
        """Repair failing values in place, nesting at most `levels` deep in all. None if none changed."""
        return self._apply_repair(Repair(decode_strings=True), arguments, levels) if self.coerce else None

    def drop_nulls(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """Drop, in place, each optional argument that fails by being null. None if there is none."""
        return self._apply_repair(Repair(decode_strings=False), arguments, 0)

    def _apply_repair(self, repair: Repair, arguments: dict[str, Any], levels: int) -> dict[str, Any] | None:
        changed = repair.apply(arguments, self._finder, Position.create_root(self._graph), levels)
        return arguments if changed else None


_in_use: WeakValueDictionary[tuple[object, ...], ArgumentSchema] = WeakValueDictionary()


def argument_schema(linked: dict[str, Any], filled: Iterable[ValuePath], coerce: bool) -> ArgumentSchema:
    """Tools with one schema share a validator, which then stays in the processor's cache."""
    key = (repr(linked), frozenset(filled), coerce)
    schema = _in_use.get(key)
    if schema is None:
        schema = _in_use[key] = ArgumentSchema(linked, key[1], coerce)
    return schema
