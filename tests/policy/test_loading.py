"""What a sound policy becomes."""

from pathlib import Path

import pytest

from callgate.policy import model
from callgate.policy.documents import parse_document, read_document
from callgate.policy.loader import load_inline, load_policy
from callgate.policy.paths import ValuePath

path = ValuePath.parse
DEFAULTS = "version: 1\ndefaults: {schema: {type: object}, roles: [a], retry: read_only}\n"


def load(text):
    document = parse_document(text.encode(), "inline.yaml")
    return load_inline(document.root, document)


@pytest.fixture(scope="module")
def policy():
    return load_policy(Path(__file__).with_name("every_key.yaml"))


def test_roles_and_session(policy):
    assert policy.roles["director"] == {"director", "manager", "support"}
    session = policy.session
    assert (session.max_calls, session.every, session.max_failures, session.idle) == (50, 1800, 2, 604800)


def test_a_read(policy):
    tool = policy.tools["lookup"]
    assert (tool.roles, tool.timeout, tool.coerce, tool.marks) == ({"*"}, 5, True, {"untrusted"})
    assert tool.retry == model.Retry(kind="read_only", attempts=2, attempt_timeout=0.5)
    ignore = (path("args.nonce"),)
    assert tool.repeat == model.Repeat(max=5, within=60, ignore=ignore, reset=False, then="fallback")
    assert tool.concurrency == model.Concurrency(max=20, per="all")
    assert tool.breaker == model.Breaker(failures=3, within=120, cooldown=10, per="all")
    assert tool.fallback == model.Fallback(None)
    assert tool.remember == {"orders": path("result.orders[*].id")}
    assert tool.output == model.Output(redact=frozenset(["card"]), patterns=("[0-9]{16}",), max_size=64000)
    [rule] = tool.rules
    assert rule.shadow
    assert rule.unless.test == model.Test("host_in", ("*.acme.example",))
    assert (tool.source.line, tool.source_of("timeout").line, rule.source.line) == (10, 8, 26)


def test_a_side_effect(policy):
    tool = policy.tools["refund"]
    assert (tool.roles, tool.timeout, tool.fallback) == ({"support"}, 90, None)
    assert tool.retry == model.Retry(kind="side_effecting", attempts=1, unknown_for=3600)
    assert tool.repeat == model.Repeat(max=1, reset=False)
    assert tool.concurrency == model.Concurrency(max=1, per=path("args.order"), wait=0)
    assert tool.approvers == model.Approvers(roles=frozenset(["manager"]), ttl=3600)
    assert tool.idempotency == model.Idempotency(key=(path("args.order"), path("caller.id")), ttl=172800)
    assert (tool.checks[0].use, tool.checks[0].options) == ("in_hours", {"country": "NO"})
    assert tool.audit_show == (path("args.amount"),)
    assert [rule.id for rule in tool.rules] == ["large", "seen-first"]
    own, shared = tool.limits
    assert (own.max, own.sum, own.per, own.then) == (99.5, path("args.amount"), "tenant", "approve")
    assert (own.tools, shared.tools) == ({"refund"}, {"lookup", "refund"})


def test_conditions_have_one_test_in_each_clause(policy):
    def clause(text, *test):
        return model.Clause(path(text), model.Test(*test))

    rule = policy.tools["refund"].rules[0]
    assert rule.when == model.AllOf((clause("args.amount", "gt", 500), clause("args.amount", "lte", 9000)))
    notes = clause("args.notes", "some", (model.Test("in", ("rush", "angry"), True),), True)
    assert rule.unless == model.AnyOf((clause("caller.roles", "has", "manager"), model.Not(notes)))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[(text, text) for text in ["NO", "on", "2026-01-01", "1_000", "12:30", "注意：好"]],
        *[("~", None), ("TRUE", True), ("010", 10), ("0x1f", 31), ("1e3", 1000), ("5.0", 5), (".5", 0.5)],
        *[("9007199254740993.0", 9007199254740993), ("!!str 5", "5"), ("{1: a}", {"1": "a"})],
    ],
)
def test_scalars_follow_yaml_1_2(written, value):
    loaded = load(f"{DEFAULTS}tools: {{t: {{fallback: {written}}}}}").tools["t"].fallback.value
    assert (loaded, type(loaded)) == (value, type(value))


def test_a_mapping_s_own_keys_beat_merged_ones_and_the_first_merge_wins():
    anchors = "x-a: &a {timeout: 1s, repeat: 7}\nx-b: &b {timeout: 2s, coerce: true}\n"
    tool = load(f"{DEFAULTS}{anchors}tools: {{t: {{repeat: 9, <<: [*a, *b], x-note: free}}}}").tools["t"]
    assert (tool.timeout, tool.repeat.max, tool.coerce) == (1, 9, True)


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ('["get_*"]', {"get_a", "get_b"}),
        ("{except: [get_a]}", {"get_b", "put"}),
        ("{retry: [idempotent]}", {"put"}),
        ('{names: ["*"], retry: [read_only], except: ["*_b"]}', {"get_a"}),
    ],
)
def test_selectors(selector, chosen):
    tools = "tools: {get_a: {}, get_b: {}, put: {retry: idempotent}}\n"
    policy = load(f"{DEFAULTS}{tools}rules: [{{id: r, then: deny, tools: {selector}}}]")
    assert {name for name, tool in policy.tools.items() if tool.rules} == chosen


def key_of(limit):
    return load(f"{DEFAULTS}tools: {{a: {{}}, b: {{}}}}\nlimits: [{{{limit}}}]").tools["a"].limits[0].key


def test_a_limit_keeps_its_key_through_edits_that_keep_its_meaning():
    before = "max: 1, every: 1m, tools: [a, b], when: {args.x: {in: [1, 2]}, args.y: {gt: 1, lt: 5}}"
    after = "max: 9, every: 60s, tools: [b, a], when: {args.y: {lt: 5.0, gt: 1}, args.x: {in: [2, 1]}}"
    # The digest is pinned because stores keep it.
    assert key_of(before) == key_of(f"{after}, then: approve, mode: shadow") == "5f3f658b9ec1c399"
    own = load(f"{DEFAULTS}tools: {{a: {{limits: [{{max: 1, every: 1m}}]}}}}").tools["a"].limits[0]
    assert own.key == key_of("max: 1, every: 1m, tools: [a]")


def test_limits_that_count_different_things_have_different_keys():
    edits = ["mode: enforce", "per: all", "sum: args.x", "tools: [a]", "unless: {args.x: {eq: 1}}"]
    edits += [f"when: {{args.x: {{eq: {value}}}}}" for value in ["1", "'1'", "true", "[1, 2]", "[2, 1]"]]
    keys = {key_of(f"max: 1, every: 1m, {edit}") for edit in edits} | {key_of("max: 1, every: 2m")}
    assert len(keys) == len(edits) + 1


def test_an_inline_policy_includes_files_beside_its_own(tmp_path):
    (tmp_path / "base.yaml").write_text(DEFAULTS + "tools: {t: {}}")
    (tmp_path / "a.test.yaml").write_text("policy: {include: [base.yaml]}")
    document = read_document(tmp_path / "a.test.yaml")
    assert list(load_inline(document.root["policy"], document).tools) == ["t"]
