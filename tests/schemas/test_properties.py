"""Random schemas and values, against python-jsonschema and a naive reading of "closed"."""

import re
from copy import deepcopy
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from callgate.checks.closing import close
from callgate.checks.schema import ArgumentSchema
from callgate.policy.schema import Shape, compile_schema, link_schema
from callgate.policy.schema.graph import type_of

NAMES = ["a", "b", "c"]
CANARY = "canary"
# No floats, formats or newlines: there python-jsonschema departs from the specification.
SCALARS = [None, True, 0, 1, 7, "x", "7", CANARY]
LEAVES = [
    *[True, False, {}, {"const": 1}, {"enum": ["x", 0]}, {"minimum": 1}, {"maxLength": 1}, {"pattern": "^x"}],
    *[{"type": name} for name in ("string", "integer", "object", "array", ["null", "boolean"])],
    *[{"required": ["a"]}, {"minProperties": 2}, {"uniqueItems": True}, {"dependentRequired": {"a": ["b"]}}],
]
COMMON = ["properties"] * 6 + ["allOf", "anyOf", "oneOf", "items", "$ref", "leaf", "tag"] * 2
COMMON += ["additionalProperties", "if", "not", "dependentSchemas", "prefixItems", "contains"]
RARE = ["patternProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"]
seeds = st.randoms(use_true_random=True)


def random_schema(rng, keywords, depth, may_refer):
    def same():
        return random_schema(rng, keywords, depth - 1, may_refer)

    def inner():
        return random_schema(rng, keywords, depth - 1, True)

    if depth == 0 or rng.random() < 0.15:
        return deepcopy(rng.choice([*LEAVES, *[{"properties": {name: {}}} for name in NAMES] * 4]))
    node = {}
    for key in rng.sample(keywords, rng.randint(1, 3)):
        if key == "properties":
            node[key] = {name: inner() for name in rng.sample(NAMES, rng.randint(0, 2))}
        elif key in ("allOf", "anyOf", "oneOf"):
            node[key] = [same() for _ in range(rng.randint(1, 2))]
        elif key == "if":
            node |= {"if": same(), "then": same(), "else": same()}
        elif key == "tag":
            node |= {"type": "object", "required": ["c"]}
            node["properties"] = {"a": inner(), "c": {"const": rng.choice([0, 1])}}
        elif key == "leaf":
            node |= deepcopy(rng.choice(LEAVES[2:]))
        elif key == "$ref":
            node |= {key: "#/$defs/shared"} if may_refer else {}
        elif key == "dependentSchemas":
            node[key] = {"b": same()}
        elif key == "patternProperties":
            node[key] = {rng.choice(["^a", "^c"]): inner()}
        else:
            node[key] = same() if key == "not" else [inner()] if key == "prefixItems" else inner()
    return node


def random_value(rng, depth=3):
    roll = rng.random()
    if depth == 0 or roll < 0.25:
        return rng.choice(SCALARS)
    if roll < 0.4:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    return {
        name: random_value(rng, depth - 1) for name in rng.sample([*NAMES * 3, CANARY], rng.randint(0, 2))
    }


def random_case(rng, keywords):
    written = {"allOf": [random_schema(rng, keywords, 3, True)]}
    written["$defs"] = {"shared": random_schema(rng, keywords, 2, False)}
    linked = link_schema(written, Path("policy.yaml"), Path())
    assert linked.faults == ()
    return written, linked.schema, [random_value(rng) for _ in range(20)]


def applying(reference, node, value):
    def passes(sub):
        return reference.evolve(schema=sub).is_valid(value)

    if isinstance(node, bool):
        return []
    subs = [*node.get("allOf", []), *filter(passes, node.get("anyOf", []) + node.get("oneOf", []))]
    if "$ref" in node:
        subs.append(reference.schema["$defs"]["shared"])
    if "if" in node:
        subs.append(node["then" if passes(node["if"]) else "else"])
    if isinstance(value, dict):
        subs += [sub for name, sub in node.get("dependentSchemas", {}).items() if name in value]
    return [node, *(found for sub in subs for found in applying(reference, sub, value))]


def has_only_declared_keys(reference, schemas, value):
    nodes = [node for schema in schemas for node in applying(reference, schema, value)]
    if isinstance(value, list):
        return all(
            has_only_declared_keys(
                reference,
                [
                    n["prefixItems"][0] if i == 0 and "prefixItems" in n else n.get("items", True)
                    for n in nodes
                ],
                item,
            )
            for i, item in enumerate(value)
        )
    if not isinstance(value, dict):
        return True
    listed = [node["properties"] for node in nodes if "properties" in node]
    is_closed = listed and not any("additionalProperties" in node for node in nodes)
    if is_closed and not value.keys() <= set().union(*listed):
        return False
    return all(
        has_only_declared_keys(
            reference,
            [n.get("properties", {}).get(key, n.get("additionalProperties", True)) for n in nodes],
            item,
        )
        for key, item in value.items()
    )


@settings(max_examples=150)
@given(seeds)
def test_the_fast_validator_agrees_with_jsonschema_and_closing_only_refuses_more(rng):
    written, linked, values = random_case(rng, COMMON + RARE)
    before = deepcopy(linked)
    reference, opened, closed = Draft202012Validator(written), *map(compile_schema, (linked, close(linked)))
    assert linked == before
    for value in values:
        assert opened.is_valid(value) == reference.is_valid(value), (written, value)
        assert opened.is_valid(value) or not closed.is_valid(value), (written, value)


@settings(max_examples=200)
@given(seeds)
def test_closing_agrees_with_a_naive_reference(rng):
    written, linked, values = random_case(rng, COMMON)
    reference, closed = Draft202012Validator(written), compile_schema(close(linked))
    for value in values:
        expected = reference.is_valid(value) and has_only_declared_keys(reference, [written], value)
        assert closed.is_valid(value) == expected, (written, value)


@settings(max_examples=150)
@given(seeds)
def test_every_refusal_is_explained_without_quoting_the_call(rng):
    written, linked, values = random_case(rng, COMMON + RARE)
    schema = ArgumentSchema(linked, [], coerce=True)
    for value in values:
        if not schema.is_valid(value):
            for size in (1, 10**6):
                text = schema.explain(value, size)
                assert re.fullmatch(r"(`|The arguments).*\.", text), (written, value)
                assert CANARY not in text
            repaired = schema.repair(deepcopy(value), 64)
            assert repaired is None or repaired != value


def assert_within(shape, value):
    assert shape is not None
    assert type_of(value) in shape.types or (type_of(value) == "integer" and "number" in shape.types)
    if isinstance(value, dict):
        for name, item in value.items():
            assert_within(shape.at([name]), item)
    for item in value if isinstance(value, list) else ():
        assert_within(shape.at(["[*]"]), item)


@settings(max_examples=150)
@given(seeds)
def test_a_shape_never_rules_out_a_valid_value(rng):
    _, linked, values = random_case(rng, COMMON + RARE)
    for value in filter(compile_schema(close(linked)).is_valid, values):
        assert_within(Shape.of(linked), value)
