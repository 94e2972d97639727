"""Closes a linked schema: an object that lists its properties may hold no others.

At each position in the arguments, take every schema that applies there, through `$ref`, `allOf` and the
branches that pass. If one lists `properties` and none speaks of other keys, only the keys that they
declare are allowed. Where a single schema decides that, `additionalProperties: false` goes in place.
Elsewhere the original stays as it is and a separate closure is added, so closing never allows more.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, Final

from callgate.policy.schema.graph import Graph, Node, declaring, inside, reach
from callgate.policy.schema.keywords import DEFS, subschemas, with_definitions

CLOSURE: Final = "closure."
"""How the names of separate closures start. A linked schema's own names have no dots."""

MAX_SPLIT = 4  # branches that may pass together and describe one value; more are merged
MAX_CLOSURES = 2000  # past this, schemas that meet at a position are each closed alone, which refuses more

_OPENING = frozenset({"additionalProperties", "unevaluatedProperties"})
_KEYS = _OPENING | {"properties", "patternProperties"}
_ITEMS = frozenset({"items", "prefixItems", "unevaluatedItems"})
_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"})
_STRUCTURAL = _KEYS | _ITEMS | _COMBINING

type Offer = tuple[Node, list[Any]]
"""A schema that may apply at a position, and its subschemas for one value inside."""


def close(linked: Node) -> Node:
    """The closed schema. It shares unchanged parts with `linked`, which is left as it was."""
    closer = _Closer(linked)
    closed = closer.in_place(linked)
    while closer.waiting:
        name, build = closer.waiting.popleft()
        closer.definitions[name] = build()
    return with_definitions(closed, closer.definitions)


class _Closer:
    def __init__(self, linked: Node) -> None:
        self.graph = Graph(linked)
        self.definitions = dict(self.graph.definitions)
        self.waiting: deque[tuple[str, Callable[[], Any]]] = deque()
        self._closures: dict[frozenset[int], str] = {}
        self._shaping = self._find_shaping(linked)

    def _find_shaping(self, linked: Node) -> set[int]:
        """The schemas that say something of keys, at their own position or deeper."""
        parents = defaultdict(list)

        def children(node: Node) -> list[Any]:
            found = [] if _STRUCTURAL.isdisjoint(node) else [*subschemas(node), *self.graph.always(node)]
            for child in found:
                parents[id(child)].append(node)
            return found

        speaking = [node for node in reach([linked], children) if not _KEYS.isdisjoint(node)]
        return set(map(id, reach(speaking, lambda node: parents[id(node)])))

    def shapes(self, node: Any) -> bool:
        return id(node) in self._shaping

    def define(self, name: str, build: Callable[[], Any]) -> Node:
        if name not in self.definitions:
            self.definitions[name] = True
            self.waiting.append((name, build))
        return {"$ref": DEFS + name}

    def in_place(self, node: Any) -> Any:
        """The closed form of a schema that is alone at its position."""
        if not self.shapes(node):
            return node
        has_own = not (_KEYS.isdisjoint(node) and _ITEMS.isdisjoint(node))
        branches = [] if _COMBINING.isdisjoint(node) else list(filter(self.shapes, self.graph.branches(node)))
        if not branches and self._has_one_schema_for_each_value(node):
            return self._close_own(node)
        if branches and not has_own and (closed := self._close_branches(node, branches)):
            return closed
        return {"allOf": [{key: node[key] for key in node if key != "$defs"}, self.closure([node])]}

    def _has_one_schema_for_each_value(self, node: Node) -> bool:
        if self.shapes(node.get("unevaluatedProperties")) or self.shapes(node.get("unevaluatedItems")):
            return False
        return "patternProperties" not in node or all(
            sum(map(self.shapes, declaring(node, name))) < 2 for name in node.get("properties", ())
        )

    def _close_own(self, node: Node) -> Node:
        closed = dict(node)
        for key in node.keys() & {"properties", "patternProperties"}:
            closed[key] = {name: self.in_place(sub) for name, sub in node[key].items()}
        for key in node.keys() & {"additionalProperties", "items"}:
            closed[key] = self.in_place(node[key])
        if "prefixItems" in node:
            closed["prefixItems"] = list(map(self.in_place, node["prefixItems"]))
        if "properties" in node and _OPENING.isdisjoint(node):
            closed["additionalProperties"] = False
        return closed

    def _close_branches(self, node: Node, branches: list[Node]) -> Node | None:
        """Close the branches in place, if no value can meet two of them."""
        if len(branches) == 1 and "$ref" in node and branches[0] is self.graph.always(node)[0]:
            name = node["$ref"].removeprefix(DEFS)
            return node | self.define(f"{name}.closed", partial(self.in_place, branches[0]))
        for key in ("allOf", "anyOf", "oneOf"):
            group = node.get(key, ())
            holds_all = sum(map(self.shapes, group)) == len(branches)
            if holds_all and (len(branches) == 1 if key == "allOf" else self.exclusive(group)):
                return node | {key: list(map(self.in_place, group))}
        return None

    def exclusive(self, nodes: list[Any]) -> bool:
        """Whether type or a required tag proves that no value passes two of these, one of them shaping."""
        graph = self.graph
        facts = [(self.shapes(n), graph.types(n), graph.tags(n), graph.required([n])) for n in nodes]
        for (shapes, types, tags, required), (shapes2, types2, tags2, required2) in combinations(facts, 2):
            told_apart = types & types2 == {"object"} and any(
                all(value not in tags2[name] for value in tags[name])
                for name in tags.keys() & tags2.keys() & (required | required2)
            )
            if (shapes or shapes2) and types & types2 and not told_apart:
                return False
        return True

    def closure(self, nodes: list[Any]) -> Any:
        """A schema that only refuses undeclared keys, for a position at which all of `nodes` apply."""
        nodes = list({id(node): node for node in nodes if self.shapes(node)}.values())
        key = frozenset(map(id, nodes))
        if not nodes:
            return True
        if key not in self._closures and len(nodes) > 1 and len(self._closures) >= MAX_CLOSURES:
            return {"allOf": [self.closure([node]) for node in nodes]}
        name = self._closures.setdefault(key, f"{CLOSURE}{len(self._closures) + 1}")
        return self.define(name, lambda: _Position(self, nodes).closure())


