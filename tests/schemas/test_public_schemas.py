"""Real tool definitions, and real calls to them."""

import gzip
import json

from jsonschema import Draft202012Validator

from callgate.checks.schema import ArgumentSchema
from callgate.policy.schema import link_schema


def records(file):
    with gzip.open(file) as lines:
        return [json.loads(line) for line in lines]


def link_without_unknown_keywords(schema, folder):
    """Link, after removing each keyword that is reported as unknown, as the schema's author would."""
    for fault in link_schema(schema, folder / "policy.yaml", folder).faults:
        assert fault.cause.startswith("unknown schema keyword"), fault
        holder = schema
        for step in fault.path[:-1]:
            holder = holder[step]
        del holder[fault.path[-1]]
    return link_schema(schema, folder / "policy.yaml", folder).schema


def test_bfcl_calls_get_their_published_verdicts(public_data, tmp_path):
    calls = 0
    for record in records(public_data / "bfcl.jsonl.gz"):
        linked = link_without_unknown_keywords(record["tool"]["parameters"], tmp_path)
        schema = ArgumentSchema(linked, [], coerce=False)
        for call in record["calls"]:
            calls += 1
            arguments = call["arguments"]
            if schema.is_valid(arguments):
                assert call["valid"], record["id"]
                continue
            text = schema.explain(arguments, 1)
            assert text, record["id"]
            if call["valid"] and call.get("extra_keys"):
                assert "must have no keys other than" in text or "must be empty" in text, record["id"]
            elif call["valid"]:
                strict = Draft202012Validator(linked, format_checker=Draft202012Validator.FORMAT_CHECKER)
                assert {error.validator for error in strict.iter_errors(arguments)} == {"format"}, record[
                    "id"
                ]
    assert calls == 2154


def test_mcp_schemas_close_and_compile_unless_they_are_broken(public_data, tmp_path):
    for record in records(public_data / "mcp-tools.jsonl.gz"):
        written = record["tool"]["inputSchema"]
        if not record.get("schema_valid", True):
            assert link_schema(written, tmp_path / "policy.yaml", tmp_path).faults
            continue
        linked = link_without_unknown_keywords(written, tmp_path)
        schema = ArgumentSchema(linked, [], coerce=False)
        if "properties" in linked and "additionalProperties" not in linked:
            assert not schema.is_valid({"undeclared-key": 1})
            assert "undeclared-key" not in schema.explain({"undeclared-key": 1}, 1)
