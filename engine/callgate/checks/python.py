"""Checks written in Python, found by their registered name."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from functools import cache
from typing import Any
lazy from importlib.metadata import entry_points

from callgate.calls import Caller
from callgate.checks.refusal import Refusal, internal_error
from callgate.errors import PolicyError, Problem
from callgate.policy.model import Policy, PythonCheck

type Check = Callable[..., object]
ENTRY_POINTS = "callgate.checks"


@cache
def installed_check(name: str) -> Check | None:
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        check: Check = entry.load()
        return check
    return None


def find_checks(policy: Policy, given: Mapping[str, Check]) -> dict[str, Check]:
    """Every check that the policy uses. The host's own come before installed ones."""
    found, problems = {}, []
    for used in {(used.use, used.source): used for t in policy.tools.values() for used in t.checks}.values():
        check = given.get(used.use) or installed_check(used.use)
        if check is None:
            fix = f"pass checks={{{used.use!r}: function}}, or install it in the group {ENTRY_POINTS}"
            problems.append(Problem(used.source, f"no Python check is registered as {used.use!r}", fix))
        else:
            found[used.use] = check
    if problems:
        raise PolicyError(problems)
    return found


class BoundCheck:
    """One use of a check by one tool."""

    def __init__(self, tool: str, used: PythonCheck, function: Check) -> None:
        self.label = f"check {used.use}"
        self.source = used.source
        self.is_async = inspect.iscoroutinefunction(function)
        self._tool, self._options, self._function = tool, used.options, function
        message = f"The check {used.use} refused this call. Do not retry it unchanged."
        self._denied = Refusal("denied", message, self.label, used.source, used.use)

    def start(self, arguments: dict[str, Any], caller: Caller) -> object | Awaitable[object]:
        # Copies, so that a check cannot change what was judged, or the policy.
        return self._function(self._tool, deepcopy(arguments), caller, **deepcopy(self._options))

    def refusal(self, answer: object) -> Refusal | None:
        """`answer` is what the check returned or raised."""
        if isinstance(answer, Exception):
            return internal_error(self.label, answer, self.source)
        return None if answer is True else self._denied
