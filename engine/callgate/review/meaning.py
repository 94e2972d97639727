"""What a tool asks of a call, as schemas over `{args, caller, session, facts}` that proofs can compare.

Rules read arguments with defaults filled in, and roles with all that they include. Two policies may do
both differently, so these schemas speak of the call as it arrives: raw arguments and the given roles.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct

from callgate.checks.closing import close
from callgate.checks.conditions import compile_passes
from callgate.checks.defaults import filled_defaults, filler
from callgate.checks.facts import QUANTIFIERS
from callgate.checks.lowering import Schema, Truth, lower, lower_clause, passes_schema
from callgate.errors import Source
from callgate.policy.model import (
    ANYONE,
    AllOf,
    AnyOf,
    Clause,
    Condition,
    Limit,
    Not,
    Policy,
    Rule,
    Test,
    Tool,
)
from callgate.policy.paths import ValuePath
from callgate.policy.reads import clause_paths, needs_session_id, paths_read
from callgate.policy.schema.keywords import ANNOTATIONS, DEFS, ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS
from callgate.review.roles import ROLES, inclusions

_NAMES = {"type": "array", "items": {"type": "string"}}
_SILENT = ANNOTATIONS - {"default", "examples"} | {"$defs"}  # those two make for natural examples


def _having(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(properties), "properties": properties}


ANY_CALL: Final = _having(
    args={"type": "object"},
    caller=_having(id={"type": "string"}, tenant={"type": ["string", "null"]}, roles=_NAMES),
    session=_having(marks=_NAMES, called=_NAMES) | {"required": ["marks"]},
)

fingerprint = msgspec.json.Encoder(order="sorted").encode
"""Equal for equal values. Python's own equality would take `true` for 1."""


def at(steps: Iterable[str], schema: Schema) -> Schema:
    """Accepts the documents that have a value at these keys, which passes the schema."""
    for step in reversed(list(steps)):
        schema = {"type": "object", "required": [step], "properties": {step: schema}}
    return schema


HAS_SESSION_ID: Final = at(["session", "called"], True)
"""A call with no session id has marks, and nothing else of a session."""


def _tag(value: Any) -> str:
    return sha256(fingerprint(value)).hexdigest()[:12]


def truth_of(clause: Clause, document: dict[str, Any]) -> bool | None:
    if compile_passes(None, clause)(document):
        return True
    return False if compile_passes(clause, None)(document) else None


def is_item_test(clause: Clause) -> bool:
    """Whether it looks at the items of a list one by one, and at nothing else."""
    return clause.test.name in (*QUANTIFIERS, "has") and len(clause_paths(clause)) == 1


class Demand(Struct, frozen=True):
    """One thing that a call must pass, or be refused, or need approval."""

    kind: Literal["roles", "schema", "rule", "value"]
    name: str  # pairs it with its other version
    passes: Schema
    source: Source
    rule: Rule | None = None

    @property
    def asks(self) -> bool:
        return self.rule is not None and self.rule.then == "approve"


