"""Conditions, rules and limits in plain words. The words hold policy text, so escape them for output."""

import json
from typing import Any

from callgate.checks.refusal import duration
from callgate.policy.hints import either
from callgate.policy.model import AllOf, Clause, Condition, Limit, Not, Rule, Scope, Test
from callgate.policy.paths import ValuePath

_VERBS = {
    "eq": "is",
    "ne": "is not",
    "in": "is",
    "not_in": "is not",
    "gt": "is over",
    "gte": "is at least",
    "lt": "is under",
    "lte": "is at most",
    "matches": "matches",
    "starts_with": "starts with",
    "ends_with": "ends with",
    "has": "has",
    "same_as": "equals",
    "one_of": "is one of",
    "under": "is a path under",
    "host_in": "is a URL on",
    "each": "is a list where every item",
    "some": "is a list where some item",
}


def condition_text(condition: Condition) -> str:
    """As in `args.amount is over 500 and caller.roles has "manager"`."""
    if isinstance(condition, Clause):
        return f"{condition.path} {_test_text(condition.test)}"
    if isinstance(condition, Not):
        return f"not ({condition_text(condition.part)})"
    return (" and " if isinstance(condition, AllOf) else " or ").join(map(_grouped, condition.parts))


def rule_text(owner: Rule | Limit) -> str:
    """As in `deny when args.amount is over 500`, or `at most 10 calls in 1m per caller`. It omits the id."""
    conditions = {"when": owner.when, "unless": owner.unless}
    applies = ", ".join(f"{word} {condition_text(part)}" for word, part in conditions.items() if part)
    if isinstance(owner, Limit):
        what = f"{owner.max} of {owner.sum}" if owner.sum else f"{owner.max} call{'s' * (owner.max != 1)}"
        words = f"at most {what} in {duration(owner.every)} {scope_text(owner.per)} {applies}".rstrip()
        words += ", then ask for approval" if owner.then == "approve" else ""
    else:
        asked = f"{either(sorted(owner.approvers))} " if owner.approvers else ""
        action = "deny" if owner.then == "deny" else f"ask {asked}for approval"
        words = f"{action} {applies}" if applies else f"always {action}"
    return f"{words} (shadow: only logged)" if owner.shadow else words


def scope_text(scope: Scope) -> str:
    return "overall" if scope == "all" else f"per {scope}"


def _grouped(condition: Condition) -> str:
    words = condition_text(condition)
    return words if isinstance(condition, Clause | Not) or len(condition.parts) == 1 else f"({words})"


def _test_text(test: Test) -> str:
    if test.name == "present":
        return "is present" if test.operand else "is absent"
    if test.name in ("each", "some"):
        inner = " and ".join(map(_test_text, test.operand))
        return f"{_VERBS[test.name]} {f'({inner})' if len(test.operand) > 1 else inner}"
    if test.name == "matches":
        operand = f"/{test.operand}/"
    elif isinstance(test.operand, tuple):
        operand = either(map(_value_text, test.operand))
    else:
        operand = _value_text(test.operand)
    return f"{_VERBS[test.name]} {operand}{' (ignoring case)' * test.ignore_case}"


def _value_text(value: Any) -> str:
    return str(value) if isinstance(value, ValuePath) else json.dumps(value, ensure_ascii=False)
