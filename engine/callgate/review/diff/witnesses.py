"""Example calls: drawn from a gap, and kept only if the two engines really answer them differently."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec.structs import replace

from callgate.admission import facts
from callgate.admission.session import session_key
from callgate.calls import Call, Caller
from callgate.checks.facts import FOLDED_PATH, fact_name, inner_tests, needs_mirror
from callgate.checks.lowering import Schema
from callgate.engine import Engine
from callgate.plain import to_json, to_plain
from callgate.policy.model import Test
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.places import fold_path
from callgate.policy.reads import clauses_of, conditionals, paths_read
from callgate.review.diff.changes import Example
from callgate.review.diff.gaps import Gap
from callgate.review.meaning import HAS_SESSION_ID, Meaning, at
from callgate.review.proof import examples
from callgate.state.plan import put
from callgate.state.urls import open_store

_TRIES = 12  # documents, for each kind of caller and session
_PROGRESS = {"ok": 2, "approval_required": 1}
_SESSION = "example"  # without a session id, session.called and remembered values are unknown
_NEW_SESSION: dict[str, Any] = {"marks": [], "called": []}


class Witnesses:
    def __init__(self, old: Meaning | None, new: Meaning | None) -> None:
        self._sides = old, new
        self._tools = [side.tool for side in self._sides if side]

    def find(self, gap: Gap, is_wider: bool) -> tuple[bool, Example | None]:
        """Whether a call was seen to differ, and that call if its session needs no more than marks."""
        for document in self._documents(gap.as_written()):
            caller, arguments, session = self._caller(document), document["args"], document["session"]
            before, after = (self._code(engine, caller, arguments, session) for engine in self._engines)
            gain = _PROGRESS.get(after, 0) - _PROGRESS.get(before, 0)
            if gain > 0 if is_wider else gain < 0:
                example = Example(caller, arguments, before, after, tuple(session["marks"]))
                return True, example if session | {"marks": []} == _NEW_SESSION else None
        return False, None

    def _documents(self, gap: Gap) -> Iterator[dict[str, Any]]:
        one_role = at(["caller", "roles"], {"maxItems": 1})
        is_new = at(["session"], {"const": _NEW_SESSION})
        is_marked = at(["session"], {"maxProperties": 2, "properties": {"called": {"const": []}}})
        # What an unasked call passes, so that an example is not refused for a second reason.
        plain = [ask.passes for ask in gap.better.asking]
        if gap.worse and gap.demand and gap.kind == "refusal":
            plain += [other.passes for other in gap.worse.refusing if other.passes != gap.demand.passes]
        wishes: list[list[Schema]] = [
            [one_role, is_new, *plain],
            [one_role, is_new],
            [is_new],
            [one_role, is_marked, HAS_SESSION_ID],
            [HAS_SESSION_ID],
            [],
        ]
        for wished in wishes:
            for found in islice(examples([*wished, *gap.passed], gap.failed, gap.definitions), _TRIES):
                yield (document := self._realised(to_plain(found), keeps_text=False))
                if (other := self._realised(to_plain(found), keeps_text=True)) != document:
                    yield other

    def _realised(self, document: dict[str, Any], *, keeps_text: bool) -> dict[str, Any]:
        """With values that have the facts which the generator chose freely.

        With `keeps_text`, a path or URL ends as the generated text did, since other tests may read it.
        """
        chosen = document.get("facts")
        found = (
            clause for tool in self._tools for owner in conditionals(tool) for clause in clauses_of(owner)
        )
        for clause in filter(needs_mirror, found) if isinstance(chosen, dict) else ():
            path, test = clause.path, clause.test
            if test.name == "same_as" and test.operand < path:
                path, test = test.operand, Test("same_as", path, test.ignore_case)
            value = _having(document["facts"].get(str(path)), test, path.read(document), document, keeps_text)
            if value is not None:
                _write(document, path.steps, value)
        return document

    def _caller(self, document: dict[str, Any]) -> dict[str, Any]:
        read = {path.steps[1] for path in self._paths if path.root == "caller" and len(path.steps) > 1}
        given = {name: value for name, value in document["caller"].items() if name in read | {"roles"}}
        return {
            "id": given.pop("id", "someone"),
            "roles": given.pop("roles"),
            "tenant": given.pop("tenant", None),
            "attrs": given,
        }

    @cached_property
    def _paths(self) -> set[ValuePath]:
        return {path for tool in self._tools for path in paths_read(tool)}

    @cached_property
    def _engines(self) -> list[Engine | None]:
        """Each with this tool alone. Python checks are taken to pass."""
        checks = {check.use: lambda *_, **__: True for tool in self._tools for check in tool.checks}
        policies = [
            replace(side.policy, tools={side.tool.name: side.tool}) if side else None for side in self._sides
        ]
        return [
            Engine(policy, store="memory://", checks=checks, audit=False) if policy else None
            for policy in policies
        ]

    def _code(self, engine: Engine | None, who: dict[str, Any], arguments: Any, session: Any) -> str:
        if engine is None:
            return "unknown_tool"
        caller, store = Caller(**who), open_store("memory://", None)
        session_id = _SESSION if "called" in session else None
        session = {"called": [], **session}
        store.apply([put(facts.GROUP + session_key(caller, session_id), "facts", 60, "given", session)], "")
        call = Call(self._tools[0].name, to_json(arguments), session=session_id)
        return engine.fresh(store=store).preview(call, caller).code


def _having(mirror: Any, test: Test, value: Any, document: dict[str, Any], keeps_text: bool) -> Any:
    """A value, near the given one, whose mirror says this of the test. It may set the value compared with."""
    name = fact_name(test)
    fact = mirror.get(name or "value") if isinstance(mirror, dict) else None
    if name == "path" and isinstance(mirror, dict):
        fact = _complete_path(fact, mirror.get(FOLDED_PATH))
    if fact is None:
        return value
    if name == "items" and isinstance(fact, list):
        items = value if isinstance(value, list) else []
        items = [items[index] if index < len(items) else None for index in range(len(fact))]
        for inner in inner_tests(test):
            items = [
                _having(one, inner, item, document, keeps_text) for one, item in zip(fact, items, strict=True)
            ]
        return items
    text = value if keeps_text and isinstance(value, str) else ""
    if (name == "host" and "://" in text) or (name == "path" and text.startswith(str(fact))):
        return value
    tail = text.lstrip("/")
    if name == "host" and isinstance(fact, str):
        return f"https://{'www' * fact.startswith('.')}{fact or 'example.org'}/{tail}"
    if name == "path" and isinstance(fact, str):
        return f"{fact.rstrip('/')}/{tail or 'file'}" if tail or fact.endswith("/") else fact
    if isinstance(test.operand, ValuePath):
        return _compared(fact is True, test, value, document)
    return fact if name is None else value


def _complete_path(path: Any, folded: Any) -> Any:
    """The generated `path`, extended by whatever the generated `folded` spelling adds to it."""
    if not isinstance(path, str):
        return folded
    prefix = fold_path(path)
    is_extended = prefix and isinstance(folded, str) and folded.startswith(prefix)
    return path + folded.removeprefix(prefix) if is_extended else path


def _compared(is_match: bool, test: Test, value: Any, document: dict[str, Any]) -> Any:
    other = test.operand.read(document)
    known = other[0] if test.name == "one_of" and isinstance(other, list) and other else other
    if is_match and known is not None and (value is None or test.operand.root != "caller"):
        return known
    value = "example" if value is None else value
    partner = value if is_match else _unlike(value)
    if other is None or is_match or known == value:
        _write(document, test.operand.steps, [partner] if test.name == "one_of" else partner)
    return value


def _unlike(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else f"{value}-2"


def _write(holder: Any, steps: tuple[str, ...], value: Any) -> Any:
    if not steps:
        return value
    if steps[0] != EVERY:
        holder = holder if isinstance(holder, dict) else {}
        holder[steps[0]] = _write(holder.get(steps[0]), steps[1:], value)
        return holder
    model = holder[0] if isinstance(holder, list) and holder else None
    return [_write(to_plain(model), steps[1:], item) for item in value] if isinstance(value, list) else holder
