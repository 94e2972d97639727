"""A SQLite file, a Redis dump and an audit log that release 0.1.0 wrote open whole, and are still enforced.

`release_0_1/generate.py` shows what they hold.
"""

import json
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from callgate import Call, Caller, Engine
from callgate.cli import main
from servers import RedisServer
from support import ANN, BOB, MIA, ZED, code, play

FIXTURES = Path(__file__).with_name("release_0_1")
UUID = "ABCDEF01-0000-4000-8000-00000000000A"
PAID, LOST = {"order": 1, "amount": 60.25}, {"order": 2, "amount": 30}


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{shutil.copy(FIXTURES / 'state.sqlite', tmp_path)}"
        return
    server = RedisServer("--appendonly", "no")  # or it would not read the dump
    shutil.copy(FIXTURES / "dump.rdb", server.folder)
    with server:
        yield f"{server.url}?durability=none"


@pytest.fixture
def load_engine(store_url, tmp_path, clock):
    clock.now += 60
    with ExitStack() as stack:

        def load_engine(old_text="", new_text=""):
            policy = (FIXTURES / "policy.yaml").read_text(encoding="utf-8")
            assert old_text in policy
            (tmp_path / "policy.yaml").write_text(policy.replace(old_text, new_text), encoding="utf-8")
            engine = Engine.load(tmp_path / "policy.yaml", store=store_url, clock=clock)
            return stack.enter_context(closing(engine))

        yield load_engine


@pytest.fixture
def engine(load_engine):
    return load_engine()


def test_counts_stay_spent(engine):
    refusal = play(engine, "search", caller=BOB)
    assert (refusal.code, refusal.retry_after) == ("rate_limited", 3540)
    assert code(engine, "refund", {"order": 3, "amount": 10.26}) == "budget_exhausted"
    assert code(engine, "refund", {"order": 3, "amount": 10.25}) == "ok"
    assert code(engine, "read", session="s") == "repeat_limit"
    assert code(engine, "read", {"bad": 1}, session="failing") == "repeat_limit"
    assert code(engine, "read", session="exhausted") == "session_limit"
    assert code(engine, "export") == "concurrency_limit"


def test_spending_survives_adding_an_id_and_a_later_edit(load_engine):
    limit = "{max: 100.5, sum: args.amount, every: 24h}"
    for edited in ("every: 24h, id: refunds}", "every: 48h, id: refunds}"):
        engine = load_engine(limit, limit.replace("every: 24h}", edited))
        assert code(engine, "refund", {"order": 3, "amount": 10.26}) == "budget_exhausted"


def test_finished_effects_replay(engine):
    assert play(engine, "refund", PAID, session="new").value == {"receipt": "R-1"}
    assert code(engine, "refund", PAID | {"amount": 1}) == "idempotency_conflict"
    assert play(engine, "notify", {"n": 1}, session="new", idempotency_key="k").value == "sent"
    duplicate = play(engine, "notify", {"n": 2}, session="pay")
    assert (duplicate.code, duplicate.value) == ("duplicate_call", "sent too")
    assert code(engine, "notify", {"n": 3}, session="pay") == "duplicate_call"  # resolved as having happened


def test_values_stored_in_upper_case_still_count(engine):
    replay = play(engine, "invite", {"id": UUID, "to": "kim@A.example"}, session="new")
    assert (replay.code, replay.value) == ("replayed", "invited")
    assert code(engine, "invite", {"id": UUID.replace("A", "B"), "to": "kim@A.example"}) == "rate_limited"


def test_a_replay_remembers_what_was_not_redacted(engine):
    assert code(engine, "open_case", {"id": 1}, session="new") == "replayed"
    assert code(engine, "close_case", {"case": "C-1"}, session="new") == "ok"
    assert code(engine, "testify", {"name": "eve"}, session="new") == "denied"


