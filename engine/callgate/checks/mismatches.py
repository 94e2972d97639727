"""Finds where arguments depart from a closed schema, following the likeliest branch of each union.

The validator's own error reports take exponential time on a recursive schema, and are all built before the
first is returned. So it is asked only for verdicts, and the schema is walked here, one level at a time.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec import Struct

from callgate.checks.closing import CLOSURE
from callgate.checks.positions import Position
from callgate.checks.predicates import Predicate
from callgate.checks.verdicts import Tester, invalidate_verdicts
from callgate.policy.schema import keywords as kw
from callgate.policy.schema.graph import Graph, Node, reach, type_of
from callgate.policy.schema.validator import matcher

_CONTAINS = ("contains", "minContains", "maxContains")
_ASSERTIONS = (
    *("type", "const", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("pattern", "format", "uniqueItems", "propertyNames", "contains", "not"),
)
# Branches of a union are ranked by at most this many faults, found at most this deep.
_MAX_RANKED_FAULTS = 32
_MAX_RANKED_DEPTH = 3


class Site(Struct, frozen=True):
    """A keyword that failed, as the policy wrote it. It holds nothing from any call."""

    keyword: str  # "false" for a schema that allows nothing
    node: Node
    in_closure: bool = False
    missing: str | None = None
    alternatives: tuple[Site, ...] = ()  # for a union, of which any would do


class Child(Struct, frozen=True):
    """A value inside an object or array that fails its subschema."""

    step: str | int
    finder: Finder
    is_declared: bool = False  # the policy names this key, so a message may


class _Union(Struct, frozen=True):
    """An `anyOf` or `oneOf` that failed, before a branch is chosen."""

    branches: list[Finder]


class Mismatch(Struct, frozen=True):
    site: Site
    path: tuple[Child, ...]
    is_optional_null: bool


class _Index:
    """The finders of one closed schema."""

    def __init__(self, closed: Node) -> None:
        self.graph = Graph(closed)
        self.tester = Tester(self.graph.definitions)
        self._finders: dict[tuple[int, bool], Finder] = {}

    def get_finder(self, schema: Any, in_closure: bool) -> Finder:
        key = (id(schema), in_closure)
        return self._finders.get(key) or self._finders.setdefault(key, Finder(schema, self, in_closure))


class Finder:
    """Finds mismatches with one subschema. Use it inside `cache_verdicts`."""

    def __init__(self, schema: Any, index: _Index, in_closure: bool = False, false_site: Site | None = None):
        self._schema, self._index, self._in_closure = schema, index, in_closure
        self._node: Node = schema if isinstance(schema, dict) else {}
        self._false_site = false_site or Site("false", {}, in_closure)
        self._tag_finders: dict[object, Finder] = {}
        self.is_valid = index.tester.get_cached_test(schema)

    @classmethod
    def create_root(cls, closed: Node) -> Finder:
        return _Index(closed).get_finder(closed, False)

    def find_mismatches(self, value: Any, root: Position) -> Iterator[Mismatch]:
        visited: set[tuple[Finder, int]] = set()  # several routes through the schema can reach one value

        def descend(
            finder: Finder, value: Any, path: tuple[Child, ...], is_optional: bool
        ) -> Iterator[Mismatch]:
            for fault in finder.find_faults(value):
                if isinstance(fault, Site):
                    yield Mismatch(fault, path, is_optional)
                    continue
                inner = value[fault.step]
                if isinstance(inner, dict | list):
                    if (fault.finder, id(inner)) in visited:
                        continue
                    visited.add((fault.finder, id(inner)))
                can_omit = inner is None and finder._can_omit(value, fault.step, root, path)
                yield from descend(fault.finder, inner, (*path, fault), can_omit)

        return descend(self, value, (), False)

    def _can_omit(self, value: Any, step: str | int, position: Position, path: tuple[Child, ...]) -> bool:
        """Whether the key is optional, given the branch and the other keys that `value` has."""
        for child in path:
            position = position.get_child(child.step)
        if step not in position.optional_names:
            return False
        remainder = {name: item for name, item in value.items() if name != step}
        before, after = (
            [fault for fault in self.find_faults(each) if isinstance(fault, Site)]
            for each in (value, remainder)
        )
        invalidate_verdicts(remainder)
        return all(site in before for site in after)

    def find_faults(self, value: Any) -> Iterator[Site | Child]:
        """The faults of `value` itself, and the values directly inside it that fail."""
        for fault in self._inspect(value):
            if isinstance(fault, _Union):
                yield from self._resolve_union(fault.branches, value)
            else:
                yield fault

    def _inspect(self, value: Any) -> Iterator[Site | Child | _Union]:
        if self.is_valid(value):
            return
        fault = None
        for fault in self._inspect_keywords(value):
            yield fault
        if fault is None:  # these cannot be tested apart from the keywords beside them
            keyword = "unevaluatedProperties" if isinstance(value, dict) else "unevaluatedItems"
            yield Site(keyword, self._declarations) if keyword in self._node else self._false_site

    def _inspect_keywords(self, value: Any) -> Iterator[Site | Child | _Union]:
        node = self._node
        for site, is_valid in self._assertions:
            if not is_valid(value):
                yield site
        if isinstance(value, dict):
            yield from self._inspect_object(value)
        elif isinstance(value, list):
            yield from self._inspect_array(value)
        has_failed = False
        for part in self._parts:
            # A branch that fails over a value loses its keys too, and to say so would mislead.
            if not (has_failed and part._is_closure):
                for fault in part._inspect(value):
                    has_failed = True
                    yield fault
        if "if" in node:
            keyword = "then" if self._get_finder(node["if"]).is_valid(value) else "else"
            yield from self._get_finder(node.get(keyword, True))._inspect(value)
        for keyword, branches in self._unions:
            passed = [branch for branch in branches if branch.is_valid(value)]
            if not passed:
                yield _Union(branches)
            elif keyword == "oneOf" and len(passed) > 1:
                yield Site("oneOf", {})

    def _inspect_object(self, value: Node) -> Iterator[Site | Child | _Union]:
        node, properties = self._node, self._properties
        for name in node.get("required", ()):
            if name not in value:
                yield Site("required", node, missing=name)
        for trigger, names in node.get("dependentRequired", {}).items():
            if trigger in value:
                yield from (Site("dependentRequired", node, missing=n) for n in names if n not in value)
        additional, has_extra_keys = node.get("additionalProperties", True), False
        for name, item in list(value.items()):  # a copy, since a repair deletes keys meanwhile
            finders = (
                [finder for matches, finder in self._patterns if matches(name)] if self._patterns else []
            )
            if name in properties:
                finders.insert(0, properties[name])
            elif not finders and additional is False:
                has_extra_keys = True
            elif not finders and additional is not True:
                finders.append(self._get_finder(additional))
            for finder in finders:
                if not finder.is_valid(item):
                    yield Child(name, finder, name in properties)
        if has_extra_keys:
            yield Site("additionalProperties", node)
        for name, sub in node.get("dependentSchemas", {}).items():
            if name in value:
                yield from self._get_finder(sub)._inspect(value)

    def _inspect_array(self, value: list[Any]) -> Iterator[Child]:
        prefix, rest = self._items
        for index, item in enumerate(value if "items" in self._node else value[: len(prefix)]):
            finder = prefix[index] if index < len(prefix) else rest
            if not finder.is_valid(item):
                yield Child(index, finder)

    def _resolve_union(self, branches: list[Finder], value: Any) -> Iterator[Site | Child]:
        kind = type_of(value)
        fitting = [branch for branch in branches if kind in branch._types]
        if not fitting:
            types = frozenset().union(*(branch._types for branch in branches))
            yield Site("type", {"type": sorted(types)}) if types else Site("false", {})
            return
        if kind == "object" and len(fitting) > 1:
            wrong = [branch._find_wrong_tags(value) for branch in fitting]
            if shared := set.intersection(*wrong):
                yield Child(min(shared), self._get_tag_finder(min(shared), fitting), True)
                return
            fewest = min(map(len, wrong))
            fitting = [branch for branch, tags in zip(fitting, wrong, strict=True) if len(tags) == fewest]
        best = fitting[0]
        if len(fitting) > 1:
            faults = {
                branch: list(islice(branch._list_leaves(value, 0), _MAX_RANKED_FAULTS)) for branch in fitting
            }
            sites = tuple(found[0] for found in faults.values() if len(found) == 1 and found[0])
            if len(sites) == len(faults):
                agree = sites[0].missing is not None and len({site.missing for site in sites}) == 1
                yield sites[0] if agree else Site("anyOf", {}, alternatives=sites)
                return
            # A branch that fails only over inner values has the right form, however many of those there are.
            best = min(fitting, key=lambda branch: (any(faults[branch]), len(faults[branch])))
        yield from best.find_faults(value)

    def _list_leaves(self, value: Any, depth: int) -> Iterator[Site | None]:
        """An entry for each fault: its site if it is a simple demand on the union's own value."""
        for fault in self._inspect(value):
            if isinstance(fault, Child) and depth < _MAX_RANKED_DEPTH:
                yield from fault.finder._list_leaves(value[fault.step], depth + 1)
            else:
                yield fault if isinstance(fault, Site) and not depth else None

    def _find_wrong_tags(self, value: Node) -> set[str]:
        return {name for name, options in self._tags.items() if name in value and value[name] not in options}

    def _get_tag_finder(self, name: str, branches: list[Finder]) -> Finder:
        key = (name, *branches)
        if key not in self._tag_finders:
            options = [option for branch in branches for option in branch._tags[name]]
            self._tag_finders[key] = self._get_finder({"enum": options})
        return self._tag_finders[key]

    def _get_finder(self, schema: Any) -> Finder:
        return self._index.get_finder(schema, self._in_closure or self._is_closure)

    @cached_property
    def _is_closure(self) -> bool:
        return bool(self._node.get("$ref", "").startswith(kw.DEFS + CLOSURE))

    @cached_property
    def _assertions(self) -> list[tuple[Site, Predicate]]:
        node, assertions = self._node, []
        for keyword in filter(node.__contains__, _ASSERTIONS):
            group = _CONTAINS if keyword == "contains" else (keyword,)
            is_valid = self._index.tester.compile({key: node[key] for key in group if key in node})
            assertions.append((Site(keyword, node), is_valid))
        return assertions

    @cached_property
    def _parts(self) -> list[Finder]:
        return list(map(self._get_finder, self._index.graph.always(self._node)))

    @cached_property
    def _unions(self) -> list[tuple[str, list[Finder]]]:
        keywords = filter(self._node.__contains__, ("anyOf", "oneOf"))
        return [(keyword, list(map(self._get_finder, self._node[keyword]))) for keyword in keywords]

    @cached_property
    def _properties(self) -> dict[str, Finder]:
        return {name: self._get_finder(sub) for name, sub in self._node.get("properties", {}).items()}

    @cached_property
    def _patterns(self) -> list[tuple[Predicate, Finder]]:
        patterns = self._node.get("patternProperties", {})
        return [(matcher(pattern), self._get_finder(sub)) for pattern, sub in patterns.items()]

    @cached_property
    def _items(self) -> tuple[list[Finder], Finder]:
        prefix = list(map(self._get_finder, self._node.get("prefixItems", ())))
        if self._node.get("items") is False:
            return prefix, Finder(False, self._index, false_site=Site("items", self._node))
        return prefix, self._get_finder(self._node.get("items", True))

    @cached_property
    def _declarations(self) -> Node:
        """The schema, with the property names of all its branches."""
        parts = reach([self._node], self._index.graph.branches)
        return self._node | {"properties": {n: True for part in parts for n in part.get("properties", ())}}

    @cached_property
    def _types(self) -> frozenset[str]:
        return self._index.graph.types(self._schema)

    @cached_property
    def _tags(self) -> dict[str, list[Any]]:
        return self._index.graph.tags(self._schema)
