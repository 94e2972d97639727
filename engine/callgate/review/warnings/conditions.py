"""Warnings about single tests: names that look like others, and values that cannot occur."""

import re
from collections.abc import Iterator
from typing import Any

from callgate.errors import Problem
from callgate.policy.case_folding import fold_case
from callgate.policy.hints import described, quoted, suggestion
from callgate.policy.model import Limit, Rule
from callgate.policy.paths import ValuePath
from callgate.policy.reads import condition_paths
from callgate.policy.schema.graph import Graph
from callgate.policy.vocabulary import SESSION_FACTS
from callgate.review.warnings.marks import find_unpaired_marks
from callgate.review.warnings.survey import Survey
from callgate.review.warnings.uses import EQUALITIES, Use, list_uses

_BUILT_IN = {
    **dict.fromkeys(["role", "roles"], "roles"),
    **dict.fromkeys(["tenant", "tenants", "tenantid"], "tenant"),
    **dict.fromkeys(["id", "callerid"], "id"),
}
_AS_PATH = re.compile(r"[${ ]*((args|caller|session)\.(\w+)[\w.\[\]*]*)[} ]*")
_TEMPLATE = re.compile(r"(?:\$|\{ *)(?:args|caller|session)\.\w")


def look_alikes(survey: Survey) -> Iterator[Problem]:
    yield from _attributes_for_built_ins(survey)
    yield from find_unpaired_marks(survey)
    tools = survey.policy.tools.values()
    facts = {name for tool in tools for name in tool.remember}.union(SESSION_FACTS)
    for use in list_uses(survey):
        for value in use.values:
            if not isinstance(value, str) or use.test.name in ("matches", "host_in"):
                continue
            if path := _path_meant(survey, use, value, facts):
                test = "one_of" if use.test.name in ("in", "not_in") else "same_as"
                cause = f"{quoted(value)} is compared as text, not read as a path"
                yield use.problem(survey, cause, f"to compare with that value, use {test}: {path}")
            elif _TEMPLATE.search(value):
                cause = f"{quoted(value)} is compared as text: nothing in it is filled in"
                yield use.problem(survey, cause, "compare whole values with same_as, or use a Python check")


def _attributes_for_built_ins(survey: Survey) -> Iterator[Problem]:
    for owner, _ in survey.owners:
        per = owner.per if isinstance(owner, Limit) else None
        for path in (*condition_paths(owner), per):
            if isinstance(path, ValuePath) and path.root == "caller":
                name = path.steps[1]
                if (meant := _BUILT_IN.get(re.sub("[-_]", "", name.lower()), name)) != name:
                    cause = (
                        f"{quoted(path)} is an attribute that the host must pass, not the caller's {meant}"
                    )
                    fix = f"did you mean caller.{meant}{': {has: ...}' * (meant == 'roles')}?"
                    yield survey.problem(survey.in_owner(owner, str(path)), cause, fix)


def _path_meant(survey: Survey, use: Use, value: str, facts: set[str]) -> str | None:
    """The path that the text spells, if it names something: `session.log` may well be a file."""
    if not (match := _AS_PATH.fullmatch(value)):
        return None
    path, root, name = match.groups()
    if root == "args":
        return path if any(name in survey.shape(tool).names for tool in use.tools) else None
    return path if root == "caller" or name in facts else None


def outside_enums(survey: Survey) -> Iterator[Problem]:
    return (problem for _, problem in strays(survey))


def strays(survey: Survey) -> Iterator[tuple[Rule | Limit, Problem]]:
    """Each operand that no enum lists, with its rule or limit."""
    for use in list_uses(survey):
        if use.path.root != "args" or use.test.name not in EQUALITIES:
            continue
        fold = fold_case if use.test.ignore_case else str
        for kind, json_type in ((str, "string"), (int, "integer")):
            allowed = _listed(survey, use, json_type)
            if allowed is None:
                continue
            names = [str(choice) for choice in allowed if type(choice) in (kind, float)]
            folded = set(map(fold, names))
            for value in use.values:
                if type(value) is not kind or fold(str(value)) in folded or value in allowed:
                    continue
                cause = f"the schema never lets {quoted(ValuePath(use.steps))} be {described(value)}"
                fix = suggestion(str(value), names) or "add it to the enum"
                yield use.owner, use.problem(survey, cause, fix)


def _listed(survey: Survey, use: Use, kind: str) -> list[Any] | None:
    """All that the tools' enums allow there, or None if some tool has no enum."""
    allowed: list[Any] = []
    for tool in use.tools:
        if (shape := survey.shape(tool).at(use.steps[1:])) is None:
            continue
        nodes = [
            node for node in Graph(tool.schema).sure(shape.sure, kind) if {"enum", "const"} & node.keys()
        ]
        if not nodes:
            return None
        allowed += [nodes[0]["const"]] if "const" in nodes[0] else nodes[0]["enum"]
    return allowed
