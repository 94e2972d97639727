import json
from pathlib import Path

import pytest
import yaml

from callgate.policy.grammar import GRAMMAR
from callgate.policy.model import Tool
from callgate.review.diff import compare
from callgate.review.diff.settings import TOOL_RULES
from review.policies import ROLES, assert_example_is_real, load

CASES = yaml.safe_load(Path(__file__).with_name("diff_cases.yaml").read_text())
TOP_LEVEL = ("policy", "role", "session", "top-level rule", "top-level limit", "selector")
SCHEMA = {
    "properties": {"n": {"type": "integer"}, "s": {"type": "string"}, "l": {"type": "array"}},
    "required": ["n", "s"],
}
BASE = {
    "roles": ROLES,
    "defaults": {"roles": ["agent"], "retry": "read_only", "schema": SCHEMA},
    "tools": {"t": {}, "u": {}},
}
BACKWARDS = {"wider": "narrower", "narrower": "wider", "undecided": "undecided"}


def policy_with(section, edit):
    if section in ("condition", "test"):
        edit = {"rules": [{"id": "r", "unless": edit, "then": "deny"}]}
    if section not in TOP_LEVEL:
        edit = {"tools": {"t": edit}}
    return BASE | {key: BASE[key] | value if key in BASE else value for key, value in edit.items()}


def test_every_key_of_the_grammar_has_a_case():
    for section, keys in GRAMMAR.items():
        inherited = GRAMMAR.get(section.removeprefix("top-level "), {}) if "top-level" in section else {}
        assert set(CASES.get(section, ())) == set(keys) - set(inherited), section


def test_every_part_of_a_tool_has_a_rule():
    assert set(TOOL_RULES) == set(Tool.__struct_fields__)


@pytest.mark.parametrize(
    ("section", "before", "after", "expected", "expected_backwards"),
    [
        pytest.param(
            section, *[*case, [BACKWARDS[each] for each in case[2]]][:4], id=f"{section}.{key}-{number}"
        )
        for section, keys in CASES.items()
        for key, cases in keys.items()
        for number, case in enumerate(cases)
    ],
)
def test_an_edit_and_its_undoing(tmp_path, section, before, after, expected, expected_backwards):
    rule = {"id": "r", "when": {"args.n": {"gt": 5}}, "then": "deny"}
    (tmp_path / "extra.yaml").write_text(json.dumps({"rules": [rule]}))
    old = load(tmp_path / "old.yaml", policy_with(section, before))
    new = load(tmp_path / "new.yaml", policy_with(section, after))
    for one, other, directions in ((old, new, expected), (new, old, expected_backwards)):
        changes = compare(one, other)
        found, directions = {change.direction for change in changes}, set(directions)
        assert "undecided" in found if directions == {"undecided"} else found == directions, changes
        for change in changes:
            assert change.source
            if section in ("condition", "test"):
                assert change.example
            if change.example:
                assert_example_is_real(change, one, other)
