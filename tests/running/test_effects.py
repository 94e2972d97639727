from datetime import date

import pytest

from callgate import Call, Caller, EffectError, ToolError, TransientError
from support import ANN, BOB, MIA, ZED, code, play, write_policy

POLICY = """
    tools:
      sms: {retry: side_effecting}
      pay:
        retry: {class: side_effecting, unknown_for: 1h}
        idempotency: {key: [args.order], ttl: 2h}
        limits: [{max: 10, sum: args.n, every: 30d}]
        marks: [paid]
      look: {rules: [{id: r, when: {session.marks: {has: paid}}, then: deny}]}
"""
PAY = {"order": "A", "n": 4}


def test_a_duplicate_carries_the_earlier_result_as_it_was(load):
    engine = load(POLICY)
    receipt = {"day": date(2027, 1, 2), "ids": [1]}
    assert play(engine, "sms", returns=receipt).value is receipt
    receipt["ids"].append(2)
    again = play(engine, "sms")
    assert (again.ok, again.code, again.value) == (False, "duplicate_call", {"day": "2027-01-02", "ids": [1]})


def test_a_key_with_nothing_to_replay_is_a_duplicate(load):
    engine = load(POLICY)
    with engine.evaluate(Call("pay", PAY), ANN):
        pass
    assert play(engine, "pay", {"order": "B", "n": 1}, returns=object()).ok
    assert [code(engine, "pay", args) for args in (PAY, {"order": "B", "n": 1})] == ["duplicate_call"] * 2
    assert code(engine, "pay", {"n": 1}) == "denied"


def test_a_replay_marks_its_session(load):
    engine = load(POLICY)
    play(engine, "pay", PAY, session="first")
    assert [code(engine, "pay", PAY), code(engine, "look")] == ["replayed", "denied"]


def test_a_hosts_key_is_one_callers(load):
    engine = load(POLICY)
    assert [code(engine, "sms", caller=who, idempotency_key="k") for who in (ANN, BOB, ANN)] == [
        *["ok", "ok", "replayed"]
    ]


def test_a_conflict_outranks_a_call_in_flight(load):
    engine = load(POLICY)
    with engine.evaluate(Call("pay", PAY), ANN):
        assert code(engine, "pay", PAY, BOB) == "in_progress"
        assert code(engine, "pay", {"order": "A", "n": 1}) == "idempotency_conflict"


def test_windows_start_when_the_outcome_is_known_in_every_session_that_waited(load, clock):
    engine = load(POLICY)
    slow = engine.evaluate(Call("sms", session="a"), ANN)
    assert code(engine, "sms", session="b") == "in_progress"
    clock.now += 86400
    assert code(engine, "sms", session="c") == "outcome_unknown"
    slow.succeed("sent")
    clock.now += 599
    results = [play(engine, "sms", session=session) for session in "abc"]
    assert [(r.code, r.value) for r in results] == [("duplicate_call", "sent")] * 3
    assert code(engine, "sms", session="never waited") == "ok"
    clock.now += 1
    assert code(engine, "sms", session="b") == "ok"


@pytest.mark.parametrize(("happened", "again", "room"), [(True, "duplicate_call", 6), (False, "ok", 6)])
def test_resolving_settles_keys_and_sums(load, happened, again, room):
    engine = load(POLICY)
    play(engine, "pay", PAY, raises=TimeoutError())
    (effect,) = engine.effects.unknown(tenant="acme")
    assert (effect.call.name, effect.call.arguments, effect.caller.id) == ("pay", PAY, "ann")
    assert engine.effects.unknown(tenant="globex") == engine.effects.unknown(tenant=None) == []
    with pytest.raises(EffectError):
        engine.effects.resolve(effect.id, happened=happened, by=ZED)
    engine.effects.resolve(effect.id, happened=happened, by=MIA)
    with pytest.raises(EffectError):
        engine.effects.resolve(effect.id, happened=not happened)
    assert code(engine, "pay", PAY) == again
    assert [code(engine, "pay", {"order": "B", "n": n}) for n in (room + 1, room)] == [
        "budget_exhausted",
        "ok",
    ]


def test_after_unknown_for_it_may_run_again_and_the_sum_stays_spent(load, clock):
    engine = load(POLICY)
    play(engine, "pay", PAY, raises=TimeoutError())
    clock.now += 3599
    assert code(engine, "pay", PAY) == "outcome_unknown"
    clock.now += 1
    assert engine.effects.unknown() == []
    assert [code(engine, "pay", args) for args in (PAY, {"order": "B", "n": 3})] == ["ok", "budget_exhausted"]


