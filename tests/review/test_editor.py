import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft7Validator

from callgate.cli import main
from callgate.errors import PolicyError
from callgate.policy.documents import read_document
from callgate.policy.loader import load_policy
from callgate.policy.nodes import plain

ROOT = Path(__file__).parents[2]
FILES = [
    file
    for folder in ("policies", "examples", "benchmarks", "tests")
    for file in sorted((ROOT / folder).rglob("*.yaml"))
    if "problems" not in file.parts
]
TOOL = "version: 1\ntools:\n  t: {schema: {type: object}, roles: [a], retry: read_only, %s}\n"


def read(file):
    return plain(read_document(file).root)


@pytest.fixture(scope="module")
def validators():
    schemas = {
        "policy": json.loads(CliRunner().invoke(main, ["schema"]).stdout),
        "test": json.loads(CliRunner().invoke(main, ["schema", "test"]).stdout),
    }
    for schema in schemas.values():
        Draft7Validator.check_schema(schema)
    return {kind: Draft7Validator(schema) for kind, schema in schemas.items()}


def test_every_policy_and_test_file_of_the_project_is_accepted(validators):
    seen = set()
    for file in FILES:
        kind = "test" if file.name.endswith(".test.yaml") else "policy"
        if {"tools", "include", "tests"} & (document := read(file)).keys():
            assert [error.message for error in validators[kind].iter_errors(document)] == [], file
            seen.add(kind)
    assert seen == {"policy", "test"}


@pytest.mark.parametrize(
    "slip",
    [
        "timout: 1s",
        "timeout: 5",
        "timeout: 5 seconds",
        "repeat: 0",
        "repeat: {maks: 2}",
        "coerce: yes",
        "concurrency: {max: 2, per: tennant}",
        "limits: [{max: 2}]",
        "rules: [{id: r, then: denny}]",
        "rules: [{id: r, then: deny, wehn: {args.a: {eq: 1}}}]",
        "rules: [{id: r, then: deny, when: {arg.a: {eq: 1}}}]",
        "rules: [{id: r, then: deny, when: {not: {args.a: {each: {equals: 1}}}}}]",
        "rules: [{id: r, then: deny, when: {args.a: {gt: many}}}]",
    ],
)
def test_a_slip_is_refused_by_both_the_editor_and_the_loader(validators, tmp_path, slip):
    file = tmp_path / "policy.yaml"
    file.write_text(TOOL % "x-note: fine")
    assert validators["policy"].is_valid(read(file))
    file.write_text(TOOL % slip)
    assert not validators["policy"].is_valid(read(file))
    with pytest.raises(PolicyError):
        load_policy(file)


@pytest.mark.parametrize(
    ("step", "valid"),
    [
        ({"call": "t", "expect": "ok"}, True),
        ({"call": "t", "expect": "okay"}, False),
        ({"call": "t", "expect": "ok", "arg": {}}, False),
        ({"call": "t"}, False),
        ({"wiat": "1s"}, False),
        ({}, False),
    ],
)
def test_steps_are_checked(validators, step, valid):
    suite = {"callers": {"a": {}}, "tests": [{"name": "n", "steps": [step]}]}
    assert validators["test"].is_valid(suite) is valid
