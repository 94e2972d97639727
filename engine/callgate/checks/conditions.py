"""Compile the `when` and `unless` of a rule or limit into one quick function."""

from collections.abc import Callable
from typing import Any, Final

from callgate.checks.facts import Facts
from callgate.checks.lowering import passes_schema
from callgate.policy.model import Clause, Condition, Not, Test
from callgate.policy.reads import needs_session_id
from callgate.policy.schema import compile_schema

type Document = dict[str, Any]
"""`{args, caller, session}` as plain JSON data. The caller is `{id, tenant, roles, **attrs}`."""

SESSIONLESS: Final = "sessionless"
"""A key that the document of a call with no session id has."""

_MAX_CACHED: Final = 4096
_compiled: dict[str, Callable[[Document], bool]] = {}


def compile_passes(when: Condition | None, unless: Condition | None) -> Callable[[Document], bool]:
    """A function that is true where the rule does not fire. What is unknown counts against the call."""
    key = repr((when, unless))  # the conditions themselves would not do: to Python, `eq: true` equals `eq: 1`
    passes = _compiled.get(key)
    if passes is None:
        if len(_compiled) >= _MAX_CACHED:
            _compiled.clear()
        passes = _compiled[key] = _compile_for_any_session(when, unless)
    return passes


def _compile_for_any_session(when: Condition | None, unless: Condition | None) -> Callable[[Document], bool]:
    passes = _compile(when, unless)
    sessionless = [condition and _make_presence_unknown(condition) for condition in (when, unless)]
    if sessionless == [when, unless]:
        return passes
    passes_sessionless = _compile(*sessionless)
    return lambda document: (passes_sessionless if SESSIONLESS in document else passes)(document)


def _make_presence_unknown(condition: Condition) -> Condition:
    """Without a session id a remembered value is absent, which makes every other test of it unknown."""
    if isinstance(condition, Not):
        return Not(_make_presence_unknown(condition.part))
    if not isinstance(condition, Clause):
        return type(condition)(tuple(map(_make_presence_unknown, condition.parts)))
    if condition.test.name == "present" and needs_session_id(condition.path):
        return Clause(condition.path, Test("eq", ""))
    return condition


def _compile(when: Condition | None, unless: Condition | None) -> Callable[[Document], bool]:
    is_valid = compile_schema(passes_schema(when, unless)).is_valid
    facts = Facts((when, unless))
    if not facts:
        return is_valid
    return lambda document: is_valid(facts.added_to(document))
