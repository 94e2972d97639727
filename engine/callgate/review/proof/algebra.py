"""The one user of the validator's schema algebra, which is experimental."""

from collections.abc import Iterable
from functools import cache
from math import prod
from typing import Any, Final

from jsonschema_rs import Draft202012, RegexOptions, canonical, canonicalize

from callgate.policy.schema.keywords import DEFS, subschemas, with_definitions
from callgate.policy.schema.validator import compile_schema

# The algebra cannot be interrupted, and is exponential in cases and superlinear in the rest.
MAX_CASES: Final = 256
MAX_WORK: Final = 10_000  # schemas, listed values and pattern characters read, with each `$ref` expanded
_PATTERN_WORK: Final = 300  # it compares patterns in pairs
_NUMBER_WORK: Final = 100  # each excluded number splits an interval
_CONDITIONAL: Final = ("if", "then", "else")
_COMBINING: Final = ("allOf", "anyOf", "oneOf", "not", "$ref", "$defs", *_CONDITIONAL)


class _OverBudget(Exception):
    pass


class _Estimator:
    """Counts the algebra's work from the shape of a question, before it is asked."""

    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._work = 0
        self._patterns: set[str] = set()

    def count_cases(self, node: Any, ancestors: frozenset[str] = frozenset()) -> tuple[int, int]:
        """The cases of `node` in disjunctive normal form, and those of its negation."""
        if not isinstance(node, dict):
            return 1, 1
        self._add_work(node)

        def count_all(nodes: Iterable[Any]) -> list[tuple[int, int]]:
            return [self.count_cases(inner, ancestors) for inner in nodes]

        conjuncts = count_all(node.get("allOf", ()))
        if (reference := node.get("$ref")) and reference not in ancestors:
            target = self._definitions[reference.removeprefix(DEFS)]
            conjuncts.append(self.count_cases(target, ancestors | {reference}))
        if "not" in node:
            conjuncts.append(self.count_cases(node["not"], ancestors)[::-1])
        if branches := count_all(node.get("anyOf", ())):
            conjuncts.append((sum(own for own, _ in branches), prod(negated for _, negated in branches)))
        if branches := count_all(
            [*node.get("oneOf", ()), *(node[key] for key in _CONDITIONAL if key in node)]
        ):
            # Each branch is both asserted and negated.
            conjuncts.append((sum(map(sum, branches)), prod(map(max, branches)) + len(branches)))
        rest = {key: value for key, value in node.items() if key not in _COMBINING}
        members = count_all(subschemas(rest)) or [(1, 1)]
        conjuncts.append((max(own for own, _ in members), sum(negated for _, negated in members)))
        cases, negated_cases = zip(*conjuncts, strict=True)
        # Capped, since only the polarity that the question uses is compared with the budget.
        return min(prod(cases), MAX_CASES + 1), min(sum(negated_cases) - (not rest), MAX_CASES + 1) or 1

    def _add_work(self, node: dict[str, Any]) -> None:
        self._work += 1 + sum(1 if isinstance(value, str) else _NUMBER_WORK for value in node.get("enum", ()))
        for pattern in (node.get("pattern"), *node.get("patternProperties", ())):
            if pattern and pattern not in self._patterns:
                self._patterns.add(pattern)
                self._work += _PATTERN_WORK + len(pattern)
        if self._work > MAX_WORK:
            raise _OverBudget


def _is_within_budget(schema: dict[str, Any], definitions: dict[str, Any]) -> bool:
    try:
        return _Estimator(definitions).count_cases(schema)[0] <= MAX_CASES
    except _OverBudget, RecursionError:
        return False


def has_value(every: list[Any], none: list[Any], definitions: dict[str, Any]) -> bool | None:
    """Whether some value passes `every` and fails `none`; None if undecided or over the work budget."""
    whole = {"allOf": [True, *every, *({"not": schema} for schema in none)]}
    if not _is_within_budget(whole, definitions):
        return None
    try:
        form = canonicalize(
            with_definitions(whole, definitions),
            draft=Draft202012,
            offline=True,
            validate_formats=True,
            pattern_options=RegexOptions(),
            formats=_address_formats(),
        )
    except ValueError, canonical.CanonicalizationError:
        return None
    answer = form.satisfiability()
    return answer == canonical.Satisfiability.YES if isinstance(answer, canonical.Satisfiability) else None


@cache
def _address_formats() -> dict[str, Any]:
    """The algebra takes no options for addresses, so it is lent the validator's own judgement."""
    return {name: compile_schema({"format": name}).is_valid for name in ("email", "idn-email")}
