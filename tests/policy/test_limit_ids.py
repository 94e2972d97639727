"""A limit's `id`, and the key that it gives the limit's count."""

import re

import pytest

from callgate import PolicyError
from callgate.policy.loader import load_policy

DEFAULTS = """version: 1
defaults:
  roles: ["*"]
  retry: read_only
  schema: {type: object, properties: {amount: {type: integer}}}
"""


@pytest.fixture
def load_limits(tmp_path):
    def load(a="", b="", top=""):
        path = tmp_path / "policy.yaml"
        path.write_text(f"{DEFAULTS}tools: {{a: {{limits: [{a}]}}, b: {{limits: [{b}]}}}}\nlimits: [{top}]")
        return [limit for tool in load_policy(path).tools.values() for limit in tool.limits]

    return load


def test_an_id_does_not_change_the_key(load_limits):
    [anonymous], [named] = load_limits("{max: 1, every: 1h}"), load_limits("{id: x, max: 1, every: 1h}")
    assert (anonymous.id, anonymous.id_key, named.id, named.key) == (None, None, "x", anonymous.key)
    assert re.fullmatch("[0-9a-f]{16}", named.id_key)


@pytest.mark.parametrize(
    ("fields", "is_same"),
    [
        ("id: x, max: 9, every: 1d, then: approve, mode: shadow", True),
        ("id: x, max: 1, every: 1h, tools: [b], when: {args.amount: {gt: 1}}", True),
        ("id: x, max: 1, every: 1h, per: caller", True),
        ("id: z, max: 1, every: 1h", False),
        ("id: x, max: 1, every: 1h, per: tenant", False),
        ("id: x, max: 1, every: 1h, sum: args.amount", False),
    ],
)
def test_id_key_depends_on_id_per_and_sum(load_limits, fields, is_same):
    before, after = load_limits(top="{id: x, max: 1, every: 1h}")[0], load_limits(top=f"{{{fields}}}")[0]
    assert (before.id_key == after.id_key) is is_same


def test_each_owner_has_its_own_id_key(load_limits):
    limit = "{id: x, max: 1, every: 1h}"
    assert len({each.id_key for each in load_limits(limit, limit) + load_limits(top=limit)}) == 3


@pytest.mark.parametrize(
    ("own", "top", "message"),
    [
        ("{id: x, max: 1, every: 1h}, {id: x, max: 2, every: 1d}", "", "'a' already has a limit 'x'"),
        ("{id: x, max: 1, every: 1h}", "{id: x, max: 2, every: 1d}", "'a' already has a limit 'x'"),
        (
            "",
            "{id: x, max: 1, every: 1h, tools: [a]}, {id: x, max: 2, every: 1d, tools: [b]}",
            "the policy already has a limit 'x'",
        ),
    ],
)
def test_a_duplicate_id_is_a_load_error(load_limits, own, top, message):
    with pytest.raises(PolicyError, match=message):
        load_limits(own, top=top)
