"""Builds values for the cases of a goal. The validator has the last word on each."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Final

from callgate.review.proof import numbers
from callgate.review.proof.cases import Case
from callgate.review.proof.formulas import kind_of
from callgate.review.proof.logic import Goal
from callgate.review.proof.prover import Prover
from callgate.review.proof.strings import MAX_SIZE

MAX_MISSES: Final = 60  # candidates in a row that are refused or not new, before a case is dropped

type _Plan = dict[Any, Goal]
"""The keys or indexes that a value will have, each with its goal."""


class Builder:
    def __init__(self, prover: Prover, within: frozenset[frozenset[int]] = frozenset()) -> None:
        self._prover = prover
        self._within = within  # the goals of the enclosing values, which a small example does not repeat

    def values(self, goal: Goal) -> Iterator[Any]:
        """Distinct values that meet the goal: one from each case, then another from each, and so on."""
        if frozenset(goal) in self._within:
            return iter(())
        inner = Builder(self._prover, self._within | {frozenset(goal)})
        seen: set[str] = set()
        return _in_turn(inner._checked(case, goal, seen) for case in self._prover.cases(goal))

    def _checked(self, case: Case, goal: Goal, seen: set[str]) -> Iterator[Any]:
        misses, patience = 0, MAX_MISSES + len(case.listed() or ())
        for value in self._candidates(case):
            text = repr(value)
            self._prover.spend(10 + len(text) // 100)
            if text not in seen and len(text) <= MAX_SIZE and self._prover.formulas.meets(goal, value):
                seen.add(text)
                misses = 0
                yield value
            elif (misses := misses + 1) > patience:
                return

    def _candidates(self, case: Case) -> Iterator[Any]:
        own = self._suggestions(case)
        if (listed := case.listed()) is not None:
            return chain(own, map(_with_ints, listed))
        if case.kind == "string":
            return chain(own, self._prover.texts(case))
        if case.kind == "number":
            found: Iterator[Any] = numbers.candidates(case)
            return chain(islice(found, int(numbers.has_open_edge(case))), own, found)
        found = self._arrays(case) if case.kind == "array" else self._objects(case)
        return chain(islice(found, 1), own, found)

    def _suggestions(self, case: Case) -> list[Any]:
        """The values that the schemas' authors wrote down."""
        written: list[Any] = []
        for node in map(self._prover.formulas.schema, case.passed):
            written += node["examples"][:5] if isinstance(node.get("examples"), list) else []
            written += [node[key] for key in ("example", "default") if key in node]
        return [_with_ints(value) for value in written if kind_of(value) == case.kind and value != ""]

    def _objects(self, case: Case) -> Iterator[Any]:
        required = {name: case.member(name) for name in case.present}
        for plan in self._placed(case, required, case.wanted()):
            spare = (pair for pair in self._keys(case) if pair[0] not in plan)
            plan = plan | dict(islice(spare, min(max(case.least - len(plan), 0), MAX_SIZE)))
            sources = {name: self.values(goal) for name, goal in plan.items()}
            first = {name: value for name, source in sources.items() for value in islice(source, 1)}
            if len(first) == len(plan):
                yield first
                changed = (_replacing(first, name, source) for name, source in sources.items())
                room = 20 if len(plan) < case.most else 0
                added = (_replacing(first, name, self.values(goal)) for name, goal in islice(spare, room))
                yield from _in_turn(chain(changed, added))

    def _keys(self, case: Case, *wanted: int) -> Iterator[tuple[str, Goal]]:
        yield from self._prover.named_keys(case, *wanted)
        for key, value in self._prover.other_keys(case, *wanted):
            yield from ((name, value) for name in Builder(self._prover).values(key))

    def _placed(self, case: Case, plan: _Plan, wanted: list[tuple[int, int]]) -> Iterator[_Plan]:
        """The ways to give each wanted member a place, which it may share with another."""
        self._prover.spend(10 + len(plan))
        if len(plan) > case.most:
            return
        if not wanted:
            yield plan
            return
        which, schema = wanted[0]
        places: Iterable[tuple[Any, Goal]]
        if case.kind == "array":
            indexes = range(which, int(min(max(case.tail(), len(plan)) + 1, case.most)))
            places = ((index, (*case.member(index), schema)) for index in indexes)
        else:
            places = islice(self._keys(case, which, schema), len(case.named) + len(plan) + 2)
        for step, goal in places:
            goal = (*plan.get(step, ()), *goal)
            if not self._prover.is_empty(goal):
                yield from self._placed(case, plan | {step: goal}, wanted[1:])

    def _arrays(self, case: Case) -> Iterator[Any]:
        plans = self._placed(case, {}, case.wanted()) if case.least <= MAX_SIZE // 3 else ()
        for plan in plans:
            plan = self._with_counts(case, plan)
            least = max([case.least, *(index + 1 for index in plan)])
            lengths = range(least, int(min(max(least, case.tail()) + 2, case.most)) + 1)
            yield from _in_turn(self._filled(case, plan, length) for length in lengths)

    def _with_counts(self, case: Case, plan: _Plan) -> _Plan:
        """Ask for a schema at more indexes, until as many items meet it as must."""
        plan = dict(plan)
        for fact in case.facts("count"):
            missing = fact.operand - sum(fact.schema in goal for goal in plan.values())
            for index in range(case.tail() + len(plan) + missing):
                goal = plan.get(index) or case.member(index)
                self._prover.spend(1)
                if (
                    missing > 0
                    and fact.schema not in goal
                    and not self._prover.is_empty((*goal, fact.schema))
                ):
                    plan[index], missing = (*goal, fact.schema), missing - 1
        return plan

    def _filled(self, case: Case, plan: _Plan, length: int) -> Iterator[list[Any]]:
        tail = case.tail()
        usual = [case.member(index) for index in range(tail + 1)]
        goals = [plan.get(index) or usual[min(index, tail)] for index in range(length)]
        for fact in case.facts("count", False):  # keep items from being counted, where they can be
            avoiding = {goal: (*goal, -fact.schema) for goal in dict.fromkeys(goals)}
            avoiding = {goal: other for goal, other in avoiding.items() if not self._prover.is_empty(other)}
            goals = [avoiding.get(goal, goal) for goal in goals]
        if case.facts("uniqueItems", False):
            goals[-2:] = [goals[-2] + goals[-1]] * 2
        sources = {goal: self.values(goal) for goal in dict.fromkeys(goals)}
        items: list[Any] = []
        if case.facts("uniqueItems"):
            used: set[str] = set()
            size = 0
            for goal in goals:
                items += islice((value for value in sources[goal] if repr(value) not in used), 1)
                used.add(text := repr(items[-1]) if items else "")
                if (size := size + len(text)) > MAX_SIZE:
                    return
        else:
            first = {goal: value for goal, source in sources.items() for value in islice(source, 1)}
            sizes = {goal: len(repr(value)) for goal, value in first.items()}
            if len(first) < len(sources) or sum(sizes[goal] for goal in goals) > MAX_SIZE:
                return
            items = [first[goal] for goal in goals]
        if len(items) == length:
            yield items
            yield from ([*items[:-1], value] for value in (sources[goals[-1]] if goals else ()))


def _replacing(whole: dict[str, Any], name: str, values: Iterator[Any]) -> Iterator[dict[str, Any]]:
    return (whole | {name: value} for value in values)


def _in_turn(sources: Iterable[Iterator[Any]]) -> Iterator[Any]:
    """One value from each source, round after round. A source is not made until its turn comes."""
    while sources:
        alive = []
        for source in sources:
            for value in islice(source, 1):
                alive.append(source)
                yield value
        sources = alive


def _with_ints(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_ints(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_ints, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
