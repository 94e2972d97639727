"""Random policies, randomly edited: whatever a call gains or loses, diff has said so."""

import copy
import os
import random
from collections import Counter

from callgate import Call, Caller, PolicyError
from callgate.review.diff import compare
from review.policies import PROGRESS, assert_example_is_real, engine_for, load

ROUNDS = int(os.environ.get("CALLGATE_EXAMPLES", 120))
ROLES = ["a", "b", "c"]
WORDS = ["x", "X", "xy", "7", "/srv/a", "/srv/../etc", "https://a.com/", "https://w.a.com/"]
NUMBERS = [-1, 0, 1, 2, 2.5, 3, 7]


def some(rng, items, least=0):
    return rng.sample(items, rng.randint(least, min(3, len(items))))


def number_schema(rng):
    options = [
        ("minimum", rng.choice(NUMBERS)),
        ("maximum", rng.choice([2, 3, 7])),
        ("default", rng.choice([1, 3])),
    ]
    return {
        "type": rng.choice(["integer", "number", ["integer", "null"], ["integer", "string"]]),
        **dict(some(rng, options)),
    }


def text_schema(rng):
    options = [
        ("enum", some(rng, WORDS, 2)),
        ("maxLength", rng.choice([1, 9])),
        ("default", "x"),
        ("pattern", "^x"),
    ]
    return {"type": "string", **dict(rng.sample(options, rng.randint(0, 1)))}


def item_test(rng):
    word = rng.choice(WORDS[:3])
    return rng.choice(
        [
            {"eq": word},
            {"eq": word, "ignore_case": True},
            {"not_in": some(rng, WORDS, 1)},
            {"starts_with": word},
            {"under": rng.choice(["/srv", "/"])},
            {"host_in": rng.choice(["a.com", "*.a.com"])},
            {"same_as": "caller.own"},
            {"one_of": "caller.roles"},
        ]
    )


def condition(rng, depth=2):
    if depth and rng.random() < 0.25:
        parts = [condition(rng, depth - 1) for _ in range(2)]
        return rng.choice([{"any": parts}, {"all": parts}, {"not": parts[0]}])
    bound, quantifier = {rng.choice(["gt", "lte", "ne"]): rng.choice(NUMBERS)}, rng.choice(["each", "some"])
    return rng.choice(
        [
            {"args.n": bound},
            {"args.n": {"present": rng.random() < 0.5}},
            {"args.o.n": bound},
            {"args.rows[*].n": {quantifier: bound}},
            {"args.s": item_test(rng)},
            {"args.l": {quantifier: item_test(rng)}},
            {"caller.roles": {"has": rng.choice(ROLES)}},
            {"caller.roles": {"each": {"ne": rng.choice(ROLES)}}},
            {"session.marks": {"has": "m"}},
        ]
    )


def rule(rng, name):
    parts = {word: condition(rng) for word in some(rng, ["when", "unless"], 1)}
    return {"id": name, "then": rng.choice(["deny", "approve"]), **parts} | (
        {"mode": "shadow"} if rng.random() < 0.1 else {}
    )


def limits(rng):
    limit = {"max": rng.choice([2, 5]), "every": "1h", "then": rng.choice(["deny", "approve"])}
    options = [("sum", "args.n"), ("per", "args.s"), ("when", condition(rng))]
    return [limit | dict(some(rng, options))] if rng.random() < 0.4 else []


def random_policy(rng):
    def holder():
        return {"type": "object", "properties": {"n": number_schema(rng)}}

    properties = {
        "n": number_schema(rng),
        "s": text_schema(rng),
        "l": {"type": "array", "items": text_schema(rng)},
        "o": holder() | rng.choice([{}, {"default": {}}, {"default": {"n": 2}}]),
        "rows": {"type": "array", "items": holder()},
    }
    tool = {
        "schema": {"properties": properties, "required": some(rng, list(properties))},
        "roles": rng.choice([["*"], some(rng, ROLES, 1)]),
        "retry": "read_only",
        "coerce": rng.random() < 0.15,
        "rules": [rule(rng, f"r{n}") for n in range(rng.randint(1, 3))],
        "limits": limits(rng),
    }
    roles = {"a": {}, "b": {"includes": some(rng, ["a"])}, "c": {"includes": some(rng, ["a", "b"])}}
    return {"roles": roles, "tools": {"t": tool}}


def mutated(rng, policy):
    """One part of it is replaced by the same part of another."""
    edited = copy.deepcopy(policy)
    target, donor = edited, random_policy(rng)
    while True:
        shared = (
            [key for key in donor if key in target]
            if isinstance(donor, dict)
            else range(min(len(donor), len(target)))
        )
        key = rng.choice(
            [*shared, *(3 * [k for k in ("tools", "rules", "schema", "properties") if k in shared])]
        )
        one, other = target[key], donor[key]
        goes_on = type(one) is type(other) and isinstance(one, dict | list) and one and other
        if goes_on and isinstance(one, dict):
            goes_on = one.keys() & other.keys()
        if not goes_on or (key not in ("tools", "t", "schema", "properties") and rng.random() < 0.5):
            target[key] = other
            return edited
        target, donor = one, other


def random_call(rng):
    def holder():
        return rng.choice([{}, {"n": rng.choice(NUMBERS)}])

    values = {
        "n": rng.choice([*NUMBERS, None, "1"]),
        "s": rng.choice([*WORDS, "a"]),
        "l": some(rng, WORDS),
        "o": holder(),
        "rows": [holder() for _ in range(rng.randint(0, 2))],
    }
    arguments = {name: value for name, value in values.items() if rng.random() < 0.75}
    caller = Caller("c", some(rng, ROLES), attrs={"own": rng.choice([values["s"], "x", None])})
    return Call("t", arguments, marks=some(rng, ["m"])), caller


def test_no_gain_or_loss_goes_unreported(tmp_path):
    seen = Counter()
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        written = random_policy(rng)
        try:
            old, new = load(tmp_path / "a.yaml", written), load(tmp_path / "b.yaml", mutated(rng, written))
        except PolicyError:
            continue
        changes = compare(old, new)
        said = {change.direction for change in changes}
        seen.update(said or ["same"])
        for change in changes:
            if change.example:
                assert_example_is_real(change, old, new)
        engines = engine_for(old), engine_for(new)
        for _ in range(200):
            call, caller = random_call(rng)
            before, after = (PROGRESS.get(engine.preview(call, caller).code, 0) for engine in engines)
            if after > before:
                seen["gains"] += 1
                assert said & {"wider", "undecided"}, (seed, call, caller, changes)
            assert after == before or said, (seed, call, caller)
    assert min(seen[kind] for kind in ("wider", "narrower", "same", "gains")) > ROUNDS / 10
    assert seen["undecided"] < ROUNDS / 10
