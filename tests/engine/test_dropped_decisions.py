"""`if engine.evaluate(...)`: nobody reports the outcome, so the call is no success."""

import json

import pytest

from callgate import Call
from support import ANN, BOB, code

pytestmark = pytest.mark.filterwarnings("ignore:A decision")


def evaluate_and_drop(engine, name, arguments=None, session="s"):
    return engine.evaluate(Call(name, arguments, session), ANN).code


def test_no_session_state_is_recorded(load):
    engine = load("""
        tools:
          verify: {remember: {customer: args.customer}}
          after: {rules: [{id: r, unless: {session.called: {has: verify}}, then: deny}]}
          same: {rules: [{id: r, unless: {args.customer: {same_as: session.customer}}, then: deny}]}
    """)
    assert evaluate_and_drop(engine, "verify", {"customer": 1}) == "ok"
    assert [code(engine, name, {"customer": 1}, session="s") for name in ("after", "same")] == ["denied"] * 2


def test_repeat_counts_are_not_reset(load):
    engine = load("tools: {read: {repeat: 1}, write: {retry: idempotent}}")
    assert [evaluate_and_drop(engine, name) for name in ("read", "write", "read")] == [
        *["ok", "ok", "repeat_limit"]
    ]


def test_a_probe_does_not_close_the_breaker(load, clock):
    engine = load("tools: {t: {breaker: {failures: 1, cooldown: 30s}, timeout: 5s, repeat: 9}}")
    code(engine, "t", raises=ConnectionError())
    clock.now += 30
    assert [evaluate_and_drop(engine, "t") for _ in range(2)] == ["ok", "circuit_open"]
    clock.now += 5
    assert [code(engine, "t") for _ in range(2)] == ["ok", "ok"]


def test_an_explicit_slot_is_held_until_the_timeout(load, clock):
    engine = load("tools: {t: {concurrency: 2, timeout: 5s}}")
    assert [evaluate_and_drop(engine, "t") for _ in range(3)] == ["ok", "ok", "concurrency_limit"]
    clock.now += 5
    assert evaluate_and_drop(engine, "t") == "ok"


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_a_side_effect_counts_in_every_session_of_its_caller(load, clock, repeat_count):
    engine = load(f"tools: {{pay: {{retry: side_effecting, repeat: {{max: {repeat_count}, within: 5m}}}}}}")
    codes = [evaluate_and_drop(engine, "pay", session=str(index)) for index in range(repeat_count + 1)]
    assert codes == ["ok"] * repeat_count + ["duplicate_call"]
    assert engine.effects.unknown() == []
    assert code(engine, "pay", caller=BOB) == "ok"
    clock.now += 299
    assert code(engine, "pay") == "duplicate_call"
    clock.now += 1
    assert code(engine, "pay") == "ok"


def test_a_key_and_a_sum_stay_spent(load, clock):
    engine = load("""
        tools:
          pay:
            retry: side_effecting
            idempotency: {key: [args.n]}
            limits: [{max: 5, sum: args.n, every: 1d}]
    """)
    evaluate_and_drop(engine, "pay", {"n": 4})
    clock.now += 3600
    assert [code(engine, "pay", {"n": n}) for n in (4, 2)] == ["duplicate_call", "budget_exhausted"]


def test_the_audit_log_says_dropped(load, tmp_path):
    engine = load("tools: {t: {}}", audit=tmp_path / "log")
    evaluate_and_drop(engine, "t")
    engine.close()
    outcome = json.loads((tmp_path / "log").read_text().splitlines()[1])
    assert (outcome["event"], outcome["code"], outcome["latency_ms"]) == ("outcome", "dropped", None)


def test_a_side_effect_that_is_dropped_after_its_timeout_stays_unknown(load, clock):
    engine = load("tools: {pay: {retry: side_effecting, timeout: 5s}}")
    decision = engine.evaluate(Call("pay", {"note": "a"}), ANN)
    clock.now += 5
    del decision
    assert code(engine, "pay", {"note": "b"}) == "outcome_unknown"
    assert len(engine.effects.unknown()) == 1
