"""Names a limit's state. Stores keep these names, so a change here resets every running limit."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from callgate.policy.model import AllOf, AnyOf, Clause, Condition, Not, Scope, Test
from callgate.policy.paths import ValuePath


def limit_key(
    selector: Iterable[Iterable[str]],
    per: Scope,
    total: ValuePath | None,
    every: float,
    when: Condition | None,
    unless: Condition | None,
) -> str:
    """`selector` is the names, retry classes and exceptions, as written."""
    tools = [sorted(set(part)) for part in selector]
    parts = [tools, str(per), str(total or ""), float(every), _form(when), _form(unless)]
    return _compute_digest(parts)


def compute_id_key(limit_id: str, owner: str, per: Scope, total: ValuePath | None) -> str:
    """`owner` is the name of the tool that declares the limit, or "" for a top-level limit."""
    return _compute_digest([limit_id, owner, str(per), str(total or "")])


def _compute_digest(parts: list[Any]) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _form(part: Any) -> Any:
    """Plain data in which the order of tests, clauses and listed values makes no difference."""
    match part:
        case AllOf(parts) | AnyOf(parts):
            return ["all" if isinstance(part, AllOf) else "any", _form(parts)]
        case Not(inner):
            return ["not", _form(inner)]
        case Clause(path, Test() as test):
            return [str(path), _form(test)]
        case Test(name, operand, ignore_case):
            return [name, _form(operand), ignore_case]
        case tuple():
            return sorted(map(_form, part), key=json.dumps)
    return str(part) if isinstance(part, ValuePath) else json.dumps(part, sort_keys=True)
