"""Linking, the faults that it reports, and the shape of what it gives."""

import json

import pytest

from callgate.policy.schema import Shape, compile_schema, link_schema, pattern_fault

DRAFT4 = "http://json-schema.org/draft-04/schema#"
DRAFT7 = "http://json-schema.org/draft-07/schema#"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "policy" / "schemas").mkdir(parents=True)
    return tmp_path / "policy"


@pytest.fixture
def link(root):
    return lambda schema: link_schema(schema, root / "policy.yaml", root)


@pytest.mark.parametrize(
    ("schema", "path", "text"),
    [
        (
            {"items": {"maxLenght": 3}},
            ("items", "maxLenght"),
            "unknown schema keyword 'maxLenght'|did you mean 'maxLength'?",
        ),
        (
            {"$defs": {"unused": {"requried": []}}},
            ("$defs", "unused", "requried"),
            "unknown schema keyword 'requried'|did you mean 'required'?",
        ),
        (
            {"nullable": True},
            ("nullable",),
            "unknown schema keyword 'nullable'|to allow null, write type: [string, \"null\"]",
        ),
        (
            {"city": {"type": "string"}},
            ("city",),
            "unknown schema keyword 'city'|if it is an argument, put it under 'properties'",
        ),
        (
            {"required": True},
            ("required",),
            "'required' must be a list of names|"
            "remove it, and list the required names beside 'properties', as in required: [order_id]",
        ),
        ({"type": "str"}, ("type",), "unknown type 'str'|did you mean 'string'?"),
        (
            {"type": ["string", None]},
            ("type", 1),
            'a type must be text|for the type null, write "null" in quotes',
        ),
        ({"minimum": "3"}, ("minimum",), "'minimum' must be a number|remove the quotes"),
        ({"maximum": float("inf")}, ("maximum",), "a number in a schema must be finite|"),
        (
            {"format": "datetime"},
            ("format",),
            "unknown format 'datetime', so nothing would be checked|did you mean 'date-time'?",
        ),
        (
            {"properties": {"a": "string"}},
            ("properties", "a"),
            "a schema must be a mapping, such as {type: string}|write {type: string}",
        ),
        ({"properties": {404: {}}}, ("properties", 404), "a name must be text|put it in quotes"),
        (
            {"$schema": DRAFT7, "prefixItems": [{}]},
            ("prefixItems",),
            "'prefixItems' would be ignored: the draft that '$schema' names does not have it|"
            "remove '$schema' to use JSON Schema 2020-12",
        ),
        (
            {"$ref": "#/$defs/adress", "$defs": {"address": {}}},
            ("$ref",),
            "'#/$defs/adress' does not lead to a schema|did you mean '#/$defs/address'?",
        ),
        (
            {"$ref": "../secret.json"},
            ("$ref",),
            "'../secret.json' is outside the policy's folder|move the file into it",
        ),
        ({"$ref": "a.yaml"}, ("$ref",), "'a.yaml' is not a .json file|'$ref' reaches only JSON files"),
        (
            {"$ref": "https://schemas.invalid/a.json"},
            ("$ref",),
            "'https://schemas.invalid/a.json' is an address, and schemas are never fetched|"
            "save the schema as a JSON file in the policy's folder, and give its relative path",
        ),
        (
            {"anyOf": [{"$ref": "#"}]},
            ("anyOf", 0, "$ref"),
            "this reference leads back to itself, so checking a value would never end|"
            "a schema may refer to itself only inside 'properties' or 'items'",
        ),
    ],
)
def test_a_fault_has_a_place_a_cause_and_a_fix(link, schema, path, text):
    linked = link(schema)
    assert linked.schema is None
    assert [(f.file, f.path, f"{f.cause}|{f.fix}") for f in linked.faults] == [(None, path, text)]


