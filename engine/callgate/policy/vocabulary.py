"""What the paths of a policy can name: arguments, the caller and the session, with their types."""

from collections.abc import Iterable, Sequence
from typing import Any

from callgate.policy.hints import either, nearest, quoted, suggestion
from callgate.policy.nodes import Marked
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.reader import Reader
from callgate.policy.roles import Roles
from callgate.policy.schema import Shape

Steps = tuple[str, ...]

CALL_ROOTS = ("args", "caller", "session")
SESSION_FACTS = ("marks", "called")
ANY_TYPE = frozenset(["string", "number", "boolean", "array", "object", "null"])
NUMBERS = frozenset(["number", "integer"])

_KNOWN_TYPES: dict[Steps, str] = {
    ("caller", "id"): "string",
    ("caller", "tenant"): "string",
    **dict.fromkeys([("caller", "roles"), ("session", "marks"), ("session", "called")], "array"),
}
_KNOWN_TYPES |= {(*steps, EVERY): "string" for steps, kind in _KNOWN_TYPES.items() if kind == "array"}
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}


def type_words(types: Iterable[str]) -> str:
    return either([words for name, words in _TYPE_WORDS.items() if name in types] or ["nothing"])


class Vocabulary:
    """`schemas` holds every tool, with None for a faulty schema, which rules nothing out.

    `remembered` is None, and `complete` false, where an earlier problem may hide some names.
    """

    def __init__(
        self,
        reader: Reader,
        roles: Roles,
        schemas: dict[str, dict[str, Any] | None],
        remembered: set[str] | None,
        complete: bool,
    ) -> None:
        self.reader = reader
        self.roles = roles
        self.schemas = schemas
        self.remembered = remembered
        self.complete = complete
        self._shapes: dict[int, Shape] = {}
        self._reported: set[object] = set()

    def report(
        self, node: Marked, key: str | int | None, cause: str, fix: str, *, at_key: bool = False
    ) -> None:
        """One problem for each place, however many tools share what is written there."""
        if (place := (node.source(key, at_key=at_key), key)) not in self._reported:
            self._reported.add(place)
            self.reader.report(node, key, cause, fix, at_key=at_key)

    def _shape(self, tool: str) -> Shape | None:
        if (schema := self.schemas[tool]) is None:
            return None
        if id(schema) not in self._shapes:
            self._shapes[id(schema)] = Shape.of(schema)
        return self._shapes[id(schema)]

    def types(self, steps: Steps, tools: Sequence[str]) -> frozenset[str]:
        """The JSON types that any of these tools allows at one position; none if all rule it out."""
        if steps[:2] in _KNOWN_TYPES:
            return frozenset([_KNOWN_TYPES[steps]] if steps in _KNOWN_TYPES else [])
        if steps[0] != "args" or not tools:
            return ANY_TYPE
        types: frozenset[str] = frozenset()
        for tool in tools:
            if (shape := self._shape(tool)) is None:
                return ANY_TYPE
            if (found := shape.at(steps[1:])) is not None:
                types |= found.types
        return types

    def vet_path(
        self,
        node: Marked,
        key: str | int,
        path: ValuePath,
        tools: Sequence[str],
        roots: Sequence[str] = CALL_ROOTS,
        *,
        at_key: bool = False,
    ) -> bool:
        fault = self._path_fault(path, tools, roots)
        if fault:
            self.report(node, key, *fault, at_key=at_key)
        return fault is None

    def _path_fault(
        self, path: ValuePath, tools: Sequence[str], roots: Sequence[str]
    ) -> tuple[str, str] | None:
        root, *rest = path.steps
        if root not in roots:
            meant = [".".join([valid, str(path).partition(".")[2]]) for valid in roots] if rest else []
            fix = suggestion(str(path), meant) if meant else f"did you mean {quoted(f'{roots[0]}.{path}')}?"
            return f"{quoted(path)} must start with {either(roots)}", fix
        if root in ("caller", "session") and (not rest or rest[0] == EVERY):
            return f"{quoted(path)} names no value", "write caller.id, session.marks or the like"
        if path.steps[:2] == ("caller", "attrs") and len(rest) > 1:
            return "attributes stand directly under 'caller'", f"did you mean {quoted(f'caller.{rest[1]}')}?"
        if root == "session" and self.remembered is not None:
            names = self.remembered.union(SESSION_FACTS)
            if rest[0] not in names:
                fix = (
                    suggestion(rest[0], names) if nearest(rest[0], names) else "add it to a tool's 'remember'"
                )
                return f"no tool remembers {quoted(rest[0])}", fix
        return None if self.types(path.steps, tools) else self._ruled_out(path, tools)

    def _ruled_out(self, path: ValuePath, tools: Sequence[str]) -> tuple[str, str]:
        parent = path.steps[:-1]
        while len(parent) > 1 and not self.types(parent, tools):
            parent = parent[:-1]
        step, types = path.steps[len(parent)], self.types(parent, tools)
        fix = f"{ValuePath(parent)} is {type_words(types)}"
        if step != EVERY and "array" in types:
            fix += f"; {ValuePath((*parent, EVERY))} is its items"
        if path.root != "args":
            return f"there is no {quoted(path)}", fix
        if step != EVERY and "object" in types:
            shapes = [shape.at(parent[1:]) for tool in tools if (shape := self._shape(tool))]
            names = {name for shape in shapes if shape for name in shape.names}
            fix = suggestion(step, names) or "add it to the schema's properties"
        owner = f"the schema of {quoted(tools[0])}" if len(tools) == 1 else "every selected tool's schema"
        return f"{owner} rules out {quoted(path)}", fix

    def vet_name(self, node: Marked, key: str | int, steps: Steps, name: str) -> None:
        """A name that is compared with the value at `steps`, where only some names can occur."""
        if steps == ("caller", "roles", EVERY):
            self.roles.vet(node, key, name)
        elif steps == ("session", "called", EVERY) and self.complete and name not in self.schemas:
            self.report(node, key, f"unknown tool {quoted(name)}", suggestion(name, self.schemas))
