"""Whenever a call gets further because a policy was edited and reloaded, diff has said so."""

import os
import random

import pytest

from callgate.review.diff import compare
from review.policies import load
from review.reload_sequences import SETTINGS, build_policy, draw_settings, edit_settings, find_gains

SEED_COUNT = int(os.environ.get("CALLGATE_EXAMPLES", 80))

pytestmark = pytest.mark.filterwarnings("ignore:A decision for .* was dropped:RuntimeWarning")


def is_reported(directory, old, new):
    changes = compare(load(directory / "old.yaml", old), load(directory / "new.yaml", new))
    return any(change.direction != "narrower" for change in changes)


def draw_passing_versions(rng, directory):
    """Return a policy and up to three successive edits of it, each of which diff passes."""
    settings = draw_settings(rng)
    versions = [build_policy(settings)]
    for _ in range(3):
        edited = edit_settings(rng, settings)
        if not is_reported(directory, versions[-1], build_policy(edited)):
            settings = edited
            versions.append(build_policy(edited))
    return versions


def test_no_call_gains_from_edits_that_diff_passes(tmp_path):
    edit_count = 0
    for seed in range(SEED_COUNT):
        rng = random.Random(seed)
        if len(versions := draw_passing_versions(rng, tmp_path)) > 1:
            edit_count += len(versions) - 1
            assert not find_gains(rng, tmp_path, versions, 4), (seed, versions)
    assert edit_count > SEED_COUNT / 2


EFFECT, LIMIT = {"retry.class": "side_effecting"}, {"own_limit.max": 2, "own_limit.every": "1m"}
ONCE, ASKS = {"repeat.max": 1, "repeat.within": "1h"}, {"rule.then": "approve"}
KEYED, SLOTS = EFFECT | {"idempotency.key": ["args.id"]}, {"concurrency.max": 1}
SHARED = {"shared_limit.max": 2, "shared_limit.tools": ["t"]}
NEVER = {"shared_rule.then": "deny", "shared_rule.when": {"args.o.n": {"gt": 2}}}


def build_variant(overrides):
    return build_policy(
        {name: overrides.get(".".join(name), options[0]) for name, options in SETTINGS.items()}
    )


@pytest.mark.parametrize(
    ("base", "edit", "expected"),
    [
        (LIMIT, {"own_limit.every": "1h"}, "restarts its count from zero: it had no id; to keep the count"),
        (
            LIMIT | {"own_limit.id": "x"},
            {"own_limit.id": "z"},
            "limit x [at most 2 calls in 1m per caller] restarts",
        ),
        (LIMIT | {"own_limit.id": "x"}, {"own_limit.id": None}, "its id is removed"),
        (LIMIT | {"own_limit.id": "x"}, {"own_limit.per": "all"}, "its per or sum changed"),
        (SHARED, {"shared_limit.tools": ["t*"]}, "restarts its count"),
        (
            LIMIT | {"own_limit.per": "caller.roles"},
            {"boss.includes": ["agent", "intern"]},
            "by caller.roles",
        ),
        (LIMIT | {"own_limit.per": "args.id", "id.format": "uuid"}, {"id.format": None}, "under other keys"),
        (LIMIT | {"own_limit.per": "args.o", "inner_n.default": 1}, NEVER, "keyed by args.o is forgotten"),
        (EFFECT | {"idempotency.key": ["args.id", "args.n"]}, KEYED, "the keys in use are forgotten"),
        (EFFECT, {"idempotency.key": ["args.id"]}, "a retry with other text can run"),
        (EFFECT, {"note.enum": ["a", "b"]}, "free text"),
        ({"breaker.failures": 1}, {"breaker.per": "all"}, "an open breaker closes"),
        ({"breaker.failures": 1, "breaker.per": "args.id"}, {"id.format": "uuid"}, "under other keys"),
        (SLOTS | {"concurrency.per": "caller"}, {"concurrency.per": "all"}, "in flight no longer count"),
        ({"breaker.failures": 1}, {"tool.timeout": "5s"}, "probe of the breaker is replaced sooner"),
        (SLOTS, {"tool.timeout": "5s"}, "frees its concurrency slot sooner"),
        (ONCE, {"repeat.reset": False}, "repeat.reset was true, and is false, so counts"),
        (ONCE, {"repeat.ignore": ["args.note"]}, "repeat.ignore gains args.note, so counts"),
        (
            ONCE | {"retry.class": "idempotent", "repeat.reset": False, "retry.unknown_for": "20s"},
            EFFECT,
            "now forgotten after retry.unknown_for",
        ),
        (ONCE, {"n.default": 1}, "now counts as repeating a call with 1, so counts"),
        (ONCE, {"id.format": "uuid"}, "args.id now compares without case, so counts"),
        (ONCE | {"tool.coerce": True, "n.type": ["integer", "string"]}, {"n.type": "integer"}, "coerce now"),
        (ASKS, {"approvers.ttl": "1m"}, "a denied call can be made again sooner"),
        (ASKS | {"inner_n.default": 1}, NEVER, "denials of calls that omit it are forgotten"),
        (ASKS, {"approvers.roles": ["intern"]}, "approval was by the caller's own human, and is by intern"),
        (ASKS, {"rule.approvers": ["intern"]}, "no longer need approval by the caller's own human"),
        (LIMIT | {"own_limit.then": "approve"}, {"own_limit.then": None}, "its denied calls are forgotten"),
    ],
)
def test_a_stricter_edit_that_lets_a_call_through_is_wider(tmp_path, base, edit, expected):
    old, new = build_variant(base), build_variant(base | edit)
    assert find_gains(random.Random(0), tmp_path, [old, new], 200)
    changes = compare(load(tmp_path / "old.yaml", old), load(tmp_path / "new.yaml", new))
    assert any(change.direction == "wider" and expected in change.summary for change in changes), changes


