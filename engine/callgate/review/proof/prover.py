"""Splits a goal into cases, and drops each case that provably holds no value.

A goal is empty when no case is left. Facts that are not understood are ignored, which keeps more cases.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from callgate.review.proof import numbers, strings
from callgate.review.proof.cases import Case
from callgate.review.proof.formulas import KINDS, Formulas
from callgate.review.proof.logic import ANYTHING, Fact, Formula, Goal, Group, negated

MAX_STEPS: Final = 1_000_000  # of work on one question; a step is about one fact looked at

type _Known = dict[int | Fact, None]


class OutOfSteps(Exception):
    """The question is too large to answer."""


class Prover:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas = formulas
        self._steps = 0
        self._empty: dict[frozenset[int], bool] = {}
        self._open: dict[frozenset[int], bool] = {}  # goals being proved, and whether one was relied on
        self._dead_ends: Counter[Group] = Counter()
        self._strings = strings.Strings(self.spend)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise OutOfSteps

    def is_empty(self, goal: Goal) -> bool:
        key = frozenset(goal)
        if key in self._empty:
            return self._empty[key]
        if key in self._open:  # values are finite: the smallest that meets a goal holds no other that does
            self._open[key] = True
            return True
        self._open[key], before = False, len(self._empty)
        empty = next(self.cases(goal), None) is None
        if self._open.pop(key) and not empty:
            while len(self._empty) > before:
                self._empty.popitem()
        self._empty[key] = empty
        return empty

    def cases(self, goal: Goal) -> Iterator[Case]:
        """Cases that together hold every value that meets the goal."""
        if not any(-number in goal for number in goal):
            for kind in KINDS:
                yield from self._cases_of(kind, goal)

    def _cases_of(self, kind: str, goal: Goal) -> Iterator[Case]:
        waiting: list[tuple[Formula, _Known, list[Group], Group | None]]
        waiting = [(Group(True, goal), {ANYTHING: None}, [], None)]
        while waiting:
            formula, known, choices, origin = waiting.pop()
            known, choices = dict(known), list(choices)
            case = Case(self.formulas, kind, known) if self._assume(formula, kind, known, choices) else None
            self.spend(10 + len(known) + len(choices))
            if case is None or self._is_impossible(case, goal):
                self._dead_ends.update([origin] if origin else [])
                continue
            choices = [choice for choice in choices if not any(part in known for part in choice.parts)]
            if not choices or case.listed() is not None:
                yield case
                continue
            # The choice that failed most often comes first, so that unrelated ones are not tried in vain.
            choice = max(choices, key=lambda group: self._dead_ends[group] / len(group.parts))
            choices.remove(choice)
            waiting += [(part, known, choices, choice) for part in reversed(_options(choice, known))]

    def _assume(self, formula: Formula, kind: str, known: _Known, choices: list[Group]) -> bool:
        """Add what follows from a formula, and the choices that it leaves. False on a plain conflict."""
        queue = [formula]
        for part in queue:
            if isinstance(part, Group):
                if part.needs_all:
                    queue += part.parts
                elif part.parts:
                    choices.append(part)
                else:
                    return False
            elif negated(part) in known:
                return False
            elif part not in known:
                known[part] = None
                if isinstance(part, int):
                    queue.append(self.formulas.formula(part, kind))
                    if queue[-1] == -ANYTHING:  # the wrong type, so the rest need not be read
                        return False
        return True

    def _is_impossible(self, case: Case, goal: Goal) -> bool:
        if (listed := case.listed()) is not None:
            self.spend(len(listed))
            return not any(self.formulas.meets(goal, value) for value in listed)
        if case.least > case.most:
            return True
        if case.kind == "number":
            return numbers.is_empty(case)
        if case.kind == "string":
            return self._strings.is_empty(case)
        if case.kind == "array":
            return self._is_impossible_array(case)
        return self._is_impossible_object(case)

    def texts(self, case: Case) -> Iterator[str]:
        return self._strings.candidates(case)

    def _is_impossible_array(self, case: Case) -> bool:
        for fewer in case.facts("count", False):
            for more in case.facts("count"):
                if more.operand >= fewer.operand and self.is_empty((more.schema, -fewer.schema)):
                    return True
        if not case.least and not case.wanted():
            return False
        indexes = []
        for index in range(int(min(case.tail() + 1, case.most))):
            if self.is_empty(case.member(index)):
                if index < case.least:
                    return True
                break
            indexes.append(index)
        return any(
            all(self.is_empty((*case.member(index), schema)) for index in indexes[start:])
            for start, schema in case.wanted()
        )

    def _is_impossible_object(self, case: Case) -> bool:
        if any(name in case.absent or self.is_empty(case.member(name)) for name in case.present):
            return True
        for which, schema in case.wanted():
            if not any(self.named_keys(case, which, schema)) and not any(
                self.other_keys(case, which, schema)
            ):
                return True
        return (
            case.least > len(case.present)
            and not any(self.other_keys(case))
            and case.least > len(list(self.named_keys(case)))
        )

    def named_keys(
        self, case: Case, which: int = ANYTHING, schema: int = ANYTHING
    ) -> Iterator[tuple[str, Goal]]:
        """The keys that the case names which may hold a value that meets `schema`, each with its goal."""
        for name in case.named:
            if name not in case.absent and case.selects(which, name):
                goal = (*case.member(name), schema)
                if not self.is_empty(goal):
                    yield name, goal

    def other_keys(
        self, case: Case, which: int = ANYTHING, schema: int = ANYTHING
    ) -> Iterator[tuple[Goal, Goal]]:
        """The same for unnamed keys, in classes: a goal for the key, and one for its value."""

        def classes(key: Goal, value: Goal, facts: list[Fact]) -> Iterator[tuple[Goal, Goal]]:
            if self.is_empty(value) or self.is_empty(key):
                return
            if facts:
                yield from classes((*key, -facts[0].operand), value, facts[1:])
                yield from classes((*key, facts[0].operand), (*value, facts[0].schema), facts[1:])
            else:
                yield key, value

        unnamed = self.formulas.goal([{"type": "string"}], [{"enum": list(case.named)}] if case.named else [])
        return classes((*unnamed, which), (schema,), case.facts("all"))


def _options(choice: Group, known: _Known) -> list[Formula]:
    return [part for part in choice.parts if isinstance(part, Group) or negated(part) not in known]
