"""Which parts of a linked schema apply at a position in one call's arguments."""

from functools import cached_property
from typing import Any

from callgate.policy.schema.graph import Graph, Node, inside, reach


class Position:
    """Unlike a `Shape`, it is shared by all paths that meet the same schemas, so its cost ignores depth.

    It caches the keys that it is asked about, so it must not outlive the call.
    """

    def __init__(
        self, graph: Graph, sure: list[Any], possible: list[Any], interned: dict[object, Position]
    ) -> None:
        self._graph, self._sure, self._possible, self._interned = graph, sure, possible, interned
        self._children: dict[str | int, Position] = {}

    @classmethod
    def create_root(cls, graph: Graph) -> Position:
        return cls(graph, [graph.root], [graph.root], {})

    def get_child(self, step: str | int) -> Position:
        if isinstance(step, int):
            step = min(step, self._prefix_length)
        if step not in self._children:
            sure = self._graph.sure_inside(self._sure, step)
            possible = [sub for node in self._branches for sub in inside(node, step)]
            key = (frozenset(map(id, sure)), frozenset(map(id, possible)))
            child = Position(self._graph, sure, possible, self._interned)
            self._children[step] = self._interned.setdefault(key, child)
        return self._children[step]

    @cached_property
    def types(self) -> frozenset[str]:
        """The types that some branch allows here. With "number" comes "integer"."""
        allowed = frozenset[str]().union(*map(self._graph.types, self._possible))
        return allowed.intersection(*map(self._graph.types, self._sure))

    @cached_property
    def optional_names(self) -> frozenset[str]:
        """The keys that some branch declares, less those that are required whichever branches pass."""
        names = frozenset(name for node in self._branches for name in node.get("properties", ()))
        return names - self._graph.required(self._sure)

    @cached_property
    def _branches(self) -> list[Node]:
        return reach(self._possible, self._graph.branches)

    @cached_property
    def _prefix_length(self) -> int:
        return max((len(node.get("prefixItems", ())) for node in self._branches), default=0)
