"""Questions about one tool. False is a proof, and None is no answer."""

from callgate.checks.lowering import Schema
from callgate.policy.model import Rule
from callgate.review.meaning import ANY_CALL, Meaning
from callgate.review.proof import satisfiable
from callgate.review.proof.algebra import has_value


def can_pass(meaning: Meaning) -> bool | None:
    """Whether some call runs, or is put up for approval."""
    return _holds_a_call(meaning.admitted, [], meaning)


def can_fire(meaning: Meaning, rule: Rule) -> bool | None:
    """Whether the rule fires for some call that the tool's roles and schema allow."""
    return _holds_a_call([ANY_CALL, *meaning.well_formed], [meaning.passes(rule)], meaning)


def _holds_a_call(every: list[Schema], none: list[Schema], meaning: Meaning) -> bool | None:
    """The answer is nearly always yes, which the algebra finds sooner than an example can be built."""
    return has_value(every, none, meaning.definitions) or satisfiable(every, none, meaning.definitions)
