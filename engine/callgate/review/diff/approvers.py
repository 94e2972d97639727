"""Who may approve. None stands for the caller's own human."""

from callgate.policy.hints import either
from callgate.policy.model import Rule
from callgate.review.meaning import Meaning

Approvers = frozenset[str] | None


def approvers_of(meaning: Meaning, rule: Rule | None = None) -> Approvers:
    named = (rule and rule.approvers) or meaning.tool.approvers.roles
    return meaning.policy.holders(named) if named else None


def is_as_strict(one: Approvers, other: Approvers) -> bool:
    """Whether whoever may approve under `one` may under `other`. A role never replaces the caller's human."""
    return one is other if one is None or other is None else one <= other


def approvers_text(approvers: Approvers) -> str:
    return either(sorted(approvers)) if approvers else "the caller's own human"
