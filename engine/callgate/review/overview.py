"""A policy at a glance: who may call each tool, and under which rules and limits."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from callgate.checks.refusal import duration
from callgate.policy.hints import either
from callgate.policy.model import ANYONE, Policy, Tool
from callgate.review.wording import rule_text, scope_text

HEADINGS = ("Tool", "Who may call", "Rules and limits")

_CLASSES = {"read_only": "read-only", "idempotent": "idempotent", "side_effecting": "side effect"}
_PAST_REPEAT = {"deny": "", "approve": ", then ask for approval", "fallback": ", then the fallback"}


class Row(NamedTuple):
    """The lines of each cell. They hold policy text, so escape them for output."""

    tool: list[str]
    callers: list[str]
    terms: list[str]


def overview(policy: Policy, roles: Collection[str] = ()) -> list[Row]:
    """A row for each tool; with `roles`, for those that a caller who has them may call."""
    held = {ANYONE}.union(*(policy.roles.get(role, {role}) for role in roles))
    return [
        Row(
            [tool.name, f"({_CLASSES[tool.retry.kind]})"],
            _holders(policy, tool.roles),
            [*_terms(policy, tool)],
        )
        for tool in policy.tools.values()
        if not roles or held & tool.roles
    ]


def session_text(policy: Policy) -> str:
    return f"A session may make {policy.session.max_calls} calls in {duration(policy.session.every)}."


def _holders(policy: Policy, roles: frozenset[str]) -> list[str]:
    """These roles, and those that include one of them."""
    if ANYONE in roles:
        return ["(anyone)"]
    return sorted(policy.holders(roles)) or ["(no one)"]


def _terms(policy: Policy, tool: Tool) -> Iterator[str]:
    for rule in tool.rules:
        yield f"{rule.id}: {rule_text(rule)}"
    for check in tool.checks:
        yield f"must pass the Python check {check.use}"
    for limit in tool.limits:
        others = len(limit.tools) - 1
        shared = either(sorted(limit.tools - {tool.name})) if 0 < others <= 3 else f"{others} other tools"
        label = f"{limit.id}: " if limit.id else ""
        yield label + rule_text(limit) + f"; calls of {shared} count too" * (others > 0)
    if tool.idempotency:
        key = " and ".join(map(str, tool.idempotency.key))
        yield f"once for each {key} in {duration(tool.idempotency.ttl)}"
    repeat = tool.repeat
    runs = f"{repeat.max} identical run{'s' * (repeat.max != 1)} in {duration(repeat.within)} per session"
    ignored = f", ignoring {' and '.join(map(str, repeat.ignore))}" if repeat.ignore else ""
    yield runs + ignored + _PAST_REPEAT[repeat.then]
    slots = tool.concurrency
    yield f"{slots.max} at once {scope_text(slots.per)}; timeout {duration(tool.timeout)}"
    if breaker := tool.breaker:
        failures = f"{breaker.failures} failure{'s' * (breaker.failures != 1)} in {duration(breaker.within)}"
        yield f"paused for {duration(breaker.cooldown)} after {failures} {scope_text(breaker.per)}"
    if tool.marks:
        yield f"marks the session {' and '.join(sorted(tool.marks))}"
    thens = [rule.then for rule in tool.rules if not rule.approvers] + [limit.then for limit in tool.limits]
    if "approve" in (*thens, repeat.then):
        roles = tool.approvers.roles
        yield "approved by " + (either(_holders(policy, roles)) if roles else "the caller's own human")
