"""The single tests of a policy, each with the role that it has in its rule or limit."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from callgate.errors import Problem
from callgate.policy.model import AnyOf, Clause, Condition, Limit, Not, Rule, Test, Tool
from callgate.policy.paths import EVERY, ValuePath
from callgate.review.warnings.survey import Survey

EQUALITIES: Final = ("eq", "ne", "in", "not_in", "has")

type _Branches = tuple[tuple[int, int], ...]


class Use(NamedTuple):
    """One test, out of any `each` or `some` around it."""

    owner: Rule | Limit
    tools: list[Tool]
    path: ValuePath  # as written
    steps: tuple[str, ...]  # of the value that is compared with the operand
    test: Test
    excuses: bool  # whether the call gets further if the test holds
    branches: _Branches  # the enclosing alternatives: the id of each group, and the index in it

    @property
    def values(self) -> tuple[Any, ...]:
        return self.test.operand if isinstance(self.test.operand, tuple) else (self.test.operand,)

    def problem(self, survey: Survey, cause: str, fix: str) -> Problem:
        return survey.problem(survey.in_owner(self.owner, str(self.path), self.test.name), cause, fix)


def list_uses(survey: Survey) -> Iterator[Use]:
    for owner, tools in survey.owners:
        for clause, excuses, branches in (*_signed(owner.when, False), *_signed(owner.unless, True)):
            for steps, test in _innermost(clause.path.steps, clause.test, clause.path.is_list):
                yield Use(owner, tools, clause.path, steps, test, excuses, branches)


def _signed(
    condition: Condition | None, excuses: bool, branches: _Branches = ()
) -> Iterator[tuple[Clause, bool, _Branches]]:
    if isinstance(condition, Clause):
        yield condition, excuses, branches
    elif isinstance(condition, Not):
        yield from _signed(condition.part, not excuses, branches)
    elif condition is not None:
        is_choice = isinstance(condition, AnyOf) == excuses
        for index, part in enumerate(condition.parts):
            yield from _signed(part, excuses, (*branches, (id(condition), index)) if is_choice else branches)


def _innermost(steps: tuple[str, ...], test: Test, gathered: bool) -> Iterator[tuple[tuple[str, ...], Test]]:
    item = steps if gathered else (*steps, EVERY)
    if test.name in ("each", "some"):
        for inner in test.operand:
            yield from _innermost(item, inner, False)
    elif test.name == "has":
        yield item, test
    elif not gathered:
        yield steps, test
