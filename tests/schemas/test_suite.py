"""The JSON Schema Test Suite's required tests, through linking and the run-time validator."""

import json

import pytest

from callgate.policy.schema import compile_schema, link_schema

DIALECTS = {
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
    "draft7": "http://json-schema.org/draft-07/schema#",
}
NEED_REMOTE_DOCUMENTS = {
    "strict-tree schema, guards against misspelled properties",
    "tests for implementation dynamic anchor and reference link",
    "$ref and $dynamicAnchor are independent of order - $defs first",
    "$ref and $dynamicAnchor are independent of order - $ref first",
    "$ref to $dynamicRef finds detached $dynamicAnchor",
}


@pytest.mark.parametrize(("draft", "total"), [("draft2020-12", 1268 - 18), ("draft7", 904)])
def test_required_tests_pass(public_data, tmp_path, draft, total):
    wrong, count = [], 0
    for file in sorted((public_data / "jsonschema-suite" / draft).glob("*.json")):
        for group in json.loads(file.read_bytes()):
            schema = group["schema"]
            if isinstance(schema, dict):
                schema = {"$schema": DIALECTS[draft], **schema}
            linked = link_schema(schema, tmp_path / "policy.yaml", tmp_path)
            if file.name == "vocabulary.json" or group["description"] in NEED_REMOTE_DOCUMENTS:
                assert linked.schema is None
                continue
            if linked.faults:
                wrong.append((file.name, group["description"], linked.faults))
                continue
            validator = compile_schema(linked.schema)
            for test in group["tests"]:
                count += 1
                # 2020-12 lets a validator assert formats. callgate does, so these must be refused.
                asserted = file.name == "format.json" and "only an annotation" in test["description"]
                if validator.is_valid(test["data"]) != (test["valid"] and not asserted):
                    wrong.append((file.name, group["description"], test["description"]))
    assert wrong == []
    assert count == total
