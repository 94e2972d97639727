"""What a linked schema says of one position in the arguments."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from callgate.policy.paths import EVERY
from callgate.policy.schema.graph import Graph, Node, choices, declaring, inside, reach


class Shape:
    """A lazy view of one position. It rules out only what no valid call can hold."""

    def __init__(self, graph: Graph, schema: Any, sure: list[Any]) -> None:
        self._graph = graph
        self._schema = schema  # holds of every valid value here
        self.sure = sure  # the written schemas that apply here whichever branches pass
        self._children: dict[str | int, Shape | None] = {}

    @classmethod
    def of(cls, linked: Node) -> Shape:
        return cls(Graph(linked), linked, [linked])

    def at(self, steps: Iterable[str]) -> Shape | None:
        """The shape at these names and `EVERY` steps, or None if the closed schema rules it out."""
        shape: Shape | None = self
        for step in steps:
            if shape is not None:
                shape = shape._every_item() if step == EVERY else shape.child(step)
        return shape

    def child(self, step: str | int) -> Shape | None:
        """The shape at one key or index."""
        if isinstance(step, int):
            step = min(step, self._prefix_length)
        if step not in self._children:
            schema = self._narrow(self._schema, step, {})
            if isinstance(step, str) and self._is_closed:
                declared = [sub for node in self._possible for sub in declaring(node, step)]
                schema = {"allOf": [schema], "anyOf": declared}
            shape = Shape(self._graph, schema, self._graph.sure_inside(self.sure, step))
            self._children[step] = shape if shape.types else None
        return self._children[step]

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types possible here. "number" covers integers, so it never comes with "integer"."""
        types = self._graph.types(self._schema)
        return types - {"integer"} if "number" in types else types

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The keys that some schema declares here, in the order written."""
        return tuple({name: None for node in self._possible for name in node.get("properties", ())})

    @cached_property
    def required(self) -> frozenset[str]:
        """The keys that an object here must have, whichever branches pass."""
        return self._graph.required(self.sure)

    @cached_property
    def default(self) -> Any:
        """The default that surely applies here, or None."""
        return next((node["default"] for node in self._graph.sure(self.sure) if "default" in node), None)

    @cached_property
    def _possible(self) -> list[Node]:
        return reach([self._schema], self._graph.branches)

    @cached_property
    def _prefix_length(self) -> int:
        return max((len(node.get("prefixItems", ())) for node in self._possible), default=0)

    @cached_property
    def _is_closed(self) -> bool:
        rest = ("additionalProperties", "unevaluatedProperties")
        is_opened = any(node.get(key, False) is not False for node in self._possible for key in rest)
        return not is_opened and self._lists_properties(self._schema, {})

    def _lists_properties(self, node: Any, seen: dict[int, bool]) -> bool:
        """Whether every object that passes this schema meets a list of properties in it."""
        if "object" not in self._graph.types(node):
            return True
        if node is not True and id(node) not in seen:
            seen[id(node)] = (
                "properties" in node
                or any(self._lists_properties(sub, seen) for sub in self._graph.always(node))
                or any(all(self._lists_properties(sub, seen) for sub in group) for group in choices(node))
            )
        return seen.get(id(node), False)

    def _every_item(self) -> Shape | None:
        items = [shape for index in range(self._prefix_length + 1) if (shape := self.child(index))]
        if not items or not self._prefix_length:
            return items[0] if items else None
        return Shape(self._graph, {"anyOf": [shape._schema for shape in items]}, [])

    def _narrow(self, node: Any, step: str | int, seen: dict[int, Any]) -> Any:
        """A schema for the value at `step` of whatever passes `node`, with the same ands and ors."""
        if ("object" if isinstance(step, str) else "array") not in self._graph.types(node):
            return False
        if node is not True and id(node) not in seen:
            parts = inside(node, step) + [self._narrow(sub, step, seen) for sub in self._graph.always(node)]
            parts += [{"anyOf": [self._narrow(sub, step, seen) for sub in group]} for group in choices(node)]
            seen[id(node)] = parts[0] if len(parts) == 1 else {"allOf": parts}
        return seen.get(id(node), True)
