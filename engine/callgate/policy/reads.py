"""Which paths the parts of a policy read."""

from collections.abc import Iterator

from callgate.policy.model import Clause, Condition, Limit, Not, Policy, Rule, Test, Tool
from callgate.policy.paths import ValuePath


def clauses(condition: Condition | None) -> Iterator[Clause]:
    if isinstance(condition, Clause):
        yield condition
    elif isinstance(condition, Not):
        yield from clauses(condition.part)
    elif condition is not None:
        for part in condition.parts:
            yield from clauses(part)


def conditionals(tool: Tool) -> tuple[Rule | Limit, ...]:
    return (*tool.rules, *tool.limits)


def clauses_of(owner: Rule | Limit) -> list[Clause]:
    return [*clauses(owner.when), *clauses(owner.unless)]


def condition_paths(owner: Rule | Limit) -> Iterator[ValuePath]:
    return (path for clause in clauses_of(owner) for path in clause_paths(clause))


def clause_paths(clause: Clause) -> list[ValuePath]:
    """Its own path, then those that it is compared with."""
    return [clause.path, *_compared_paths(clause.test)]


def _compared_paths(test: Test) -> Iterator[ValuePath]:
    if isinstance(test.operand, ValuePath):
        yield test.operand
    elif test.name in ("each", "some"):
        for inner in test.operand:
            yield from _compared_paths(inner)


def find_session_reader(policy: Policy) -> tuple[str, ValuePath] | None:
    """The name of a tool that cannot be judged without a session id, and a path that it reads."""
    for name, tool in policy.tools.items():
        if paths := list(filter(needs_session_id, paths_read(tool))):
            return name, min(paths, key=str)
    return None


def key_paths(tool: Tool, *, shadow: bool = True) -> set[ValuePath]:
    """The paths that the tool's limits and keys count by."""
    keys: list[object] = [tool.concurrency.per, tool.breaker and tool.breaker.per]
    keys += [key for limit in tool.limits if shadow or not limit.shadow for key in (limit.per, limit.sum)]
    if tool.idempotency:
        keys += tool.idempotency.key
    return {key for key in keys if isinstance(key, ValuePath)}


def paths_read(tool: Tool, *, shadow: bool = True) -> set[ValuePath]:
    """Every path that the tool's rules, limits and keys read; with `shadow=False`, the enforced ones."""
    owners = [owner for owner in conditionals(tool) if shadow or not owner.shadow]
    paths = {path for owner in owners for path in condition_paths(owner)}
    return paths | key_paths(tool, shadow=shadow)


def needs_session_id(path: ValuePath) -> bool:
    """Whether `path` reads `session.called` or a remembered value, which a call with no session id lacks."""
    return path.root == "session" and path.steps[1] != "marks"
