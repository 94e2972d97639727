"""State that an earlier release stored still means the same.

`format1.sql` is a dump of what `live_through` left in a store. Never write it again: a release that cannot
read it would hand out spent budgets and run finished side effects a second time.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from callgate import Call
from support import ANN, BOB, MIA, code, play

POLICY = """
    tools:
      search: {limits: [{max: 2, every: 1h, per: tenant}]}
      read: {repeat: 1, marks: [untrusted], remember: {customer: result.customer}}
      send:
        rules:
          - {id: tainted, when: {session.marks: {has: untrusted}, args.to: {eq: outside}}, then: deny}
          - {id: own, unless: {args.customer: {same_as: session.customer}}, then: deny}
      flaky: {breaker: {failures: 1, cooldown: 10m}}
      refund:
        retry: side_effecting
        idempotency: {key: [args.order]}
        limits: [{max: 100.5, sum: args.amount, every: 24h}]
      notify: {retry: side_effecting}
      wire: {approvers: [manager], rules: [{id: always, then: approve}]}
"""
DONE, LOST = {"order": 1, "amount": 60.25}, {"order": 2, "amount": 30}


def live_through(engine):
    assert [code(engine, "search", {"q": n}) for n in range(2)] == ["ok", "ok"]
    assert code(engine, "read", session="s", returns={"customer": "Zoë"}) == "ok"
    assert code(engine, "flaky", raises=ConnectionError()) == "tool_unavailable"
    assert code(engine, "refund", DONE, returns={"receipt": "R-1"}) == "ok"
    assert code(engine, "refund", LOST, raises=TimeoutError()) == "outcome_unknown"
    assert code(engine, "notify", idempotency_key="k", returns="sent") == "ok"
    engine.approvals.approve(play(engine, "wire", {"to": "granted"}).approval_id, by=MIA)
    assert code(engine, "wire", {"to": "pending"}) == "approval_required"


@pytest.fixture(params=["stored in format 1", "stored today"])
def engine(request, load, tmp_path, clock):
    path = tmp_path / "state.db"
    if request.param == "stored today":
        live_through(load(POLICY, store=f"sqlite:///{path}"))
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(Path(__file__).with_name("format1.sql").read_text(encoding="utf-8"))
    clock.now += 60
    return load(POLICY, store=f"sqlite:///{path}")


@pytest.fixture
def store_url():
    return None


def test_limits_stay_spent(engine):
    refusal = play(engine, "search", caller=BOB)
    assert (refusal.code, refusal.retry_after) == ("rate_limited", 3540)
    assert code(engine, "refund", {"order": 3, "amount": 10.26}) == "budget_exhausted"
    assert code(engine, "refund", {"order": 3, "amount": 10.25}) == "ok"
    assert code(engine, "read", session="s") == "repeat_limit"


def test_keys_keep_their_results(engine):
    assert play(engine, "refund", DONE, session="new").value == {"receipt": "R-1"}
    assert code(engine, "refund", DONE | {"amount": 1}) == "idempotency_conflict"
    assert play(engine, "notify", session="new", idempotency_key="k").value == "sent"


def test_an_unknown_effect_blocks_until_it_is_resolved(engine):
    assert code(engine, "refund", LOST, BOB) == "outcome_unknown"
    [effect] = engine.effects.unknown()
    assert (effect.call, effect.caller.id, effect.tenant) == (Call("refund", LOST), "ann", "acme")
    engine.effects.resolve(effect.id, happened=False)
    assert code(engine, "refund", LOST) == "ok"  # so its sum was given back too


def test_approvals_can_be_answered_and_used(engine):
    [pending] = engine.approvals.pending()
    assert (pending.call, pending.caller) == (Call("wire", {"to": "pending"}), ANN)
    engine.approvals.approve(pending.id, by=MIA)
    for to in ("pending", "granted"):
        assert [code(engine, "wire", {"to": to}) for _ in range(2)] == ["ok", "approval_required"]


def test_a_session_keeps_its_facts(engine):
    assert code(engine, "send", {"to": "inside", "customer": "Zoë"}, session="s") == "ok"
    assert engine.evaluate(Call("send", {"to": "outside", "customer": "Zoë"}, "s"), ANN).rule == "tainted"


def test_a_breaker_stays_open(engine, clock):
    refusal = play(engine, "flaky")
    assert (refusal.code, refusal.retry_after) == ("circuit_open", 540)
    clock.now += 540
    assert code(engine, "flaky") == "ok"
