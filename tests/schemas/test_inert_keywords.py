"""Keywords that would check nothing are load errors, and `init` repairs them."""

import json

import pytest

from callgate import Call, Caller, Engine, PolicyError
from callgate.review.drafting.mending import mend_schema

DRAFT7 = "http://json-schema.org/draft-07/schema#"
NUMBER, STRING = {"type": "number"}, {"type": "string"}
AMOUNT, LIMIT = {"$ref": "#/definitions/amount"}, {"$ref": "#/definitions/limit"}
DEFINITIONS = {"definitions": {"amount": NUMBER, "limit": {"maximum": 5}}}


def wrap_argument(schema, **root):
    return {"properties": {"x": schema}, **DEFINITIONS, **root}


@pytest.fixture
def load_schema(tmp_path):
    def load(schema):
        (tmp_path / "tool.json").write_text(json.dumps(schema, indent=1), "utf-8")
        tool = {"schema": {"$ref": "tool.json"}, "roles": ["*"], "retry": "read_only"}
        (tmp_path / "policy.yaml").write_text(json.dumps({"version": 1, "tools": {"t": tool}}), "utf-8")
        return Engine.load(tmp_path / "policy.yaml")

    return load


INERT = [
    (wrap_argument({"type": "string", "minimum": 1}), "minimum", "use 'minLength'"),
    (wrap_argument({"type": ["integer", "null"], "maxLength": 3}), "maxLength", "use 'maximum'"),
    (wrap_argument({"type": "array", "format": "uuid"}), "format", "move it into 'items'"),
    (wrap_argument({"type": "object", "maxItems": 2}), "maxItems", "use 'maxProperties'"),
    (wrap_argument({"type": "boolean", "pattern": "^t"}), "pattern", "change the type to string"),
    (wrap_argument({"enum": ["1", "2"], "multipleOf": 2}), "multipleOf", "type string"),
    (wrap_argument(AMOUNT | {"maxLength": 2}), "maxLength", "type number"),
    (wrap_argument({"type": "array", "not": {"pattern": "^a"}}), "pattern", "type array"),
    (wrap_argument(STRING, allOf=[{"properties": {"x": {"minimum": 1}}}]), "minimum", "type string"),
    (wrap_argument(STRING, maxLength=9), "maxLength", "type object"),
    (wrap_argument({"exclusiveMinimum": 0}), "exclusiveMinimum", "add type: number"),
    (wrap_argument({"format": "email"}), "format", "add type: string"),
    (wrap_argument({"items": STRING}), "items", "add type: array"),
    (wrap_argument({"type": "array", "items": {"required": ["a"]}}), "required", "add type: object"),
    (wrap_argument({"anyOf": [STRING, {"minimum": 1}]}), "minimum", "add type: number"),
    ({"properties": {"x": LIMIT | NUMBER, "y": LIMIT}, **DEFINITIONS}, "maximum", "add type: number"),
    (wrap_argument(AMOUNT | {"enum": [1]}, **{"$schema": DRAFT7}), "enum", "allOf"),
]


@pytest.mark.parametrize(("schema", "keyword", "text"), INERT)
def test_an_inert_keyword_is_an_error_at_its_position(load_schema, schema, keyword, text):
    with pytest.raises(PolicyError) as raised:
        load_schema(schema)
    lines = json.dumps(schema, indent=1).splitlines()
    line_number = next(number for number, line in enumerate(lines, 1) if f'"{keyword}"' in line)
    assert len(raised.value.problems) == 1
    assert f"tool.json:{line_number}:" in str(raised.value)
    assert text in str(raised.value)


@pytest.mark.parametrize(("schema", "keyword", "_"), INERT)
def test_init_repairs_an_inert_keyword_with_a_note(load_schema, schema, keyword, _):
    mended, notes = mend_schema("t", schema)
    load_schema(mended)
    assert any(f"'{keyword}'" in note.text for note in notes)


@pytest.mark.parametrize(
    "schema",
    [
        {"required": ["x"], "anyOf": [{"required": ["y"]}, {"minProperties": 3}]},
        wrap_argument({"type": "integer", "format": "int64", "minimum": 0}),
        wrap_argument({"type": ["string", "number"], "maximum": 5, "maxLength": 5}),
        wrap_argument({"anyOf": [NUMBER, {"type": "null"}], "maximum": 5}),
        wrap_argument({"allOf": [AMOUNT, LIMIT]}),
        wrap_argument(AMOUNT | {"maximum": 5}),
        wrap_argument(STRING | {"oneOf": [{"format": "date"}, {"maxLength": 0}]}),
        wrap_argument({"const": 3, "minimum": 1}),
        wrap_argument({"if": STRING, "then": {"maxLength": 5}}),
        wrap_argument({"type": ["string", "array"], "if": STRING, "else": {"maxItems": 5}}),
        wrap_argument(NUMBER, **{"if": {"properties": {"y": {"minimum": 1}}}, "then": wrap_argument(LIMIT)}),
        wrap_argument(LIMIT, oneOf=[wrap_argument(NUMBER), wrap_argument({"type": "null"})]),
        wrap_argument({"type": "array", "items": NUMBER, "contains": {"minimum": 1}}),
        wrap_argument({"type": "object", "propertyNames": {"pattern": "^a"}}),
        wrap_argument({"type": "string", "required": [], "uniqueItems": False}),
        wrap_argument(AMOUNT | {"description": "In euros."}, **{"$schema": DRAFT7}),
        wrap_argument({"$ref": DRAFT7}),
        wrap_argument({"$ref": "https://json-schema.org/draft/2020-12/schema"}),
    ],
)
def test_a_type_may_come_from_the_context(load_schema, schema):
    load_schema(schema)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (wrap_argument({"maximum": 5}), [5], [6, "9", None]),
        (wrap_argument({"maximum": 5, "nullable": True}), [5, None], [6, "9"]),
        (wrap_argument({"maximum": 5, "maxLength": 1}), [5, "a"], [6, "ab", []]),
        (wrap_argument({"type": "string", "maximum": 5}), ["9"], [1]),
        (wrap_argument(AMOUNT | {"maximum": 5}, **{"$schema": DRAFT7}), [5], [6, "1"]),
        (
            {
                "$schema": DRAFT7,
                "$ref": "#/definitions/a",
                "definitions": {"a": {"properties": {"x": NUMBER}}},
            },
            [1],
            ["1"],
        ),
    ],
)
def test_a_repaired_schema_enforces_the_bound(load_schema, schema, valid, invalid):
    engine = load_schema(mend_schema("t", schema)[0])
    verdicts = [engine.preview(Call("t", {"x": value}), Caller("sam")).allowed for value in valid + invalid]
    assert verdicts == [True] * len(valid) + [False] * len(invalid)