@pytest.mark.parametrize("late", [lambda d: d.succeed("old"), lambda d: d.fail(ToolError("no"))])
def test_a_stale_worker_cannot_settle_a_newer_claim(load, clock, late):
    engine = load(POLICY)
    stale = engine.evaluate(Call("pay", PAY), ANN)
    clock.now += 31
    engine.effects.resolve(engine.effects.unknown()[0].id, happened=False)
    with engine.evaluate(Call("pay", PAY), ANN) as newer:
        late(stale)
        assert code(engine, "pay", PAY, BOB) == "in_progress"
        newer.succeed("new")
    assert play(engine, "pay", PAY).value == "new"


def test_a_success_after_a_wrong_resolution_still_counts(load, clock):
    engine = load(POLICY)
    slow = engine.evaluate(Call("pay", PAY), ANN)
    clock.now += 31
    engine.effects.resolve(engine.effects.unknown()[0].id, happened=False)
    slow.succeed("late")
    assert play(engine, "pay", PAY, session="another").value == "late"


def test_unknown_outcomes_are_listed_oldest_first(load):
    engine = load(POLICY)
    for n in range(12):
        play(engine, "sms", {"n": n}, Caller(f"u{-n}", ["agent"]), raises=TimeoutError())
    assert [effect.call.arguments["n"] for effect in engine.effects.unknown()] == list(range(12))


BREAKER = "tools: {t: {repeat: 99, timeout: 5s, breaker: {failures: 2, within: 1m, cooldown: 30s}}}"


def test_a_breaker_counts_failures_in_a_window_consecutive_or_not(load, clock):
    engine = load(BREAKER)
    play(engine, "t", raises=TransientError())
    clock.now += 60
    assert [code(engine, "t", raises=error) for error in (KeyError(), None, TransientError(), None)] == [
        *["tool_unavailable", "ok", "tool_unavailable", "circuit_open"]
    ]
    clock.now += 10
    assert play(engine, "t").retry_after == 20


def test_a_failed_probe_reopens_and_a_lapsed_one_is_replaced(load, clock):
    engine = load(BREAKER)
    straggler = engine.evaluate(Call("t"), ANN)
    for _ in range(2):
        play(engine, "t", raises=KeyError())
    straggler.succeed()
    assert code(engine, "t") == "circuit_open"
    clock.now += 30
    assert [code(engine, "t", raises=KeyError()), code(engine, "t")] == ["tool_unavailable", "circuit_open"]
    clock.now += 30
    lapsed = engine.evaluate(Call("t"), ANN)
    assert (lapsed.code, code(engine, "t")) == ("ok", "circuit_open")
    clock.now += 5
    assert code(engine, "t", raises=ToolError("healthy")) == "tool_error"
    lapsed.fail(KeyError())
    assert [code(engine, "t", raises=KeyError()), code(engine, "t")] == ["tool_unavailable", "ok"]


def test_a_fallback_stands_in_and_is_a_fresh_copy(load):
    engine = load("""
        tools:
          t: {fallback: {sky: []}, breaker: {failures: 1}}
          poll: {fallback: null, repeat: {max: 1, then: fallback}}
        """)
    play(engine, "t", raises=KeyError()).value["sky"].append("changed")
    decision = engine.evaluate(Call("t"), ANN)
    assert (decision.allowed, decision.result.ok, decision.result.value) == (False, True, {"sky": []})
    assert [code(engine, "poll") for _ in range(2)] == ["ok", "fallback"]


@pytest.mark.parametrize("undo", [False, True])
@pytest.mark.parametrize(
    "edit", ["repeat: {max: 1, ignore: [args.text]}", "schema: {properties: {text: {default: hi}, to: {}}}"]
)
def test_an_edit_to_what_is_identical_lets_nothing_run_twice(load, tmp_path, edit, undo):
    before, after = (f"tools: {{sms: {{retry: side_effecting, {keys}}}}}" for keys in ("", edit))
    engine = load(after if undo else before)
    done, lost, slow, new = ({"to": to, "text": "hi"} for to in "abcd")
    play(engine, "sms", done, returns="sent")
    play(engine, "sms", lost, raises=TimeoutError())
    with engine.evaluate(Call("sms", slow), ANN):
        write_policy(tmp_path / "policy.yaml", before if undo else after)
        engine.reload()
        codes = [code(engine, "sms", arguments) for arguments in (done, lost, slow, new)]
    assert codes == ["duplicate_call", "outcome_unknown", "in_progress", "ok"]
    assert (play(engine, "sms", done).value, code(engine, "sms", slow)) == ("sent", "duplicate_call")
    engine.effects.resolve(engine.effects.unknown()[0].id, happened=False)
    assert code(engine, "sms", lost) == "ok"


def test_reordering_a_keys_paths_keeps_the_keys_in_use(load, tmp_path):
    engine = load(POLICY.replace("[args.order]", "[args.order, args.n]"))
    play(engine, "pay", PAY)
    write_policy(tmp_path / "policy.yaml", POLICY.replace("[args.order]", "[args.n, args.order]"))
    engine.reload()
    assert code(engine, "pay", PAY, session="another") == "replayed"
