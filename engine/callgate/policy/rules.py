"""Reads rules and limits, and the selectors that give the top-level ones their tools."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from callgate.policy.conditions import Conditions
from callgate.policy.grammar import RETRY_CLASSES
from callgate.policy.hints import quoted, suggestion
from callgate.policy.limit_keys import compute_id_key, limit_key
from callgate.policy.model import Condition, Limit, Rule, Scope
from callgate.policy.paths import ValuePath
from callgate.policy.reader import Fields
from callgate.policy.vocabulary import NUMBERS, Vocabulary, type_words


class Selection(NamedTuple):
    """Tools, and the selector that chose them. A faulty selector chooses none."""

    tools: Sequence[str]
    names: Sequence[str]
    retry: Sequence[str] = ()
    excepted: Sequence[str] = ()


def select(vocabulary: Vocabulary, owner: Fields, classes: dict[str, str | None]) -> Selection:
    """`classes` is each tool's retry class, or None where that is faulty."""
    selector = owner.get("tools", Fields(owner.node))
    names, retry = selector.get("names", ["*"]), selector.get("retry", [])
    problems = len(vocabulary.reader.problems)
    for index, name in enumerate(retry):
        if name not in RETRY_CLASSES:
            cause = f"unknown retry class {quoted(name)}"
            vocabulary.reader.report(selector.node["retry"], index, cause, suggestion(name, RETRY_CLASSES))
    chosen = _matching(vocabulary, selector, "names") if "names" in selector else set(classes)
    chosen -= _matching(vocabulary, selector, "except")
    tools = [tool for tool in sorted(chosen) if not retry or classes[tool] in (None, *retry)]
    faulty = selector.faulty or "tools" in owner.faulty or len(vocabulary.reader.problems) > problems
    if faulty or not vocabulary.complete:
        tools = []
    elif not tools:
        vocabulary.report(owner.node, "tools", "this selects no tool", "widen it, or remove it")
    return Selection(tools, names, retry, selector.get("except", ()))


def _matching(vocabulary: Vocabulary, selector: Fields, key: str) -> set[str]:
    tools, matched = vocabulary.schemas, set()
    for index, glob in enumerate(selector.get(key, ())):
        found = [glob] if glob in tools else [tool for tool in tools if fnmatchcase(tool, glob)]
        if not found and vocabulary.complete:
            cause = f"no tool matches {quoted(glob)}"
            vocabulary.reader.report(selector.node[key], index, cause, suggestion(glob, tools))
        matched.update(found)
    return matched


def _conditions(vocabulary: Vocabulary, fields: Fields, tools: Sequence[str]) -> list[Condition | None]:
    conditions = Conditions(vocabulary, tools)
    return [conditions.read(fields[key]) if key in fields else None for key in ("when", "unless")]


def read_rule(vocabulary: Vocabulary, fields: Fields, tools: Sequence[str]) -> Rule:
    when, unless = _conditions(vocabulary, fields, tools)
    if "approvers" in fields and fields.get("then") == "deny":
        fix = "write then: approve, or remove it"
        vocabulary.report(fields.node, "approvers", "a rule that denies has no approvers", fix, at_key=True)
    return Rule(
        id=fields.get("id", ""),
        when=when,
        unless=unless,
        then=fields.get("then", "deny"),
        message=fields.get("message"),
        approvers=vocabulary.roles.read_list(fields, "approvers"),
        shadow=fields.get("mode") == "shadow",
        source=fields.node.source(),
    )


def read_limit(vocabulary: Vocabulary, fields: Fields, selection: Selection, owner: str = "") -> Limit:
    """`owner` is the name of the tool that declares the limit, or "" for a top-level limit."""
    tools, *selector = selection
    when, unless = _conditions(vocabulary, fields, tools)
    per, total, every = fields.get("per", "caller"), fields.get("sum"), fields.get("every", 0)
    vet_scope(vocabulary, fields, tools)
    if total:
        _vet_sum(vocabulary, fields, tools)
    elif isinstance(fields.get("max"), float) and not fields.mentions("sum"):
        vocabulary.report(fields.node, "max", "a number of calls must be whole", "round it, or add a 'sum'")
    limit_id = fields.get("id")
    return Limit(
        key=limit_key(selector, per, total, every, when, unless),
        id=limit_id,
        id_key=None if limit_id is None else compute_id_key(limit_id, owner, per, total),
        tools=frozenset(tools),
        max=fields.get("max", 0),
        every=every,
        per=per,
        sum=total,
        when=when,
        unless=unless,
        then=fields.get("then", "deny"),
        shadow=fields.get("mode") == "shadow",
        source=fields.node.source(),
    )


def _one_by_one(tools: Sequence[str]) -> list[list[str]]:
    """For a path that must fit every tool. With no tool, it is still vetted as a path."""
    return [[tool] for tool in tools] or [[]]


def vet_scope(vocabulary: Vocabulary, fields: Fields, tools: Sequence[str]) -> None:
    per: Scope = fields.get("per", "all")
    if not isinstance(per, ValuePath):
        return
    if per.is_list:
        vocabulary.report(fields.node, "per", "'per' needs one value, not a list", "use a path without [*]")
    for tool in _one_by_one(tools):
        if not vocabulary.vet_path(fields.node, "per", per, tool):
            return


def _vet_sum(vocabulary: Vocabulary, fields: Fields, tools: Sequence[str]) -> None:
    path = fields["sum"]
    for tool in _one_by_one(tools):
        if not vocabulary.vet_path(fields.node, "sum", path, tool, ["args"]):
            return
        if not (types := vocabulary.types(path.steps, tool)) & NUMBERS:
            cause = f"'sum' adds numbers, but {quoted(path)} of {quoted(tool[0])} is {type_words(types)}"
            fix = f"its items are {path}[*]" if "array" in types else "name an argument that is a number"
            vocabulary.report(fields.node, "sum", cause, fix)