class _Position:
    """The schemas that may apply at one position, each with a guard that says when it does."""

    def __init__(self, closer: _Closer, nodes: list[Node]) -> None:
        self._closer = closer
        self._ways_in: dict[int, list[tuple[Node, Any]]] = defaultdict(list)
        self._guards: dict[int, Any] = dict.fromkeys(map(id, closer.graph.sure(nodes)), True)
        self._members = reach(nodes, self._branches)

    def _branches(self, node: Node) -> Iterator[Node]:
        ways: list[tuple[Any, Any]] = [(sub, True) for sub in self._closer.graph.always(node)]
        ways += [(sub, sub) for key in ("anyOf", "oneOf") for sub in node.get(key, ())]
        if "if" in node:
            ways += [(node.get("then"), node["if"]), (node.get("else"), {"not": node["if"]})]
        for name, sub in node.get("dependentSchemas", {}).items():
            ways.append((sub, {"type": "object", "required": [name]}))
        for sub, condition in ways:
            if self._closer.shapes(sub):
                self._ways_in[id(sub)].append((node, condition))
                yield sub

    def _guard(self, node: Node) -> Any:
        if id(node) not in self._guards:
            guard = _any([_all([self._guard(parent), when]) for parent, when in self._ways_in[id(node)]])
            if isinstance(guard, dict) and guard.keys() != {"$ref"}:  # it is used many times
                written = guard
                guard = self._closer.define(f"guard.{len(self._closer.definitions)}", lambda: written)
            self._guards[id(node)] = guard
        return self._guards[id(node)]

    def _when_any(self, nodes: list[Node]) -> Any:
        return _any([self._guard(node) for node in nodes])

    def closure(self) -> Any:
        names = {name: True for node in self._members for name in node.get("properties", ())}
        patterns = {text: True for node in self._members for text in node.get("patternProperties", ())}
        declared: Node = {"properties": names} | ({"patternProperties": patterns} if patterns else {})
        listing = self._when_any([node for node in self._members if "properties" in node])
        opening = self._when_any([node for node in self._members if not _OPENING.isdisjoint(node)])
        keys = _all([declared | {"additionalProperties": False}, *self._conditional_keys(names, patterns)])
        values = self._values(declared, is_closed=listing is True and opening is False)
        return _all([_if(opening, True, _if(listing, keys, True)), *values, *self._items()])

    def _conditional_keys(self, names: Node, patterns: Node) -> Iterator[Any]:
        """Refuse each key that only failing branches declare."""
        for name in names:
            guard = self._when_any([node for node in self._members if declaring(node, name)])
            yield _if(guard, True, {"properties": {name: False}})
        for text in patterns:
            guard = self._when_any([n for n in self._members if text in n.get("patternProperties", ())])
            others = [{"enum": list(names)}, *({"pattern": other} for other in patterns if other != text)]
            yield _if(guard, True, {"propertyNames": _any([{"not": {"pattern": text}}, *others])})

    def _values(self, declared: Node, is_closed: bool) -> Iterator[Any]:
        def offers(find: Callable[[Node], list[Any]]) -> list[Offer]:
            return self._offers(find, "unevaluatedProperties")

        names, patterns = declared["properties"], declared.get("patternProperties", {})
        for name in names:
            yield self._split(offers(partial(inside, step=name)), partial(_keyed, "properties", name))
        for text in patterns:
            place = partial(_keyed, "patternProperties", text)
            if is_closed and len(patterns) == 1:  # only then can the keys closed by name be left out
                place = partial(_beyond, {"properties": names})
            yield self._split(offers(partial(_matched, text)), place)
        yield self._split(offers(partial(_matched, None)), partial(_beyond, declared))

    def _items(self) -> Iterator[Any]:
        length = max(len(node.get("prefixItems", ())) for node in self._members)
        for index in range(length + 1):
            offers = self._offers(partial(inside, step=index), "unevaluatedItems")
            yield self._split(offers, partial(_indexed, index, index == length))

    def _offers(self, find: Callable[[Node], list[Any]], unevaluated: str) -> list[Offer]:
        offers = [(node, subs) for node in self._members if (subs := find(node))]
        offers = offers or [(node, [node[unevaluated]]) for node in self._members if unevaluated in node]
        return [(node, subs) for node, subs in offers if any(map(self._closer.shapes, subs))]

    def _split(self, offers: list[Offer], place: Callable[[Any], Node]) -> Any:
        """Close one inner value, in a case for each set of the offering schemas that may pass."""

        def cases(chosen: list[Any], undecided: list[Offer]) -> Any:
            if not undecided:
                return place(self._closer.closure(chosen)) if chosen else True
            (node, subs), *later = undecided
            return _if(self._guard(node), cases(chosen + subs, later), cases(chosen, later))

        sure = [sub for node, subs in offers if self._guard(node) is True for sub in subs]
        unsure = [(node, subs) for node, subs in offers if self._guard(node) is not True]
        exclusive = len(unsure) > 1 and self._closer.exclusive([node for node, _ in unsure])
        if not exclusive and len(unsure) <= MAX_SPLIT:
            return cases(sure, unsure)
        guards = [self._guard(node) for node, _ in unsure]
        one = _all([_if(self._guard(node), cases(sure + subs, []), True) for node, subs in unsure])
        if not exclusive:
            merged = cases(sure + [sub for _, subs in unsure for sub in subs], [])
            one = _if({"oneOf": guards}, one, merged)
        return _if(_any(guards), one, cases(sure, []))


