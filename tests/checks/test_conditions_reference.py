"""Compiled conditions agree with a naive three-valued interpreter. None stands for unknown."""

import operator
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from callgate.checks.conditions import compile_passes
from callgate.policy import model
from callgate.policy.paths import ValuePath

# Parsing is pinned by the tables in test_conditions.py; here the answers are simply looked up.
HOSTS = {"https://a.example/": "a.example", "http://B.a.example./x": "b.a.example", "ftp://c.test": "c.test"}
ORDER = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def every(answers):
    answers = list(answers)
    return False if False in answers else None if None in answers else True


def negate(answer):
    return None if answer is None else not answer


def at_least_one(answers):
    return negate(every(map(negate, answers)))


def kind(value):
    return float if type(value) is int else type(value)


def identical(a, b):
    if kind(a) is not kind(b):
        return False
    if isinstance(a, list):
        return len(a) == len(b) and all(map(identical, a, b, strict=False))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(identical(a[key], b[key]) for key in a)
    return a == b


def equal(a, b, fold):
    if a is None or kind(a) is not kind(b):
        return None
    return a.lower() == b.lower() if fold and isinstance(a, str) else identical(a, b)


def inside(path, folder):
    if not path or path.startswith("/") != folder.startswith("/"):
        return None
    names = []
    for name in path.split("/"):
        if name == ".." and not names and not path.startswith("/"):
            return None
        names = names[:-1] if name == ".." else names if name in ("", ".") else [*names, name]
    wanted = [name for name in folder.split("/") if name not in ("", ".")]
    if names[: len(wanted)] == wanted:
        return True
    return None if [name.lower() for name in names[: len(wanted)]] == wanted else False


def judge_text(name, operand, value, fold):
    if name == "host_in":
        host = HOSTS.get(value)
        return host and any(host.endswith(h[1:]) if h[0] == "*" else host == h for h in operand)
    value = value.lower() if fold else value
    if name == "under":
        return at_least_one(inside(value, folder.lower() if fold else folder) for folder in operand)
    if name == "matches":
        case = re.IGNORECASE if fold else 0
        if re.search(operand.replace("$", r"\Z"), value, case):
            return True
        return None if re.search(operand, value, case | re.MULTILINE | re.DOTALL) else False
    operand = operand.lower() if fold else operand
    return value.startswith(operand) if name == "starts_with" else value.endswith(operand)


def judge(test, value, document, fold=False):
    name, operand, fold = test.name, test.operand, fold or test.ignore_case
    if name == "present":
        return (value is not None) == operand
    if value is None:
        return None
    if name in ("eq", "ne"):
        answer = equal(value, operand, fold)
        return answer if name == "eq" else negate(answer)
    if name in ("in", "not_in"):
        answers = [equal(value, item, fold) for item in operand]
        return None if set(answers) == {None} else (True in answers) == (name == "in")
    if name in ORDER:
        return ORDER[name](value, operand) if kind(value) is float else None
    if name == "same_as":
        return equal(value, operand.read(document), fold)
    if name == "one_of":
        items = operand.read(document)
        return at_least_one(equal(value, item, fold) for item in items) if kind(items) is list else None
    if name in ("has", "each", "some"):
        if kind(value) is not list:
            return None
        if name == "has":
            return at_least_one(equal(item, operand, fold) for item in value)
        answers = [every(judge(inner, item, document, fold) for inner in operand) for item in value]
        return every(answers) if name == "each" else at_least_one(answers)
    return judge_text(name, operand, value, fold) if kind(value) is str else None


def reference(condition, document):
    if isinstance(condition, model.Clause):
        return judge(condition.test, condition.path.read(document), document)
    if isinstance(condition, model.Not):
        return negate(reference(condition.part, document))
    answers = [reference(part, document) for part in condition.parts]
    return every(answers) if isinstance(condition, model.AllOf) else at_least_one(answers)


WORDS = ["", "a", "A", "ab", "a\n", "é", "É", "/a", "/A/b", "/ab", "/a/../b", "a/b", "../a", ".", *HOSTS]
SCALARS = [None, True, False, 0, 1, 1.0, 1.5, 2, *WORDS]
PATHS = ["args.a", "args.b", "args.a.a", "args.a[*]", "args.a[*].a", "args.a[*][*]", "args.a[*].a[*].b"]
PATHS += ["caller.a", "session.a"]


def some_of(rng, make, least=0):
    return [make() for _ in range(rng.randint(least, 3))]


def random_value(rng, depth):
    shape = rng.choice(["scalar", "list", "object"]) if depth else "scalar"
    if shape == "list":
        return some_of(rng, lambda: random_value(rng, depth - 1))
    if shape == "object":
        return {key: random_value(rng, depth - 1) for key in "ab" if rng.random() < 0.8}
    return rng.choice(SCALARS)


def random_path(rng):
    return ValuePath.parse(rng.choice(PATHS))


def random_test(rng, depth):
    operands = {
        "eq ne has": lambda: random_value(rng, rng.choice([0, 0, 1])),
        "in not_in": lambda: tuple(some_of(rng, lambda: random_value(rng, rng.choice([0, 0, 1])))),
        "gt gte lt lte": lambda: rng.choice([0, 1, 1.5]),
        "starts_with ends_with": lambda: rng.choice(WORDS),
        "matches": lambda: rng.choice(["a", "^a$", "b$|^/", "[A-Z]", "É", "a."]),
        "present": lambda: rng.random() < 0.5,
        "same_as one_of": lambda: random_path(rng),
        "under": lambda: tuple(rng.sample(["/", "/a", "/b/", ".", "a"], rng.randint(1, 2))),
        "host_in": lambda: tuple(rng.sample(["a.example", "*.a.example", "c.test"], rng.randint(0, 2))),
    }
    if depth and rng.random() < 0.5:
        name = rng.choice(["each", "some"])
        operand = tuple(random_test(rng, depth - 1) for _ in range(rng.choice([1, 1, 2])))
    else:
        names = rng.choice(list(operands))
        name, operand = rng.choice(names.split()), operands[names]()
    return model.Test(name, operand, ignore_case=rng.random() < 0.3)


def random_condition(rng, depth):
    shape = rng.choice([model.Clause, model.Not, model.AllOf, model.AnyOf]) if depth else model.Clause
    if shape is model.Clause:
        return model.Clause(random_path(rng), random_test(rng, 2))
    if shape is model.Not:
        return model.Not(random_condition(rng, depth - 1))
    return shape(tuple(some_of(rng, lambda: random_condition(rng, depth - 1))))


def random_document(rng):
    roots = ["args", "caller", "session"][: rng.randint(2, 3)]
    return {root: {key: random_value(rng, rng.randint(0, 4)) for key in "ab"} for root in roots}


# Hypothesis supplies only the seed: drawing each part from it would try far fewer cases in the same time.
@settings(max_examples=600, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_conditions_agree_with_the_reference(rng):
    when, unless = random_condition(rng, rng.randint(0, 2)), random_condition(rng, 0)
    surely_true, surely_false = compile_passes(None, when), compile_passes(when, None)
    passes = compile_passes(when, unless)
    for _ in range(30):
        document = random_document(rng)
        expected = reference(when, document)
        found = (surely_true(document), surely_false(document))
        assert found == (expected is True, expected is False), (when, document)
        fires = expected is not False and reference(unless, document) is not True
        assert passes(document) is not fires, (when, unless, document)
