"""Questions about the set of values that pass every schema in `every` and fail every schema in `none`.

Schemas are linked ones: 2020-12, with each `$ref` naming an entry of `definitions`.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Final

from callgate.review.proof.algebra import has_value
from callgate.review.proof.formulas import Formulas
from callgate.review.proof.instances import Builder
from callgate.review.proof.prover import OutOfSteps, Prover

__all__ = ["examples", "satisfiable"]

MAX_EXAMPLES: Final = 100

_GIVING_UP: Final = (OutOfSteps, RecursionError, ValueError)  # the last: a schema that does not compile


def satisfiable(every: list[Any], none: list[Any], definitions: dict[str, Any]) -> bool | None:
    """Whether the set holds a value. False is a proof that it does not; None is no answer."""
    with suppress(*_GIVING_UP):
        prover = Prover(Formulas(definitions))
        goal = prover.formulas.goal(every, none)
        if prover.is_empty(goal):
            return False
        for _ in Builder(prover).values(goal):
            return True
    return has_value(every, none, definitions)


def examples(every: list[Any], none: list[Any], definitions: dict[str, Any]) -> Iterator[Any]:
    """Some values of the set, each checked by the validator, and the plainest first.

    They may share parts with each other and with the schemas: copy one before changing it.
    """
    with suppress(*_GIVING_UP):
        prover = Prover(Formulas(definitions))
        yield from islice(Builder(prover).values(prover.formulas.goal(every, none)), MAX_EXAMPLES)
