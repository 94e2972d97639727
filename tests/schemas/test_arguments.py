"""Closing, explanations, repairs and defaults, case by case."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from callgate.checks.closing import close
from callgate.checks.schema import ArgumentSchema
from callgate.policy.paths import ValuePath
from callgate.policy.schema import link_schema

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def obj(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def build(written, *filled):
    linked = link_schema(written, Path("policy.yaml"), Path()).schema
    return ArgumentSchema(linked, map(ValuePath.parse, filled), coerce=True)


PAYMENT = {
    "oneOf": [
        obj("kind", kind={"const": "card"}, last4=STRING),
        obj("kind", kind={"const": "bank"}, days=INTEGER),
    ]
}
ORDER = obj(
    "id",
    id={"type": "string", "pattern": "^ORD-[0-9]+$"},
    page=optional({"type": "integer", "minimum": 1}),
    price={"type": "number"},
    day={"type": "string", "format": "date"},
    lines={"type": "array", "items": obj(count=INTEGER, gift={"type": "boolean"})},
    stock={"type": "object", "additionalProperties": INTEGER},
    pay=optional(PAYMENT),
    size={"anyOf": [{"enum": ["S", "M"]}, {"type": "string", "pattern": "^[0-9]+cm$"}]},
)
EITHER = {"anyOf": [obj(a=INTEGER), obj(b=INTEGER)]}
MERGED = {"allOf": [obj(at=obj(x=INTEGER)), obj(at=obj(y=INTEGER))]}
CONDITIONAL = obj(ship={}) | {"if": obj("ship"), "then": obj(to=STRING)}
PATTERNED = obj(a={}) | {"anyOf": [{"required": ["a"], "patternProperties": {"^x": {}}}, {}]}
NAMED_AND_PATTERNED = obj(x=obj(a={})) | {"patternProperties": {"^x": obj(b={})}}
MANY = {"oneOf": [obj(f"k{n}", **{f"k{n}": {}}, at=obj(**{f"v{n}": {}})) for n in range(8)]}


@pytest.mark.parametrize(
    ("written", "allowed", "refused"),
    [
        (EITHER, {"a": 1, "b": 2}, {"a": 1, "b": "only a failing branch declares this"}),
        (MERGED, {"at": {"x": 1, "y": 2}}, {"at": {"x": 1, "z": 2}}),
        (CONDITIONAL, {"ship": 1, "to": "x"}, {"to": "x"}),
        (PATTERNED, {"a": 1, "x1": 1}, {"x1": 1}),
        (NAMED_AND_PATTERNED, {"x": {"a": 1, "b": 1}}, {"x2": {"a": 1}}),
        (MANY, {"k1": 1, "at": {"v1": 1}}, {"k1": 1, "at": {"v2": 1}}),
        ({"not": obj("a", a={})}, {"b": 1}, {"a": 1, "b": 1}),
        ({"oneOf": [obj(a={}), obj("b", b={})]}, {"a": 1}, {"b": 1}),
        (obj(next={"$ref": "#"}), {"next": {"next": {}}}, {"next": {"next": {"z": 1}}}),
        (obj(a=obj()) | {"additionalProperties": True}, {"z": 1}, {"a": {"z": 1}}),
        ({"unevaluatedProperties": obj(a={})}, {"z": {"a": 1}}, {"z": {"b": 1}}),
    ],
)
def test_closing(written, allowed, refused):
    schema = build(written)
    assert schema.is_valid(allowed)
    assert not schema.is_valid(refused)


def test_a_plain_object_is_closed_in_place():
    shut = {"additionalProperties": False}
    assert close(obj(a=optional(obj()))) == obj(a=optional(obj() | shut)) | shut


def test_closed_schemas_do_not_grow_exponentially():
    choices = {"allOf": [{"anyOf": [obj(at=obj(**{f"a{n}": {}})), obj(**{f"b{n}": {}})]} for n in range(40)]}
    assert len(json.dumps(close(choices))) < 20 * len(json.dumps(choices))
    # These meet in 2**30 ways, according to which of the last thirty keys were "a".
    refs = [{"$ref": f"#/$defs/d{n}"} for n in range(31)]
    chain = {f"d{n}": obj(a=refs[n + 1], b=refs[n + 1]) for n in range(1, 30)}
    chain |= {"d0": obj(a={"allOf": refs[:2]}, b=refs[0]), "d30": obj(a={}, b={})}
    assert len(close(refs[0] | {"$defs": chain})["$defs"]) < 2200


@pytest.mark.parametrize(
    ("extra", "text"),
    [
        ({"id": "secret"}, "`id` must match the pattern `^ORD-[0-9]+$`."),
        ({"page": 0}, "`page` must be at least 1."),
        ({"page": "1"}, "`page` must be an integer or null."),
        ({"day": "2026-02-30"}, "`day` must be a valid date, such as 2030-01-31."),
        ({"lines": [{}, {"count": "2"}]}, "`lines[1].count` must be an integer."),
        ({"lines": [{"secret": 1}]}, "`lines[0]` must have no keys other than `count`, `gift`."),
        ({"stock": {"4821": "x", "id": "y"}}, "`stock.*` must be an integer."),
        ({"pay": {"kind": "bank", "days": "x"}}, "`pay.days` must be an integer."),
        ({"pay": {"kind": "bank", "last4": "x"}}, "`pay` must have no keys other than `kind`, `days`."),
        ({"pay": {"kind": "secret"}}, '`pay.kind` must be one of "card", "bank".'),
        ({"pay": {}}, "`pay.kind` is required."),
        ({"size": "XL"}, '`size` must be one of "S", "M", or match the pattern `^[0-9]+cm$`.'),
    ],
)
@pytest.mark.parametrize("size", [1, 10**6])
def test_explanations(extra, text, size):
    assert build(ORDER).explain({"id": "ORD-1"} | extra, size) == text


def test_other_explanations():
    assert build(obj("a", "b", a={}, b={})).explain({}, 2) == "`a` is required. `b` is required."
    assert build(obj()).explain({"secret": 1}, 2) == "The arguments must be empty."
    assert build(CONDITIONAL).explain({"to": "x"}, 2) == "`to` is not allowed with the other values given."
    assert build(EITHER).explain({"a": "x", "b": "y"}, 2) == "`a` must be an integer."
    sealed = EITHER | {"unevaluatedProperties": False}
    assert (
        build(sealed).explain({"z": 1}, 2)
        == "The arguments must have only keys that apply here, out of `a`, `b`."
    )
    one = {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert build(one).explain({}, 2) == "The arguments must have `a`, or have `b`."


def test_explanations_are_bounded():
    schema = build(obj(a={"items": {"enum": list(range(5000))}}))
    text = schema.explain({"a": ["x"] * 100}, 500)
    assert text.count("must") == 5 and text.endswith("There are more faults.") and len(text) < 3100
    assert schema.explain({"a": ["x"] * 100}, 10**6).count("must") == 1


def test_a_fault_deep_in_a_recursive_union_is_found():
    schema = build({"anyOf": [obj(k={"const": n}, next={"$ref": "#"}) for n in range(2)]})
    value = 1
    for _ in range(40):
        value = {"k": 0, "next": value}
    assert schema.explain(value, 1).endswith("next.next` must be an object.")


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"page": "7", "price": "0.1", "day": None}, {"page": 7, "price": 0.1}),
        ({"page": None, "price": "2.0"}, {"page": None, "price": 2}),
        ({"lines": '[{"count": "2", "gift": "false"}, "{}"]'}, {"lines": [{"count": 2, "gift": False}, {}]}),
        ({"pay": '{"kind": "bank", "days": "3"}'}, {"pay": {"kind": "bank", "days": 3}}),
        (
            {"pay": {"kind": "card", "last4": "4821"}, "page": "1"},
            {"pay": {"kind": "card", "last4": "4821"}, "page": 1},
        ),
        ({"stock": {"7": "9007199254740993"}}, {"stock": {"7": 9007199254740993}}),
    ],
)
def test_repairs(sent, received):
    repaired = build(ORDER).repair({"id": "ORD-1"} | deepcopy(sent), 64)
    assert json.dumps(repaired) == json.dumps({"id": "ORD-1"} | received)


@pytest.mark.parametrize(
    "sent",
    [
        *[{"page": text} for text in ("7.5", "007", "true", '"7"', "")],
        *[{"price": text} for text in ("0.10000000000000000001", "NaN", "1e-999")],
        {"lines": '[{"count": 1.00000000000000000001}]'},
        {"id": None},
        {"id": "7"},
        {"undeclared": None},
        {"stock": {"free": None}},
        {"lines": [None]},
    ],
)
def test_what_would_lose_something_is_not_repaired(sent):
    assert build(ORDER).repair({"id": "ORD-1"} | sent, 64) is None


def test_repairs_keep_to_the_depth_limit():
    assert build(ORDER).repair({"id": "ORD-1", "lines": "[{}]"}, 2) is None
    assert build(ORDER).repair({"id": "ORD-1", "lines": "[{}]"}, 3) == {"id": "ORD-1", "lines": [{}]}


def test_dropping_nulls_repairs_nothing_else():
    sent = {"id": "ORD-1", "page": "7", "pay": {"kind": "card", "last4": None}}
    assert build(ORDER).drop_nulls(sent) == {"id": "ORD-1", "page": "7", "pay": {"kind": "card"}}


DEFAULTS = obj(
    one={"default": 1.0},
    none={"default": None},
    wrong={"type": "integer", "default": "7"},
    tags={"default": []},
    box=optional(obj(w={"default": 2})),
    made=obj(w={"default": 3}) | {"default": {}},
    rows={"items": obj(n={"default": 4})},
    free={"additionalProperties": obj(n={"default": 5})},
    either={"anyOf": [obj(n={"default": 6}), obj(n={"default": 7})]},
)


def test_defaults_are_filled_only_where_they_are_read():
    fill = build(DEFAULTS, "args.one", "args.tags", "args.box.w", "args.made.w", "args.rows[*].n").fill
    first, second = {"rows": [{}, {"n": 0}]}, {"box": {}}
    fill(first)
    fill(second)
    assert first == {"rows": [{"n": 4}, {"n": 0}], "one": 1, "tags": [], "made": {"w": 3}}
    assert second["box"] == {"w": 2}
    assert first["tags"] is not second["tags"] and type(first["one"]) is int
    assert build(DEFAULTS, "args.none", "args.wrong", "args.either.n", "caller.one").fill is None


def test_a_default_spelt_out_equals_one_left_out():
    strip = build(DEFAULTS).without_defaults
    sent = {"one": 1, "none": None, "made": {"w": 3}, "rows": [{"n": 4}], "free": {"k": {"n": 5}}}
    before = deepcopy(sent)
    assert strip(sent) == {"rows": [{}], "free": {"k": {}}}
    assert sent == before
    assert strip({"one": True}) == {"one": True}
    assert build(ORDER).without_defaults is None


OMISSION = ", or be omitted instead of null."
EITHER_KEY = {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}


@pytest.mark.parametrize(
    ("written", "arguments", "expected"),
    [
        (obj(a=STRING), {"a": None}, f"`a` must be a string{OMISSION}"),
        (obj(a={"enum": ["x", "y"]}), {"a": None}, f'`a` must be one of "x", "y"{OMISSION}'),
        (obj(a={"anyOf": [STRING, INTEGER]}), {"a": None}, f"`a` must be a string or an integer{OMISSION}"),
        (obj("a", a=optional(obj(b=INTEGER))), {"a": {"b": None}}, f"`a.b` must be an integer{OMISSION}"),
        (
            ORDER,
            {"id": "ORD-1", "lines": [{"count": None}]},
            f"`lines[0].count` must be an integer{OMISSION}",
        ),
        (PAYMENT, {"kind": "bank", "days": None}, f"`days` must be an integer{OMISSION}"),
        (obj(a=STRING), {"a": 1}, "`a` must be a string."),
        (obj("a", a=STRING), {"a": None}, "`a` must be a string."),
        (obj(a={"type": "array", "items": STRING}), {"a": [None]}, "`a[0]` must be a string."),
        ({"allOf": [obj(a=STRING), {"required": ["a"]}]}, {"a": None}, "`a` must be a string."),
        (obj(a=STRING, b=STRING) | EITHER_KEY, {"a": None}, "`a` must be a string."),
        (obj(a=STRING, b=STRING) | EITHER_KEY, {"a": None, "b": ""}, f"`a` must be a string{OMISSION}"),
        (
            {"anyOf": [obj("a", a=STRING), obj("b", "c", b=STRING, c=STRING)]},
            {"a": None},
            "`a` must be a string.",
        ),
        (PAYMENT, {"kind": None}, '`kind` must be one of "card", "bank".'),
    ],
)
def test_null_is_answered_with_omission_only_where_the_key_is_optional(written, arguments, expected):
    assert build(written).explain(arguments, 1) == expected
