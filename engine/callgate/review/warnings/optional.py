"""Warnings about arguments that the policy reads, and that a valid call need not have."""

from collections.abc import Iterator

from callgate.checks.defaults import filler
from callgate.errors import Problem
from callgate.policy.hints import quoted
from callgate.policy.model import AllOf, Clause, Limit, Rule, Test, Tool
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.reads import clauses, condition_paths
from callgate.policy.vocabulary import ANY_TYPE
from callgate.review.warnings.questions import can_fire
from callgate.review.warnings.survey import Survey, label

_UNDECLARED = "is not an argument of"
_FIXES = {
    _UNDECLARED: "leave that tool out with 'tools'",
    "is optional in": "require it, or give it a default",
    "may be null in": "rule out null in the schema",
}


def optional_arguments(survey: Survey) -> Iterator[Problem]:
    for owner, tools in survey.owners:
        effect = "fires" if isinstance(owner, Rule) else "counts the call"
        for path in dict.fromkeys(condition_paths(owner)):
            if found := _first_gap(survey, owner, tools, path):
                cause = f"{found[0]}, and without it {label(owner)} {effect}"
                fix = f"{found[1]}, or say what its absence means with a 'present' test"
                yield survey.problem(survey.in_owner(owner, str(path)), cause, fix)
    for limit, tools in survey.limits:
        for key, read in (("sum", limit.sum), ("per", limit.per)):
            if isinstance(read, ValuePath) and (found := _first_gap(survey, limit, tools, read)):
                cause = f"{found[0]}, and without it the limit's '{key}' denies the call"
                fix = f"{found[1]}, or add when: {{{read}: {{present: true}}}}"
                yield survey.problem(survey.in_owner(limit, key), cause, fix)
    for tool in survey.policy.tools.values():
        yield from _keys(survey, tool)


def _keys(survey: Survey, tool: Tool) -> Iterator[Problem]:
    reads = [("concurrency", tool.concurrency.per), ("breaker", tool.breaker.per if tool.breaker else None)]
    reads += [("idempotency", path) for path in (tool.idempotency.key if tool.idempotency else ())]
    for key, path in reads:
        if isinstance(path, ValuePath) and (gap := _gap(survey, tool, path)):
            cause = f"{quoted(gap[0])} {gap[1]} {quoted(tool.name)}, and without it '{key}' denies the call"
            yield survey.problem(tool.source_of(key), cause, _FIXES[gap[1]])


def _first_gap(
    survey: Survey, owner: Rule | Limit, tools: list[Tool], path: ValuePath
) -> tuple[str, str] | None:
    """The cause and the fix for the first tool in which the path's absence counts against a call."""
    asked = [c.path.steps for c in (*clauses(owner.when), *clauses(owner.unless)) if c.test.name == "present"]
    for tool in tools:
        if (gap := _gap(survey, tool, path, asked)) and _applies_without(survey, owner, tool, gap[0]):
            return f"{quoted(gap[0])} {gap[1]} {quoted(tool.name)}", _FIXES[gap[1]]
    return None


def _gap(
    survey: Survey, tool: Tool, path: ValuePath, asked: list[tuple[str, ...]] | None = None
) -> tuple[ValuePath, str] | None:
    """The first place along the path that can be empty, and why, less those that `present` tests reach."""
    if path.root != "args":
        return None
    parent = survey.shape(tool)
    for length, step in enumerate(path.steps[1:], 2):
        here, shape = ValuePath(path.steps[:length]), parent.at([step])
        is_asked = any(steps[:length] == here.steps for steps in asked or ())
        if shape is None:
            return None if is_asked else (here, _UNDECLARED)
        if not is_asked:
            has_default = shape.default is not None and filler(tool.schema, [here]) is not None
            if step != EVERY and step not in parent.required and not has_default:
                return here, "is optional in"
            if "null" in shape.types and shape.types != ANY_TYPE:
                return here, "may be null in"
        parent = shape
    return None


def _applies_without(survey: Survey, owner: Rule | Limit, tool: Tool, path: ValuePath) -> bool:
    """False where the other tests pick out calls that have the value, such as one branch of a union."""
    if path.is_list:
        return True
    absent = Clause(path, Test("present", False))
    when = AllOf((absent, owner.when)) if owner.when else absent
    probe = Rule(id="", when=when, unless=owner.unless, then="deny", source=owner.source)
    return can_fire(survey.meaning(tool), probe) is not False