class Meaning:
    """With `exact`, a value that the schemas cannot follow is a free variable, which keeps proofs sound.
    Without, it is read as it arrives, which is how examples are found."""

    def __init__(self, tool: Tool, policy: Policy, *, exact: bool = True) -> None:
        self.tool, self.policy, self._exact = tool, policy, exact
        self.has_free_values = False
        self._filled: dict[ValuePath, dict[ValuePath, list[Any]]] = {}

    @cached_property
    def defaults(self) -> dict[ValuePath, list[Any]]:
        return filled_defaults(self.tool.schema, paths_read(self.tool, shadow=False))

    @cached_property
    def _closed(self) -> tuple[Any, dict[str, Any]]:
        closed = close(self.tool.schema)
        named = closed.get("$defs", {})
        prefix = _tag({name: _bare(node, "") for name, node in named.items()})
        return _bare(closed, prefix), {prefix + name: _bare(node, prefix) for name, node in named.items()}

    @property
    def definitions(self) -> dict[str, Any]:
        """Named so that they can be mixed with another tool's."""
        return self._closed[1]

    @cached_property
    def callers(self) -> frozenset[str] | None:
        """The given roles that may call it; None for anyone."""
        return None if ANYONE in self.tool.roles else self.policy.holders(self.tool.roles)

    @cached_property
    def well_formed(self) -> tuple[Schema, Schema]:
        """What the roles ask, and what the schema asks."""
        has_role = self.callers is None or (bool(self.callers) and lower(_has_one_of(self.callers)).true)
        return has_role, at(["args"], self._closed[0])

    @cached_property
    def refusing(self) -> list[Demand]:
        has_role, is_valid = self.well_formed
        return [
            Demand("roles", "", has_role, self.tool.source_of("roles")),
            Demand("schema", "", is_valid, self.tool.source_of("schema")),
            *self._rules("deny"),
            *self._needed_values(),
        ]

    @cached_property
    def asking(self) -> list[Demand]:
        return self._rules("approve")

    @cached_property
    def counted(self) -> list[Schema]:
        """What every call that reaches the limits passes."""
        return [ANY_CALL, *(demand.passes for demand in self.refusing)]

    @cached_property
    def admitted(self) -> list[Schema]:
        """What every call that is not refused passes."""
        fitting = [
            self._unless_exempt(limit, Clause(limit.sum, Test("lte", limit.max)))
            for limit in self.tool.limits
            if limit.sum and not limit.sum.is_list and limit.then == "deny" and not limit.shadow
        ]
        return [*self.counted, *fitting]

    def passes(self, owner: Rule | Limit) -> Schema:
        return passes_schema(owner.when, owner.unless, self._clause)

    def _rules(self, then: str) -> list[Demand]:
        rules = [rule for rule in self.tool.rules if rule.then == then and not rule.shadow]
        return [Demand("rule", rule.id, self.passes(rule), rule.source, rule) for rule in rules]

    def _needed_values(self) -> Iterator[Demand]:
        """A call that lacks what a limit or key counts by is denied."""
        tool, present = self.tool, Test("present", True)
        keys = {
            "idempotency": tool.idempotency.key if tool.idempotency else (),
            "concurrency": [tool.concurrency.per],
            "breaker": [tool.breaker and tool.breaker.per],
        }
        for key, paths in keys.items():
            for path in paths:
                if isinstance(path, ValuePath):
                    needed = self._clause(_of_each(path, present)).true
                    yield Demand("value", str(path), needed, tool.source_of(key))
        for limit in tool.limits:
            for read, test in ((limit.per, present), (limit.sum, Test("gte", 0))):
                if isinstance(read, ValuePath) and not limit.shadow:
                    needed = self._unless_exempt(limit, _of_each(read, test))
                    yield Demand("value", str(read), needed, limit.source)

    def _unless_exempt(self, limit: Limit, needed: Clause) -> Schema:
        return passes_schema(
            limit.when, AnyOf((needed, limit.unless)) if limit.unless else needed, self._clause
        )

    def _clause(self, clause: Clause) -> Truth:
        path, test = clause.path, clause.test
        if path == ROLES and is_item_test(clause):
            return lower(self._on_given_roles(clause))
        if test.name == "present" and needs_session_id(path):
            given = lower_clause(clause)
            return Truth({"allOf": [HAS_SESSION_ID, given.true]}, {"allOf": [HAS_SESSION_ID, given.false]})
        if test.name == "same_as" and test.operand < path:  # either way round it is one fact
            clause = Clause(test.operand, Test("same_as", path, test.ignore_case))
        paths = clause_paths(clause)
        if len(paths) == 1 and not path.is_list and list(self._filled_at(path)) == [path]:
            return self._with_defaults(clause)
        return lower_clause(Clause(self._free(clause.path), self._freed(clause.test)))

    def _on_given_roles(self, clause: Clause) -> Condition:
        """A role stands for all that it includes, so it settles the test if one of those does."""
        settling = clause.test.name != "each"
        including = inclusions(self.policy)
        roles = [
            r
            for r, has in including.items()
            if truth_of(clause, {"caller": {"roles": list(has)}}) is settling
        ]
        if not roles:
            return clause
        return AnyOf((clause, _has_one_of(roles))) if settling else AllOf((clause, Not(_has_one_of(roles))))

    def _with_defaults(self, clause: Clause) -> Truth:
        """Wherever the path breaks off, filling gives one value, and so one answer."""
        steps, fill = clause.path.steps, filler(self.tool.schema, [clause.path])
        assert fill is not None
        gaps: dict[bool | None, list[Schema]] = {True: [False], False: [False], None: []}
        for depth in range(1, len(steps)):
            document: dict[str, Any] = {}
            for step in reversed(steps[:depth]):
                document = {step: document}
            fill(document["args"])
            gap = at(steps[:depth], {"type": "object", "not": {"required": [steps[depth]]}})
            gaps[truth_of(clause, document)].append(gap)
        given, whole = lower_clause(clause), {"not": {"anyOf": [g for some in gaps.values() for g in some]}}
        return Truth(
            {"anyOf": [{"allOf": [given.true, whole]}, *gaps[True]]},
            {"anyOf": [{"allOf": [given.false, whole]}, *gaps[False]]},
        )

    def _filled_at(self, path: ValuePath) -> dict[ValuePath, list[Any]]:
        """The defaults that can change the value at this path."""
        if path.root == "args" and path not in self._filled:
            inside = {p: found for p, found in self.defaults.items() if path.holds(p)}
            self._filled[path] = inside | filled_defaults(self.tool.schema, [path])
        return self._filled.get(path, {})

    def _free(self, path: ValuePath) -> ValuePath:
        """The path, or a stand-in that is shared by the policies which fill or expand it alike."""
        changed_by: Any = list(self._filled_at(path).items())
        if path.overlaps(ROLES):
            changed_by = inclusions(self.policy)
        if not (changed_by and self._exact):
            return path
        self.has_free_values = True
        return ValuePath((f"{path.root} {_tag(changed_by)}", *path.steps[1:]))

    def _freed(self, test: Test) -> Test:
        if isinstance(test.operand, ValuePath):
            return Test(test.name, self._free(test.operand), test.ignore_case)
        if test.name in QUANTIFIERS:
            return Test(test.name, tuple(map(self._freed, test.operand)), test.ignore_case)
        return test


def _has_one_of(roles: Iterable[str]) -> Clause:
    return Clause(ROLES, Test("some", (Test("in", tuple(sorted(roles))),)))


def _of_each(path: ValuePath, test: Test) -> Clause:
    return Clause(path, Test("each", (test,)) if path.is_list else test)


def _bare(node: Any, prefix: str) -> Any:
    """The schema without its prose, and with a prefix on the names that it refers to."""
    if not isinstance(node, dict):
        return node
    bare = {}
    for key, value in node.items():
        if key in ONE_SCHEMA:
            bare[key] = _bare(value, prefix)
        elif key in SCHEMA_LISTS:
            bare[key] = [_bare(item, prefix) for item in value]
        elif key in SCHEMA_MAPS and key != "$defs":
            bare[key] = {name: _bare(item, prefix) for name, item in value.items()}
        elif key == "$ref":
            bare[key] = DEFS + prefix + value.removeprefix(DEFS)
        elif key not in _SILENT and not key.startswith("x-"):
            bare[key] = value
    return bare
