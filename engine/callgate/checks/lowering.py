"""The one meaning of a condition: a pair of JSON Schemas over `{args, caller, session, facts}`.

One accepts the documents for which the condition is surely true, the other those for which it is surely
false. Where neither accepts, it is unknown. Evaluation validates against them; proofs compare them.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from callgate.checks.facts import FOLDED_PATH, QUANTIFIERS, fact_name, inner_tests, json_type, needs_mirror
from callgate.policy.model import AllOf, Clause, Condition, Not, Test
from callgate.policy.paths import EVERY
from callgate.policy.patterns import expand_readings, join_literals
from callgate.policy.places import fold_path, normal_host, normal_path

type Schema = dict[str, Any] | bool

_BOUNDS: Final = {
    "gt": ("exclusiveMinimum", "maximum"),
    "gte": ("minimum", "exclusiveMaximum"),
    "lt": ("exclusiveMaximum", "minimum"),
    "lte": ("maximum", "exclusiveMinimum"),
}
_NOT_NULL: Final = {"not": {"type": "null"}}
_NOT_LIST: Final = {"not": {"type": "array"}}
_STRING: Final = {"type": "string"}
_MAX_SEPARATE_DIRECTORIES: Final = 16


class Truth(NamedTuple):
    true: Schema
    false: Schema
    if_absent: bool | None = None  # the answer for null, which a missing value counts as

    def negated(self) -> Truth:
        return Truth(self.false, self.true, None if self.if_absent is None else not self.if_absent)


type Leaf = Callable[[Clause], Truth]
_UNKNOWN: Final = Truth(False, False)


def lower(condition: Condition, leaf: Leaf | None = None) -> Truth:
    """`leaf` stands in for `lower_clause`, where a proof knows more about a clause."""
    if isinstance(condition, Clause):
        return (leaf or lower_clause)(condition)
    if isinstance(condition, Not):
        return lower(condition.part, leaf).negated()
    return (_all if isinstance(condition, AllOf) else _any)(lower(part, leaf) for part in condition.parts)


def passes_schema(when: Condition | None, unless: Condition | None, leaf: Leaf | None = None) -> Schema:
    """Accepts the documents where a rule does not fire: `when` is surely false or `unless` surely true."""
    return _any_schema(
        [when is not None and lower(when, leaf).false, unless is not None and lower(unless, leaf).true]
    )


def lower_clause(clause: Clause) -> Truth:
    path, test = clause.path, clause.test
    if needs_mirror(clause):
        if test.name == "each" and len(test.operand) > 1:
            # Taken apart, the plain tests stay on the arguments, where a proof can relate them to others.
            return _all(lower_clause(Clause(path, Test("each", (inner,)))) for inner in inner_tests(test))
        return _at(("facts", str(path)), _test_mirror(test))
    if not path.is_list:
        return _at(path.steps, _test(test))
    first = path.steps.index(EVERY)
    if test.name == "present":
        is_list = Truth({"type": "array"}, _NOT_LIST, False)
        return _at(path.steps[:first], is_list if test.operand else is_list.negated())
    return _at(path.steps[:first], _quantified(test, path.steps[first + 1 :]))


def _at(steps: Sequence[str], truth: Truth) -> Truth:
    """Move a truth from a value to the object that holds it. A `[*]` step asks it of each item."""
    for step in reversed(steps):
        absent = truth.if_absent
        if step == EVERY:  # as in ValuePath.read, a missing inner list counts as one missing item
            each = _each(truth)
            true = _any_schema([each.true, absent is True and _NOT_LIST])
            false = _any_schema([each.false, absent is False and _NOT_LIST])
        else:
            true = _property(step, truth.true, optional=absent is True)
            false = _property(step, truth.false, optional=absent is False)
        truth = Truth(true, false, absent)
    return truth


def _property(name: str, schema: Schema, *, optional: bool) -> Schema:
    if optional:
        return {"properties": {name: schema}}
    return schema is not False and {"type": "object", "required": [name], "properties": {name: schema}}


def _test(test: Test) -> Truth:
    name, operand = test.name, test.operand
    if name in ("eq", "ne", "in", "not_in"):
        among = _among([operand] if name in ("eq", "ne") else operand, test.ignore_case)
        return among if name in ("eq", "in") else among.negated()
    if name in _BOUNDS:
        holds, fails = _BOUNDS[name]
        return Truth({"type": "number", holds: operand}, {"type": "number", fails: operand})
    if name == "present":
        present = Truth(_NOT_NULL, {"type": "null"}, False)
        return present if operand else present.negated()
    if name in (*QUANTIFIERS, "has"):
        return _quantified(test, ())
    if name == "matches":
        plain, widest = (_matching(reading, test.ignore_case) for reading in expand_readings(operand))
        return Truth(plain, {**_STRING, "not": widest})
    start, end = ("^", "") if name == "starts_with" else ("", "$")
    return _decided(_match_literals([operand], start, end, test.ignore_case), _STRING)


def _test_mirror(test: Test) -> Truth:
    name = fact_name(test)
    if name is None:
        return _at(("value",), _test(test))
    if test.name == "under":
        return _under(test.operand, test.ignore_case)
    if test.name in QUANTIFIERS:
        truth = _over_items(test.name, _all(map(_test_mirror, inner_tests(test))), ())
    elif test.name == "host_in":
        truth = _host_in(test.operand)
    else:
        truth = Truth({"const": True}, {"const": False})
    return _at((name,), truth)


def _quantified(test: Test, steps: Sequence[str]) -> Truth:
    if test.name == "has":
        return _over_items("some", _among([test.operand], test.ignore_case), steps)
    return _over_items(test.name, _all(map(_test, inner_tests(test))), steps)


def _over_items(quantifier: str, truth: Truth, steps: Sequence[str]) -> Truth:
    """`each` or `some` of a list, for a truth about the value that `steps` reach in every item."""
    if quantifier == "each":
        return _each(_at(steps, truth))
    return _each(_at(steps, truth.negated())).negated()


def _each(item: Truth) -> Truth:
    false = item.false is not False and {"type": "array", "contains": item.false}
    return Truth({"type": "array", "items": item.true}, false)


def _among(operands: Sequence[Any], ignore_case: bool) -> Truth:
    if not operands:
        return Truth(False, _NOT_NULL)
    values = [value for value in operands if value is not None]
    if not values:
        return _UNKNOWN
    exact = [value for value in values if not (ignore_case and isinstance(value, str))]
    words = [value for value in values if ignore_case and isinstance(value, str)]
    equal = _any_schema([bool(exact) and {"enum": exact}, _match_literals(words, "^", "$", True)])
    return _decided(equal, {"type": sorted({str(json_type(value)) for value in values})})


def _under(directories: Sequence[str], ignore_case: bool) -> Truth:
    """True if the path is inside as it is spelt, and false if no other spelling of it is inside."""
    paths = [normal_path(directory) for directory in directories]
    prefixes = {path: folded for path in paths if path and (folded := fold_path(path))}
    # One schema per directory lets a proof pair its two spellings; one for a long list is cheaper.
    groups = [[path] for path in prefixes] if len(prefixes) <= _MAX_SEPARATE_DIRECTORIES else [[*prefixes]]
    inside: list[Schema] = [
        {
            "type": "object",
            "required": ["path", FOLDED_PATH],
            "properties": {
                "path": _match_literals(group, "^", "", ignore_case),
                FOLDED_PATH: _match_literals(map(prefixes.__getitem__, group), "^", ""),
            },
        }
        for group in groups
    ]
    roots = {_get_root_pattern(path) if path in prefixes else None for path in paths} or {""}
    root = roots.pop() if len(roots) == 1 else None
    outside = root is not None and {**_matching(root), "not": _match_literals(prefixes.values(), "^", "")}
    return Truth(_any_schema(inside), _property(FOLDED_PATH, outside, optional=False))


def _get_root_pattern(prefix: str) -> str | None:
    """Matches the paths that can be compared with `prefix`."""
    if prefix.startswith(".."):  # any other relative path may lead there too, by the working directory's name
        return None
    return {"/": "^/", ".": r"^\./"}.get(prefix[0], "^[A-Z]:/")


def _host_in(operands: Sequence[str]) -> Truth:
    hosts = [normal_host(operand.removeprefix("*.")) for operand in operands]
    exact, below = [], []
    for operand, host in zip(operands, hosts, strict=True):
        if host and operand.startswith("*."):
            below.append(f".{host}")
        elif host:
            exact.append(host)
    listed = _any_schema([bool(exact) and {"enum": exact}, _match_literals(below, "", "$")])
    return _decided(listed, _STRING) if all(hosts) else Truth(listed, False)


def _decided(holds: Schema, comparable: dict[str, Any]) -> Truth:
    """A test that is false for every comparable value for which it does not hold."""
    return Truth(holds, {**comparable, "not": holds})


def _matching(pattern: str, ignore_case: bool = False) -> dict[str, Any]:
    return {"type": "string", "pattern": f"(?i){pattern}" if ignore_case else pattern}


def _match_literals(literals: Iterable[str], start: str, end: str, ignore_case: bool = False) -> Schema:
    return _any_schema([_matching(pattern, ignore_case) for pattern in join_literals(literals, start, end)])


def _all(parts: Iterable[Truth]) -> Truth:
    truths = list(parts)
    absent = {truth.if_absent for truth in truths}
    return Truth(
        _joined("allOf", [truth.true for truth in truths], neutral=True),
        _any_schema([truth.false for truth in truths]),
        False if False in absent else None if None in absent else True,
    )


def _any(parts: Iterable[Truth]) -> Truth:
    return _all(truth.negated() for truth in parts).negated()


def _any_schema(schemas: list[Schema]) -> Schema:
    return _joined("anyOf", schemas, neutral=False)


def _joined(keyword: str, schemas: list[Schema], *, neutral: bool) -> Schema:
    parts = [schema for schema in schemas if schema is not neutral]
    if any(isinstance(part, bool) for part in parts):
        return not neutral
    if len(parts) > 1:
        return {keyword: parts}
    return parts[0] if parts else neutral
