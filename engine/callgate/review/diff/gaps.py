"""The calls that get further under one version of a tool because of one demand of the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from callgate.checks.lowering import Schema
from callgate.review.meaning import Demand, Meaning, fingerprint
from callgate.review.proof import satisfiable
from callgate.review.proof.algebra import has_value

_FEW_RULES = 3


@dataclass
class Gap:
    """Under `worse` these calls find no tool, are refused, need approval, or need stricter approvers."""

    kind: Literal["tool", "refusal", "approval", "approvers"]
    better: Meaning
    worse: Meaning | None
    demand: Demand | None  # of `worse`; they fail it
    passed: list[Schema]

    @cached_property
    def is_open(self) -> bool | None:
        # A role that is let in nearly always has a call, which the algebra finds without building one.
        is_role = self.demand is not None and self.demand.kind == "roles"
        return (is_role and has_value(self.passed, self.failed, self.definitions)) or self.holds()

    def holds(self, *narrowed: Schema) -> bool | None:
        """Whether it holds a call that also passes these. False is a proof."""
        for passed in self._contexts:
            answer = satisfiable([*narrowed, *passed], self.failed, self.definitions)
            if answer is False:
                break
        return answer

    def may_hold(self, *narrowed: Schema) -> bool:
        """The same, where no example is needed: the algebra finds a call sooner than one can be built."""
        is_found = has_value([*narrowed, *self.passed], self.failed, self.definitions)
        return is_found or self.holds(*narrowed) is not False

    @cached_property
    def _contexts(self) -> list[list[Schema]]:
        """Most proofs need only the edited rules, and the others could bury them."""
        ours, theirs = (_rule_forms(side) for side in (self.better, self.worse))
        unchanged = ours & theirs
        edited = [schema for schema in self.passed if fingerprint(schema) not in unchanged]
        return [edited, self.passed] if len(unchanged) > _FEW_RULES else [self.passed]

    @property
    def failed(self) -> list[Schema]:
        return [self.demand.passes] if self.demand else []

    @cached_property
    def definitions(self) -> dict[str, Any]:
        return self.better.definitions | (self.worse.definitions if self.worse else {})

    @cached_property
    def twin(self) -> Demand | None:
        """The demand's other version, if there is one."""
        return self.demand and _like(self.demand, self.better)

    def as_written(self) -> Gap:
        """The same without free variables: no proof, but it says what the arguments must be."""
        sides = [side for side in (self.better, self.worse) if side]
        if not any(side.has_free_values for side in sides):
            return self
        better, *others = (Meaning(side.tool, side.policy, exact=False) for side in sides)
        worse, passed = next(iter(others), None), better.admitted
        if worse and self.kind == "approval":
            passed = [*passed, *worse.admitted, *(ask.passes for ask in better.asking)]
        return Gap(
            self.kind, better, worse, _like(self.demand, worse) if self.demand and worse else None, passed
        )


def _rule_forms(meaning: Meaning | None) -> set[bytes]:
    demands = [*meaning.refusing, *meaning.asking] if meaning else []
    return {fingerprint(demand.passes) for demand in demands if demand.rule}


def _like(demand: Demand, meaning: Meaning) -> Demand | None:
    demands = [*meaning.refusing, *meaning.asking]
    return next((other for other in demands if (other.kind, other.name) == (demand.kind, demand.name)), None)