def test_unknown_effects_are_listed_by_tenant(engine):
    def list_calls(**tenant):
        return [(effect.tenant, effect.call.arguments) for effect in engine.effects.unknown(**tenant)]

    assert list_calls(tenant="acme") == [("acme", LOST), ("acme", {"n": 4})]
    assert list_calls(tenant="globex") == [("globex", LOST)]
    assert list_calls() == [("acme", LOST), ("globex", LOST), ("acme", {"n": 4})]


def test_an_unknown_effect_blocks_until_it_is_resolved(engine):
    assert code(engine, "refund", LOST, BOB) == "outcome_unknown"
    assert code(engine, "notify", {"n": 4}) == "outcome_unknown"
    for effect in engine.effects.unknown(tenant="acme"):
        engine.effects.resolve(effect.id, happened=False)
    assert engine.effects.unknown(tenant="acme") == []
    assert code(engine, "refund", LOST) == "ok"  # so its sum was given back too
    assert code(engine, "refund", LOST, ZED) == "outcome_unknown"


def test_a_session_that_waited_counts_the_resolved_effect(engine):
    engine.effects.resolve(engine.effects.unknown(tenant="acme")[0].id, happened=True)
    assert code(engine, "refund", LOST, BOB, session="waiter") == "duplicate_call"


def test_approvals_keep_their_states(engine):
    pending, partial = engine.approvals.pending(tenant="acme")
    assert (pending.call, pending.caller) == (Call("wire", {"to": "pending"}, "wire"), ANN)
    assert [approval.caller for approval in engine.approvals.pending(tenant="globex")] == [ZED]
    assert code(engine, "wire", {"to": "denied"}, session="wire") == "approval_denied"

    engine.approvals.approve(pending.id, by=MIA)
    engine.approvals.approve(partial.id, by=Caller("fay", ["finance"], "acme"))
    assert engine.approvals.pending(tenant="acme") == []
    for arguments in ({"to": "pending"}, {"to": "granted"}, partial.call.arguments):
        codes = [code(engine, "wire", arguments, session="wire") for _ in range(2)]
        assert codes == ["ok", "approval_required"]


def test_a_session_keeps_its_state(engine):
    def find_rule(**changes):
        arguments = {"to": "inside", "customer": "Zoë", "order": 2} | changes
        return engine.preview(Call("send", arguments, "s"), ANN).rule

    assert find_rule() is None
    assert [find_rule(to="outside"), find_rule(customer="Kim"), find_rule(order=3)] == [
        *["tainted", "customer", "order"]
    ]


def test_breakers_keep_their_states(engine, clock):
    refusal = play(engine, "flaky")
    assert (refusal.code, refusal.retry_after) == ("circuit_open", 540)
    assert code(engine, "flaky", caller=ZED, raises=ConnectionError()) == "tool_unavailable"
    assert code(engine, "flaky", caller=ZED) == "circuit_open"  # with the failure that was stored
    clock.now += 540
    assert code(engine, "flaky") == "ok"


def test_the_audit_log_is_read_whole():
    def get_report(*options):
        result = CliRunner().invoke(main, ["audit", str(FIXTURES / "audit.jsonl"), "--format=json", *options])
        assert (result.exit_code, result.stderr) == (0, "")
        return json.loads(result.stdout)

    events = [json.loads(line) for line in (FIXTURES / "audit.jsonl").read_text().splitlines()]
    tools = {row["tool"]: row for row in get_report()["tools"]}
    assert sum(row["calls"] for row in tools.values()) == sum(e["event"] == "decision" for e in events)
    assert tools["notify"]["codes"] == {"ok": 2, "no_outcome": 1, "outcome_unknown": 1}
    assert tools["read"]["retries"] == 2
    timeline = get_report("--session=wire", "--tenant=acme")["entries"]
    assert [event["code"] for event in timeline if event["event"] == "approval"] == [
        *["approved", "denied", "approved"]
    ]
