"""What a valid policy probably does not mean."""

from collections.abc import Iterator

from callgate.errors import Problem
from callgate.policy.hints import quoted
from callgate.policy.model import Policy
from callgate.review.warnings import conditions, loose_matches, optional, schemas
from callgate.review.warnings.questions import can_fire, can_pass
from callgate.review.warnings.survey import Survey, always_fires, label


def _never_fires(survey: Survey) -> Iterator[Problem]:
    explained = {owner.source for owner, _ in conditions.strays(survey)}  # by a warning that says more
    for rule, tools in survey.rules:
        if rule.source in explained or always_fires(rule):
            continue
        callable_tools = [tool for tool in tools if tool.roles]
        if callable_tools and all(can_fire(survey.meaning(tool), rule) is False for tool in callable_tools):
            cause = f"{label(rule)} can never fire: no call that the schema and roles allow meets it"
            yield survey.problem(rule.source, cause, "correct its conditions, or remove it")


def _never_passes(survey: Survey) -> Iterator[Problem]:
    for tool in survey.policy.tools.values():
        switched_off = not tool.roles or any(
            rule.then == "deny" and always_fires(rule) for rule in tool.rules
        )
        if not switched_off and can_pass(survey.meaning(tool)) is False:
            cause = f"no call can pass {quoted(tool.name)}: its schema, roles and rules leave none"
            yield survey.problem(tool.source, cause, "loosen one of them, or write roles: [] if it is meant")


_FINDERS = {
    "never-fires": _never_fires,
    "never-passes": _never_passes,
    "unanchored-pattern": schemas.unanchored_patterns,
    "unanchored-match": loose_matches.find_loose_matches,
    "optional-argument": optional.optional_arguments,
    "free-text": schemas.free_text,
    "unknown-format": schemas.unknown_formats,
    "look-alike": conditions.look_alikes,
    "outside-enum": conditions.outside_enums,
}


def find_warnings(policy: Policy) -> dict[Problem, str]:
    """Each warning with its kind, in file order. What several tools share is reported once."""
    survey = Survey(policy)
    return dict(sorted((problem, kind) for kind, find in _FINDERS.items() for problem in find(survey)))
