"""Formulas: facts about one value and numbered schemas, joined by "and" and "or"."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple

ANYTHING: Final = 1
"""The number of the schema `true`."""

type Goal = tuple[int, ...]
"""Numbered schemas, all of which one value must meet."""


class Fact(NamedTuple):
    """One thing that holds of a value, or does not. Besides keywords, the names are:

    among N        it is one of the values that schema N lists
    size N         it has at least N characters, items or keys
    has KEY        it has the key
    at STEP, N     its member at that key or index, if there is one, meets N
    all WHICH, N   its items from an index on, or the values of its keys that meet a schema, all meet N
    count C, N     at least C of its items meet N
    opaque X       something else, named X, of which nothing is known here
    """

    name: str
    operand: Any = None
    schema: int = ANYTHING
    holds: bool = True


@dataclass(frozen=True, eq=False, slots=True)
class Group:
    needs_all: bool
    parts: tuple[Formula, ...]


type Formula = int | Fact | Group


def negated(formula: Formula) -> Formula:
    if isinstance(formula, int):
        return -formula
    if isinstance(formula, Fact):
        return Fact(formula.name, formula.operand, formula.schema, not formula.holds)
    return Group(not formula.needs_all, tuple(map(negated, formula.parts)))


def all_of(*parts: Formula) -> Formula:
    return parts[0] if len(parts) == 1 else Group(True, parts)


def any_of(*parts: Formula) -> Formula:
    return parts[0] if len(parts) == 1 else Group(False, parts)


def two_of(numbers: list[int]) -> list[Formula]:
    """The ways for two of these to hold. Halving keeps them near the size of the list."""
    if len(numbers) < 2:
        return []
    left, right = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    return [all_of(any_of(*left), any_of(*right)), *two_of(left), *two_of(right)]