@pytest.mark.parametrize(
    ("base", "edit"),
    [
        (LIMIT, {"own_limit.id": "x"}),
        (LIMIT, {"own_limit.id": "x", "own_limit.max": 1}),
        (LIMIT | {"own_limit.id": "x"}, {"own_limit.every": "1h"}),
        (LIMIT | {"own_limit.id": "x", "own_limit.when": {"args.n": {"gt": 1}}}, {"own_limit.when": None}),
        (SHARED | {"shared_limit.id": "w"}, {"shared_limit.tools": None}),
        ({}, LIMIT),
        ({}, SLOTS),
        ({}, {"tool.timeout": "5s"}),
        ({}, {"rule.then": "deny", "rule.when": {"session.called": {"has": "u"}}}),
        (ASKS, {"rule.id": "s"}),
        (ASKS | {"rule.when": {"args.n": {"gt": 1}}}, {"rule.then": "deny"}),
        (ASKS | {"approvers.roles": ["boss", "intern"]}, {"approvers.roles": ["boss"]}),
        (EFFECT | {"idempotency.key": ["args.id", "args.n"]}, {"idempotency.key": ["args.n", "args.id"]}),
        (KEYED, {"note.enum": ["a", "b"]}),
    ],
)
def test_a_harmless_edit_passes(tmp_path, base, edit):
    old, new = build_variant(base), build_variant(base | edit)
    assert not is_reported(tmp_path, old, new)
    assert not find_gains(random.Random(0), tmp_path, [old, new], 8)


def test_a_renamed_tool_is_said_to_lose_its_state(tmp_path):
    old = build_variant(KEYED)
    new = old | {"tools": {"renamed": old["tools"]["t"], "u": old["tools"]["u"]}}
    changes = compare(load(tmp_path / "old.yaml", old), load(tmp_path / "new.yaml", new))
    assert any(c.direction == "wider" and c.summary.startswith("if this is t renamed") for c in changes)


@pytest.mark.parametrize(("retry", "expected"), [("idempotent", True), ("read_only", False)])
def test_removing_the_tool_with_the_longest_repeat_window(tmp_path, retry, expected):
    base = {"other_tool.retry": retry}
    old = build_variant(base | {"uncalled_tool.repeat": {"within": "2h"}})
    assert is_reported(tmp_path, old, build_variant(base)) is expected