def _matched(pattern: str | None, node: Node) -> list[Any]:
    """A schema's subschema for the unlisted keys that match a pattern, or that match none."""
    if pattern in node.get("patternProperties", ()):
        return [node["patternProperties"][pattern]]
    return [node["additionalProperties"]] if "additionalProperties" in node else []


def _beyond(declared: Node, closure: Any) -> Node:
    return declared | {"additionalProperties": closure}


def _keyed(keyword: str, key: str, closure: Any) -> Node:
    return {keyword: {key: closure}}


def _indexed(index: int, onwards: bool, closure: Any) -> Node:
    if not onwards:
        return {"prefixItems": [True] * index + [closure]}
    return {"prefixItems": [True] * index, "items": closure} if index else {"items": closure}


def _all(parts: list[Any]) -> Any:
    parts = [part for part in parts if part is not True]
    return {"allOf": parts} if len(parts) > 1 else parts[0] if parts else True


def _any(parts: list[Any]) -> Any:
    if any(part is True for part in parts):
        return True
    return {"anyOf": parts} if len(parts) > 1 else parts[0] if parts else False


def _if(condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(condition, bool) or then is otherwise:
        return then if condition else otherwise
    return {"if": condition} | {k: v for k, v in (("then", then), ("else", otherwise)) if v is not True}
