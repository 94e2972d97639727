"""Which tools, rules and limits the tests saw both pass and refuse."""

import os
from collections.abc import Iterator

from msgspec import Struct

from callgate.admission.limits import describe
from callgate.errors import Source
from callgate.policy.model import Limit, Policy, Rule, Tool
from callgate.review.testing.runner import Observer
from callgate.review.testing.suite import CallStep
from callgate.runtime.decision import Decision

PASS, REFUSE = "passed", "refused"
_SIDES = {"pass": PASS, "fail": REFUSE, "approve": REFUSE, "shadow": REFUSE}


class Part(Struct):
    """A tool, a rule or a limit. One that several tools share is one part."""

    label: str
    source: Source
    possible: set[str] = set()
    seen: set[str] = set()

    @property
    def missing(self) -> list[str]:
        return sorted(self.possible - self.seen)


class Coverage:
    """Of one policy, however many test files load it, and by whatever path."""

    def __init__(self, policy: Policy) -> None:
        self.name = policy.files[0]
        self._parts: dict[tuple[str, str, int, int], Part] = {}

    def observer(self, policy: Policy) -> Observer:
        """For the tests of one file, given its copy of the policy."""
        real = {file: os.path.realpath(file) for file in policy.files}
        parts: dict[tuple[str, Source | None], Part] = {}
        for tool in policy.tools.values():
            for label, source, possible in _parts(tool, policy):
                key = (label, real.get(source.file, source.file), source.line, source.column)
                part = parts[label, source] = self._parts.setdefault(key, Part(label, source))
                part.possible |= possible

        def observe(step: CallStep, decision: Decision) -> None:
            tool = policy.tools.get(step.call.name)
            if tool is None or decision.code == "session_limit":
                return
            if decision.code != "replayed":
                parts[f"tool {tool.name}", tool.source].seen.add(PASS if decision.allowed else REFUSE)
            for verdict in decision.verdicts:
                # A limit that lacks a value to count by was never reached, and nor were its neighbours.
                uncounted = decision.code == "denied" and verdict.check.startswith("limit ")
                part = parts.get((verdict.check, verdict.source))
                if part and verdict.outcome in _SIDES and not uncounted:
                    part.seen.add(_SIDES[verdict.outcome])

        return observe

    @property
    def parts(self) -> list[Part]:
        """Those that a call can reach, in file order."""
        return sorted((part for part in self._parts.values() if part.possible), key=lambda part: part.source)


def identity(policy: Policy) -> frozenset[str]:
    return frozenset(map(os.path.realpath, policy.files))


def _parts(tool: Tool, policy: Policy) -> Iterator[tuple[str, Source, set[str]]]:
    reaches_limits = bool(tool.roles) and not any(map(_bars_all, tool.rules))
    can_run = reaches_limits and not any(map(_bars_all, tool.limits))
    yield f"tool {tool.name}", tool.source, {PASS, REFUSE} if can_run else {REFUSE}
    for rule in tool.rules if tool.roles else ():
        yield f"rule {rule.id}", rule.source, _sides(rule)
    for limit in tool.limits if reaches_limits else ():
        if can_run or _bars_all(limit):
            sides = {PASS} if _is_out_of_reach(limit, policy) else _sides(limit)
            yield f"limit of {describe(limit)}", limit.source, sides


def _always_fires(part: Rule | Limit) -> bool:
    return part.when is None and part.unless is None and (isinstance(part, Rule) or part.max == 0)


def _bars_all(part: Rule | Limit) -> bool:
    return _always_fires(part) and part.then == "deny" and not part.shadow


def _sides(part: Rule | Limit) -> set[str]:
    return {REFUSE} if _always_fires(part) else {PASS, REFUSE}


def _is_out_of_reach(limit: Limit, policy: Policy) -> bool:
    """Whether the session's total always refuses first."""
    total = policy.session
    return (
        limit.per == "session"
        and not limit.sum
        and limit.max >= total.max_calls
        and limit.every <= total.every
    )
