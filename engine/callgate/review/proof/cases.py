"""A case: facts that all hold of one value, arranged for reading."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import Any

from callgate.review.proof.formulas import Formulas
from callgate.review.proof.logic import Fact, Goal


class Case:
    def __init__(self, formulas: Formulas, kind: str, known: Iterable[int | Fact]) -> None:
        self.kind = kind
        self.passed: list[int] = []  # the schemas that the value passes
        self._formulas = formulas
        self._facts: dict[tuple[str, bool], list[Fact]] = defaultdict(list)
        for fact in known:
            if isinstance(fact, Fact):
                self._facts[fact.name, fact.holds].append(fact)
            elif fact > 0:
                self.passed.append(fact)
        self.named: dict[Any, list[int]] = {}  # what is asked of single keys and indexes
        for fact in self.facts("at") + self.facts("at", False):
            self.named.setdefault(fact.operand, []).append(fact.schema if fact.holds else -fact.schema)
        self.present = dict.fromkeys(self.operands("has") + self.operands("at", False))
        self.absent = self.operands("has", False)
        for name in [*self.present, *self.absent]:
            self.named.setdefault(name, [])
        self.least: int = max([len(self.present), *self.operands("size"), *self._implied_lengths()])
        self.most: float = min(self.operands("size", False), default=inf) - 1

    def _implied_lengths(self) -> list[int]:
        if self.kind != "array":
            return []
        repeats = [2] if self.facts("uniqueItems", False) else []
        return [*(index + 1 for index in self.present), *self.operands("count"), *repeats]

    def facts(self, name: str, holds: bool = True) -> list[Fact]:
        return self._facts.get((name, holds), [])

    def operands(self, name: str, holds: bool = True) -> list[Any]:
        return [fact.operand for fact in self.facts(name, holds)]

    def listed(self) -> list[Any] | None:
        """All the values that it could be, if they are few enough to be written down."""
        if lists := self.operands("among"):
            return min(map(self._formulas.listed, lists), key=len)
        if self.kind == "string" and self.most == 0:
            return [""]
        return [True, False] if self.kind == "boolean" else [None] if self.kind == "null" else None

    def excluded(self) -> list[Any]:
        return [value for number in self.operands("among", False) for value in self._formulas.listed(number)]

    def wanted(self) -> list[tuple[int, int]]:
        """Members that must exist somewhere: which ones may serve, and the schema to meet."""
        counted = [(0, fact.schema) for fact in self.facts("count")]
        return [(fact.operand, -fact.schema) for fact in self.facts("all", False)] + counted

    def selects(self, which: int, step: Any) -> bool:
        return bool(step >= which) if self.kind == "array" else self._formulas.meets([which], step)

    def member(self, step: Any) -> Goal:
        """All that is asked of the member at a key or an index."""
        general = [fact.schema for fact in self.facts("all") if self.selects(fact.operand, step)]
        return (*self.named.get(step, ()), *general)

    def tail(self) -> int:
        """The index from which the same is asked of every item."""
        starts = self.operands("all") + self.operands("all", False)
        return int(max([0, *starts, *(index + 1 for index in self.named)]))
