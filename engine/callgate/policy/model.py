"""The effective policy: defaults, anchors, includes, `$ref` files and top-level rules all applied.

Durations are in seconds. Every value is plain JSON data or one of these frozen classes.
"""

from typing import Any, Literal

from msgspec import Struct

from callgate.errors import Source
from callgate.policy.paths import ValuePath

ANYONE = "*"

type RetryClass = Literal["read_only", "idempotent", "side_effecting"]
type Scope = Literal["session", "caller", "tenant", "all"] | ValuePath


class Test(Struct, frozen=True):
    """One test of a value, such as `gt: 500`.

    The operand is a tuple for `in`, `not_in`, `under` and `host_in`, a `ValuePath` for `same_as` and
    `one_of`, a tuple of tests for `each` and `some`, and otherwise the value as written.
    """

    name: str
    operand: Any
    ignore_case: bool = False


class Clause(Struct, frozen=True):
    path: ValuePath
    test: Test


class AllOf(Struct, frozen=True, tag=True):
    parts: tuple[Condition, ...]


class AnyOf(Struct, frozen=True, tag=True):
    parts: tuple[Condition, ...]


class Not(Struct, frozen=True, tag=True):
    part: Condition


type Condition = Clause | AllOf | AnyOf | Not


class Rule(Struct, frozen=True, kw_only=True):
    id: str
    when: Condition | None = None
    unless: Condition | None = None
    then: Literal["deny", "approve"]
    message: str | None = None
    approvers: frozenset[str] | None = None  # None: the tool's
    shadow: bool = False
    source: Source


class Limit(Struct, frozen=True, kw_only=True):
    key: str  # names its state in a store: a digest of its tool selector, per, sum, every and conditions
    id: str | None = None
    id_key: str | None = None  # replaces `key` if there is an id: a digest of id, owning tool, per and sum
    tools: frozenset[str]
    max: int | float
    every: float
    per: Scope = "caller"
    sum: ValuePath | None = None
    when: Condition | None = None
    unless: Condition | None = None
    then: Literal["deny", "approve"] = "deny"
    shadow: bool = False
    source: Source


class Retry(Struct, frozen=True, kw_only=True):
    kind: RetryClass
    attempts: int = 3  # always 1 for a side effect
    attempt_timeout: float | None = None
    unknown_for: float | None = None


class Repeat(Struct, frozen=True, kw_only=True):
    max: int
    within: float = 600
    ignore: tuple[ValuePath, ...] = ()
    reset: bool
    then: Literal["deny", "approve", "fallback"] = "deny"


class Concurrency(Struct, frozen=True, kw_only=True):
    max: int
    per: Scope = "all"
    wait: float = 2


class Approvers(Struct, frozen=True, kw_only=True):
    roles: frozenset[str] | None = None  # None: the caller's own human confirms
    ttl: float = 900


class Idempotency(Struct, frozen=True, kw_only=True):
    key: tuple[ValuePath, ...]
    ttl: float = 86400


class Breaker(Struct, frozen=True, kw_only=True):
    failures: int
    within: float = 60
    cooldown: float = 30
    per: Scope = "tenant"


class Fallback(Struct, frozen=True):
    value: Any


class PythonCheck(Struct, frozen=True, kw_only=True):
    use: str
    options: dict[str, Any]
    source: Source


class Output(Struct, frozen=True, kw_only=True):
    redact: frozenset[str] = frozenset()
    patterns: tuple[str, ...] = ()
    max_size: int | None = None  # bytes


class Tool(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    schema: dict[str, Any]  # linked: self-contained 2020-12, not yet closed
    roles: frozenset[str]
    retry: Retry
    repeat: Repeat
    timeout: float = 30
    concurrency: Concurrency = Concurrency(max=32, per="caller")
    rules: tuple[Rule, ...] = ()  # its own, then the top-level ones that select it
    limits: tuple[Limit, ...] = ()  # likewise
    approvers: Approvers = Approvers()
    idempotency: Idempotency | None = None
    breaker: Breaker | None = None
    fallback: Fallback | None = None
    marks: frozenset[str] = frozenset()
    remember: dict[str, ValuePath] = {}
    checks: tuple[PythonCheck, ...] = ()
    coerce: bool = False
    output: Output | None = None
    audit_show: tuple[ValuePath, ...] = ()
    source: Source
    sources: dict[str, Source] = {}  # where each key that the tool, or its defaults, spells out stands

    @property
    def side_effecting(self) -> bool:
        return self.retry.kind == "side_effecting"

    @property
    def asks(self) -> list[frozenset[str] | None]:
        """For each thing that can ask for approval, its own approvers; None for the tool's."""
        named = [rule.approvers for rule in self.rules if rule.then == "approve" and not rule.shadow]
        named += [None for limit in self.limits if limit.then == "approve" and not limit.shadow]
        return [*named, None] if self.repeat.then == "approve" else named

    def source_of(self, key: str) -> Source:
        return self.sources.get(key, self.source)


class Session(Struct, frozen=True, kw_only=True):
    max_calls: int = 1000
    every: float = 3600
    max_failures: int = 3
    idle: float = 30 * 86400
    source: Source | None = None


class Policy(Struct, frozen=True, kw_only=True):
    tools: dict[str, Tool]
    roles: dict[str, frozenset[str]]  # each declared role, with itself and all that it includes
    role_sources: dict[str, Source] = {}
    session: Session = Session()
    files: tuple[str, ...]  # every file read, schemas included
    digest: str  # of those files' text

    def holders(self, roles: frozenset[str]) -> frozenset[str]:
        """These roles, and those that include one of them."""
        return roles | {role for role, has in self.roles.items() if not has.isdisjoint(roles)}
