"""Free-text arguments: those that a model rewords when it retries a call."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from callgate.policy.model import Tool
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.schema import Shape
from callgate.policy.schema.graph import Graph

# A schema does not tell prose from an id, so this goes by the last word of the argument's name.
_FREE_TEXT_NAME = re.compile(
    r"(?i:(?:body|caption|comment|content|description|detail|explanation|feedback|html|instruction"
    r"|justification|markdown|memo|message|msg|note|prompt|rationale|reason|remark|reply|subject|summary"
    r"|(?<!con)text|title)s?)"
    r"(?:(?:[\W_]|(?=[A-Z]))(?i:plain|raw|md|(?!id|ts|no|to|by|at|on)[a-z]{2}))?$"  # a notation or a language
)
_CONSTRAINTS = {"enum", "const", "pattern", "format"}
_MAX_POSITIONS = 500  # a recursive schema has infinitely many
_UNDECLARED_NAME = "\0"

type _Steps = tuple[str, ...]


def find_compared_positions(tool: Tool) -> Iterator[tuple[ValuePath, Shape, bool]]:
    """Yield each declared position that makes two calls differ, its shape, and whether it is a leaf."""
    worklist = [(ValuePath(("args",)), Shape.of(tool.schema), frozenset[int]())]
    for path, shape, ancestors in worklist:
        node_ids = frozenset(map(id, shape.sure))
        if path in tool.repeat.ignore or (node_ids and node_ids <= ancestors):
            continue
        steps = shape.names or ((EVERY,) if shape.types - {"null"} == {"array"} else ())
        yield path, shape, not steps
        for step in steps:
            if len(worklist) < _MAX_POSITIONS and (child := shape.at([step])):
                worklist.append((ValuePath((*path.steps, step)), child, ancestors | node_ids))


def find_free_text_paths(tool: Tool) -> list[ValuePath]:
    """Return the free-text arguments that the schema of `tool` declares."""
    return [path for path, is_free_text in _classify_text_paths(tool).items() if is_free_text]


def _classify_text_paths(tool: Tool) -> dict[ValuePath, bool]:
    """Map each declared string with a free-text name to whether its schema leaves it unconstrained."""
    graph = Graph(tool.schema)
    return {
        path: not any(_CONSTRAINTS & node.keys() for node in graph.sure(shape.sure, "string"))
        for path, shape, is_leaf in find_compared_positions(tool)
        if is_leaf and "string" in shape.types and _has_free_text_name(path.steps)
    }


def _has_free_text_name(steps: _Steps) -> bool:
    return bool(_FREE_TEXT_NAME.search(next(step for step in reversed(steps) if step != EVERY)))


def build_free_text_remover(tool: Tool) -> Callable[[dict[str, Any]], Any] | None:
    """Return a function that copies arguments without their free text, or None if they can have none."""
    text_paths = _classify_text_paths(tool)
    has_undeclared_keys = any(shape.child(_UNDECLARED_NAME) for _, shape, _ in find_compared_positions(tool))
    if not (has_undeclared_keys or any(text_paths.values())):
        return None
    constrained = {path.steps for path, is_free_text in text_paths.items() if not is_free_text}

    def is_free_text(value: Any, steps: _Steps) -> bool:
        if type(value) is list and all(type(item) is str for item in value):
            steps = (*steps, EVERY)
        elif value is not None and type(value) is not str:
            return False
        return steps not in constrained and _has_free_text_name(steps)

    def remove_free_text(value: Any, steps: _Steps = ("args",)) -> Any:
        if type(value) is list:
            item_steps = (*steps, EVERY)
            return [remove_free_text(item, item_steps) for item in value]
        if type(value) is not dict:
            return value
        children = ((name, item, (*steps, name)) for name, item in value.items())
        kept = (
            (name, remove_free_text(item, at)) for name, item, at in children if not is_free_text(item, at)
        )
        return {name: item for name, item in kept if item != {}}  # it may have held only free text

    return remove_free_text
