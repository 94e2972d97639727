"""Validation, explanation and repair do work in proportion to the size of the arguments."""

import json
import random

import pytest

from callgate.checks import comparisons
from callgate.checks.comparisons import compile_test
from callgate.checks.predicates import Predicates
from callgate.checks.schema import ArgumentSchema
from callgate.policy.schema import compile_schema, validator

NODE, INTEGER = {"$ref": "#/$defs/node"}, {"type": "integer"}
LEAVES = {"type": "array", "items": NODE}
COUNTED = {"type": "string", "format": "email"}


def build_object(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def nest_value(value, depth, wrap):
    for _ in range(depth):
        value = wrap(value)
    return value


BRANCH = build_object(next=NODE, leaves=LEAVES)
LEAF = build_object(tag=COUNTED, size=INTEGER)
RECURSIVE = {
    "plain": build_object(**BRANCH["properties"], **LEAF["properties"]),
    "anyOf": {"anyOf": [BRANCH, build_object(next=NODE, other=INTEGER), LEAF]},
    "oneOf": {
        "oneOf": [
            BRANCH | {"required": ["next"]},
            build_object("leaves", leaves=LEAVES),
            LEAF | {"required": ["tag"]},
        ]
    },
    "allOf": {"allOf": [BRANCH, BRANCH, LEAF]},
    "if": LEAF | {"if": BRANCH, "then": BRANCH, "else": BRANCH},
    "unevaluated": {"allOf": [BRANCH, LEAF], "unevaluatedProperties": False},
}


@pytest.mark.parametrize("node", RECURSIVE.values(), ids=RECURSIVE)
@pytest.mark.parametrize(("size", "is_repairable"), [("7", True), (None, True), ("seven", False)])
@pytest.mark.parametrize("fault_count", [1, 50])
def test_depth_does_not_multiply_the_reads_of_a_leaf(monkeypatch, node, size, is_repairable, fault_count):
    reads = []
    monkeypatch.setitem(validator._ADDRESS_FORMATS, "email", lambda text: not reads.append(text))
    schema = ArgumentSchema(build_object(next=NODE) | {"$defs": {"node": node}}, [], coerce=True)

    def count_reads(depth):
        leaves = [{"tag": "a", "size": size if index >= 50 - fault_count else 7} for index in range(50)]
        arguments = nest_value({"leaves": leaves}, depth, lambda value: {"next": value})
        reads.clear()
        assert not schema.is_valid(arguments)
        assert "].size` " in schema.explain(arguments, 1)
        schema.repair(arguments, 64)
        assert schema.is_valid(arguments) == is_repairable
        return len(reads)

    assert 0 < count_reads(50) <= count_reads(5)


def test_layers_of_encoding_do_not_multiply_the_reads_of_a_sibling(monkeypatch):
    reads = []
    monkeypatch.setitem(validator._ADDRESS_FORMATS, "email", lambda text: not reads.append(text))
    node = build_object(tags={"type": "array", "items": COUNTED}, next=NODE)
    schema = ArgumentSchema(node | {"$defs": {"node": node}}, [], coerce=True)
    counts = []
    for depth in (2, 10):
        reads.clear()
        encoded = nest_value("{}", depth, lambda text: json.dumps({"next": text}))
        repaired = schema.repair({"tags": ["a"] * 20, "next": encoded}, 64)
        assert repaired["next"] == nest_value({}, depth, lambda value: {"next": value})
        counts.append(len(reads))
    assert counts[0] == counts[1]


def test_repair_continues_past_many_values_and_stops_when_it_is_futile():
    schema = ArgumentSchema(build_object(ids={"type": "array", "items": INTEGER}), [], coerce=True)
    assert schema.repair({"ids": ["1"] * 1000}, 64) == {"ids": [1] * 1000}
    assert schema.repair({"ids": ["x", "1"]}, 64) == {"ids": ["x", 1]}
    assert schema.repair({"ids": ["x"] * 1000 + ["1"]}, 64) is None


@pytest.mark.parametrize(
    "create_item",
    [
        lambda index: 10**30 + index,
        lambda index: 2**62 + index,
        lambda index: (2**61 - 1) * index,
        lambda index: (index + 1) * 1e-300,
        lambda index: {"id": 10**30 + index},
        lambda index: [[[0] * 9, 10**30 + index]],
    ],
)
@pytest.mark.parametrize("item_count", [10, 500])
def test_unique_items_reads_each_number_once(monkeypatch, create_item, item_count):
    reads, encode_scalar = [], comparisons._encode_scalar
    monkeypatch.setattr(
        comparisons, "_encode_scalar", lambda value: reads.append(value) or encode_scalar(value)
    )
    is_valid = compile_test({"uniqueItems": True}, Predicates())
    items = list(map(create_item, range(item_count)))
    assert is_valid(items)
    assert len(list(filter(None, reads))) in (item_count - 1, item_count)
    assert not is_valid([*items, create_item(3)])


SCALARS = [0, 1, 1.0, -0.0, True, False, None, "1", "", 0.5, -0.5, 1e-300, 2**53 + 1, 10**30, 10**30 + 1]


def create_value(rng, depth=2):
    if not depth or rng.random() < 0.5:
        return rng.choice(SCALARS)
    items = [create_value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    return items if rng.random() < 0.5 else dict(zip(rng.sample("ab", 2), items, strict=False))


def test_comparisons_agree_with_the_library():
    rng = random.Random(2)
    schemas = [{"uniqueItems": True}, {"uniqueItems": True, "unevaluatedItems": INTEGER}]
    schemas += [{"items": {"const": value}} for value in [*SCALARS, 1e30]]
    schemas += [{"contains": {"enum": rng.sample(SCALARS, 4)}} for _ in range(10)]
    schemas += [
        {"items": {key: bound}} for key in comparisons._BOUND_OPERATORS for bound in (0.5, -0.5, 1e-300)
    ]
    values = [[create_value(rng) for _ in range(rng.randint(1, 5))] for _ in range(1500)]
    for schema in schemas:
        is_valid, expected = compile_test(schema, Predicates()), compile_schema(schema).is_valid
        assert [value for value in values if is_valid(value) != expected(value)] == [], schema


def test_an_exception_in_a_predicate_is_not_a_verdict():
    def interrupt(_):
        raise KeyboardInterrupt

    predicates = Predicates()
    is_valid = predicates.compile({"items": {"not": predicates.embed(interrupt)}})
    with pytest.raises(KeyboardInterrupt):
        is_valid([1])
    assert is_valid([])