def test_all_faults_come_at_once_each_in_its_own_file(link, root):
    (root / "a.json").write_text('{"tpye": "object"}')
    (root / "b.json").write_text('{\n "é": 1, "é": 2}', encoding="utf-8")
    faults = link({"allOf": [{"$ref": f"{name}.json"} for name in "abc"], "pattern": "("}).faults
    assert {(f.file and f.file.name, f.path, f.at_key, f.position) for f in faults} == {
        ("a.json", ("tpye",), True, None),
        ("b.json", (), False, (2, 14)),
        (None, ("allOf", 2, "$ref"), False, None),
        (None, ("pattern",), False, None),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_linked_into_one_document(link, root, encoding):
    order = {
        "$id": "https://acme.invalid/order",
        "properties": {"z": {"$ref": "共 用.json#/parts/Id"}, "a": {}},
    }
    (root / "schemas" / "order.json").write_text(json.dumps(order), encoding=encoding)
    (root / "schemas" / "共 用.json").write_text('{"parts": {"Id": {"description": "é"}}}', encoding=encoding)
    linked = link({"$ref": "schemas/order.json"})
    expected = {"properties": {"z": {"$ref": "#/$defs/Id"}, "a": {}}, "$defs": {"Id": {"description": "é"}}}
    assert json.dumps(linked.schema) == json.dumps(expected)
    assert {file.name for file in linked.files} == {"order.json", "共 用.json"}


def test_a_symlink_cannot_leave_the_folder(link, root):
    (root.parent / "outside.json").write_text("{}")
    try:
        (root / "inside.json").symlink_to(root.parent / "outside.json")
    except OSError:
        pytest.skip("this system does not let us make symlinks")
    assert link({"$ref": "inside.json"}).faults[0].cause == "'inside.json' is outside the policy's folder"


def test_an_oversized_file_is_not_read(link, root):
    with (root / "big.json").open("wb") as file:
        file.truncate(16 * 2**20 + 1)
    linked = link({"$ref": "big.json"})
    assert (linked.faults[0].cause, linked.files) == ("'big.json' is larger than 16 MiB", {})


def test_a_very_long_chain_of_references_is_refused(link):
    chain = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(1000)} | {"d1000": {}}
    (fault,) = link({"items": {"$ref": "#/$defs/d0"}, "$defs": chain}).faults
    assert fault.cause == "this schema cannot be used: it nests too deeply"


@pytest.mark.parametrize(
    ("written", "modern"),
    [
        ({"$schema": DRAFT4, "minimum": 1, "exclusiveMinimum": True}, {"exclusiveMinimum": 1}),
        ({"$schema": DRAFT7, "items": [{}], "additionalItems": False}, {"prefixItems": [{}], "items": False}),
        (
            {"dependencies": {"a": ["b"], "c": {}}},
            {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"c": {}}},
        ),
        ({"$schema": DRAFT7, "$ref": "#/definitions/a", "minimum": 1, "definitions": {"a": {}}}, {}),
        ({"x-note": {"any": 1}, "format": "uuid4"}, {"x-note": {"any": 1}, "format": "uuid4"}),
    ],
)
def test_older_drafts_are_translated_and_notes_kept(link, written, modern):
    assert link(written).schema == modern


@pytest.mark.parametrize("draft", [DRAFT4, "https://json-schema.org/draft/2019-09/schema"])
def test_the_standard_metaschemas_can_be_referred_to(link, draft):
    validator = compile_schema(link({"$ref": draft}).schema)
    assert validator.is_valid({"properties": {"a": {"minLength": 1}}})
    assert not validator.is_valid({"properties": {"a": {"minLength": -1}}})


def test_patterns_must_match_in_linear_time():
    assert pattern_fault(r"^(a+)+\p{Letter}$") is None
    assert "needs backtracking" in pattern_fault("^(?!admin)")
    assert "needs backtracking" in pattern_fault(r"(a)\1")
    assert (
        pattern_fault("[a")
        == "this pattern is not a valid regular expression: check its brackets and backslashes"
    )


def test_an_email_has_no_display_text():
    assert not compile_schema({"format": "email"}).is_valid("Ann <ann@example.com>")


def test_a_shape_follows_references_unions_and_recursion(link):
    node = {
        "type": "object",
        "properties": {
            "size": {"type": ["integer", "number"], "default": 2},
            "kids": {"anyOf": [{"type": "array", "items": {"$ref": "#"}}, {"type": "null"}]},
            "tags": {"type": "object"},
        },
        "oneOf": [{"properties": {"mode": {"enum": [1, "a"]}}}, {"required": ["size"]}],
    }
    shape = Shape.of(link(node).schema)
    assert shape.names == ("size", "kids", "tags", "mode")
    size = shape.at(["kids", "[*]", "kids", "[*]", "size"])
    assert (size.types, size.default) == ({"number"}, 2)
    assert shape.at(["mode"]).types == {"integer", "string"}
    assert shape.at(["tags", "anything"]) is not None
    for steps in (["colour"], ["size", "x"], ["size", "[*]"], ["kids", "size"], ["kids", "[*]", "colour"]):
        assert shape.at(steps) is None
