"""Schemas as providers take them, and strict mode's nulls on the way back."""

import gzip
import json

import pytest
from jsonschema import Draft202012Validator

from callgate.formats import anthropic, openai_chat
from callgate.formats.schemas import OPENAI, strict_schema
from callgate.policy.schema import link_schema
from callgate.policy.schema.keywords import subschemas
from support import ANN

TEXT = {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


PET = [record(["kind"], kind={"const": kind}, name=TEXT, **{kind: TEXT}) for kind in ("cat", "dog")]
RICH = record(
    ["id"],
    id={"type": "string", "maxLength": 5, "pattern": "^a", "description": "An id."},
    size={"enum": ["s", "m"], "default": "s"},
    note={"type": ["string", "null"], "default": None},
    home=ref("place") | {"description": "Where."},
    stops={"type": "array", "items": ref("place"), "uniqueItems": True},
    pet={"oneOf": PET},
    maybe={"anyOf": [ref("place"), {"type": "null"}], "default": None},
) | {"$defs": {"place": record(["city"], city=TEXT, zip=TEXT, near=ref("place"))}}
NULLS = dict.fromkeys(RICH["properties"])
PLACE = {"city": "Oslo", "zip": None, "near": None}


@pytest.fixture
def with_schema(load):
    return lambda schema: load(f"tools: {{t: {{schema: {json.dumps(schema)}}}}}")


def function(engine, **options):
    return openai_chat.tools(engine, ANN, **options)[0]["function"]


def assert_strict(node):
    assert node.keys() & {"type", "anyOf"} or node.keys() == {"$ref"}
    assert not node.keys() & {"oneOf", "allOf", "not", "default", "maxLength", "uniqueItems"}
    if "object" in node.get("type", ()):
        assert node["additionalProperties"] is False
        assert node["required"] == list(node["properties"])
    for sub in [*subschemas(node), *node.get("$defs", {}).values()]:
        if sub is not False:
            assert_strict(sub)


@pytest.mark.parametrize("name", ["responses", "chat"])
@pytest.mark.parametrize(
    ("given", "received"),
    [
        ({}, {}),
        ({"home": PLACE | {"near": PLACE}}, {"home": {"city": "Oslo", "near": {"city": "Oslo"}}}),
        ({"stops": [PLACE], "size": "m"}, {"stops": [{"city": "Oslo"}], "size": "m"}),
        ({"pet": {"kind": "dog", "name": None, "dog": None}}, {"pet": {"kind": "dog"}}),
        ({"maybe": PLACE}, {"maybe": {"city": "Oslo"}}),
    ],
)
def test_what_a_strict_model_sends_reaches_the_handler_without_nulls(
    connect, with_schema, name, given, received
):
    provider, engine = connect(name), with_schema(RICH)
    schema = provider.declared(provider.send(tools=provider.format.tools(engine, ANN, strict=True)))["t"]
    assert_strict(schema)
    arguments = NULLS | {"id": "a"} | given
    Draft202012Validator(schema).validate(arguments)
    response = provider.receive(provider.wire([("a", "t", arguments)]))
    (result,) = provider.format.answer(engine, response, ANN, handlers=dict).results
    assert result.value == {"id": "a", "note": None, "maybe": None} | received, result.message


def test_a_constraint_that_strict_mode_lacks_is_told_and_still_enforced(connect, with_schema):
    engine = with_schema(RICH)
    shown = function(engine, strict=True)["parameters"]["properties"]["id"]
    assert shown == {"type": "string", "pattern": "^a", "description": 'An id.\nSchema: {"maxLength":5}'}
    wire = connect("chat").wire([("a", "t", {"id": "abcdefg"}), ("b", "t", NULLS)])
    assert [r.code for r in openai_chat.answer(engine, wire, ANN).results] == ["invalid_arguments"] * 2


@pytest.mark.parametrize(
    "part",
    [
        {},
        {"type": "object"},
        {"type": "array"},
        record(a=TEXT) | {"additionalProperties": TEXT},
        record(a=TEXT) | {"patternProperties": {"^x": TEXT}},
        record(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"allOf": [record(a=TEXT), record(b=TEXT)]},
        {"type": "array", "prefixItems": [TEXT], "items": TEXT},
        {"enum": [[1]]},
        {"anyOf": [record(a=TEXT), record(a={"type": "integer"}, b=TEXT)]},
        {"type": ["string", "null"]},
    ],
)
def test_a_schema_that_strict_mode_cannot_say_falls_back(with_schema, part):
    engine = with_schema(record(part=part))
    assert function(engine, strict=True) == {"name": "t", "parameters": record(part=part)}


@pytest.mark.parametrize("name", ["responses", "chat", "anthropic", "bedrock"])
def test_strict_is_set_for_each_tool(connect, engine, name):
    provider = connect(name)
    body = provider.send(tools=provider.format.tools(engine, ANN, strict=True))
    assert json.dumps(body).count('"strict": true') == 1
    echo = provider.declared(body)["echo"]
    assert echo["additionalProperties"] is False
    assert echo["required"] == (["text", "times"] if name in ("responses", "chat") else [])


def test_claude_takes_no_recursion_in_strict_mode(with_schema):
    assert "strict" not in anthropic.tools(with_schema(RICH), ANN, strict=True)[0]


def test_a_union_at_the_root_is_shown_as_one_object(with_schema):
    schema = function(with_schema({"oneOf": PET}), strict=True)["parameters"]
    assert schema.keys() == {"type", "properties", "description"}
    assert list(schema["properties"]) == ["kind", "name", "cat", "dog"]
    Draft202012Validator(schema).validate({"kind": "dog", "dog": "Rex"})


def test_real_tools_convert_to_valid_strict_schemas(public_data, tmp_path):
    with gzip.open(public_data / "mcp-tools.jsonl.gz") as lines:
        written = [json.loads(line)["tool"]["inputSchema"] for line in lines]
    linked = [link_schema(schema, tmp_path / "p.yaml", tmp_path).schema for schema in written]
    converted = [strict for schema in linked if schema and (strict := strict_schema(schema, OPENAI))]
    assert len(converted) > len(written) / 2
    for schema in converted:
        assert_strict(schema)
