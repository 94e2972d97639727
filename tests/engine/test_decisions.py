import asyncio
import gc
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callgate import Call, Caller, Engine, PolicyError, ToolError
from support import ANN, BOB, code, play, write_policy

ONE_SLOT = "tools: {scan: {concurrency: 1, repeat: 100}}"


def test_a_decision_holds_its_slot_until_it_is_settled(load):
    engine = load(ONE_SLOT)
    with engine.evaluate(Call("scan", '{"n": 2.0}'), ANN) as decision:
        assert (bool(decision), decision.arguments, decision.result) == (True, {"n": 2}, None)
        assert code(engine, "scan") == "concurrency_limit"
    assert (decision.result.ok, decision.result.value) == (True, None)
    assert code(engine, "scan") == "ok"


def test_an_exception_settles_and_propagates(load):
    engine = load(ONE_SLOT)
    with pytest.raises(KeyError), engine.evaluate(Call("scan"), ANN) as decision:
        raise KeyError("secret")
    assert decision.result.code == "tool_unavailable"
    assert isinstance(decision.result.error, KeyError)
    assert "secret" not in decision.result.message
    assert code(engine, "scan") == "ok"


def test_only_the_first_settlement_counts(load):
    engine = load(ONE_SLOT)
    first = engine.evaluate(Call("scan"), ANN)
    result = first.succeed(1)
    with engine.evaluate(Call("scan"), ANN):
        assert first.fail(ToolError("late")) is result
        assert code(engine, "scan") == "concurrency_limit"


def test_a_refusal_has_no_arguments_and_cannot_be_settled(load):
    decision = load(ONE_SLOT).evaluate(Call("scan", {"n": 1}), Caller("eve"))
    assert (decision.allowed, decision.code, decision.arguments) == (False, "forbidden", None)
    assert decision.source.endswith("policy.yaml:2")
    with pytest.raises(RuntimeError, match="only an allowed call"):
        decision.succeed(1)


def test_a_lapsed_decision_does_not_free_its_successors_slot(load, clock):
    engine = load(ONE_SLOT)
    lapsed = engine.evaluate(Call("scan"), ANN)
    clock.now += 31
    with engine.evaluate(Call("scan"), ANN) as second:
        assert second.allowed
        assert lapsed.succeed(1).ok
        assert code(engine, "scan") == "concurrency_limit"


def test_the_plain_if_form_frees_the_default_slot_and_warns_once(load):
    engine = load("tools: {pay: {retry: side_effecting}}")
    with pytest.warns(RuntimeWarning, match="with engine.evaluate") as caught:
        ran = [bool(engine.evaluate(Call("pay", {"n": n}), ANN)) for n in range(40)]
    assert (ran, len(caught)) == ([True] * 40, 1)
    assert code(engine, "pay", {"n": 0}) == "duplicate_call"


def test_the_plain_if_form_is_silent_where_nothing_is_lost(load):
    engine = load("tools: {read: {}}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [bool(engine.evaluate(Call("read"), ANN)) for _ in range(6)] == [True] * 5 + [False]
    assert not caught


@pytest.mark.filterwarnings("ignore:A decision")
def test_a_decision_collected_inside_the_store_does_not_deadlock(load, clock):
    def collecting_clock():
        gc.collect(0)
        return clock()

    engine = load("tools: {scan: {retry: side_effecting}}", clock=collecting_clock)
    gc.disable()
    try:
        cycle = [engine.evaluate(Call("scan"), ANN)]
        cycle.append(cycle)
        del cycle
        play(engine, "scan")
    finally:
        gc.enable()
    gc.collect()
    assert code(engine, "scan") == "duplicate_call"  # and not in_progress


def test_aevaluate_can_be_entered_awaited_or_run(load):
    engine = load(ONE_SLOT)

    async def main():
        async with engine.aevaluate(Call("scan"), ANN) as decision:
            assert (await engine.aevaluate(Call("scan"), BOB)).code == "concurrency_limit"
            assert decision.succeed(7).value == 7
        second = await asyncio.create_task(engine.aevaluate(Call("scan"), ANN))
        assert second.succeed().ok
        async with await engine.aevaluate(Call("scan"), ANN) as third:
            return third.code

    assert asyncio.run(main()) == "ok"


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_settlement_does_not_wait_for_its_async_block_to_end(load, on_a_thread):
    engine = load("tools: {pay: {retry: side_effecting}}")

    async def main():
        async with engine.aevaluate(Call("pay"), ANN) as decision:
            if on_a_thread:
                await asyncio.to_thread(decision.succeed, 7)
            else:
                decision.succeed(7)
            return (await engine.aevaluate(Call("pay"), ANN)).result

    again = asyncio.run(main())
    assert (again.code, again.value) == ("duplicate_call", 7)


def test_preview_answers_alike_and_spends_nothing(load):
    engine = load("""
        session: {max_calls: 2}
        tools:
          read: {limits: [{max: 1, every: 1h}], marks: [seen]}
          mail: {rules: [{id: r, when: {session.marks: {has: seen}}, then: deny}]}
        """)
    assert all(engine.preview(Call("read"), ANN).allowed for _ in range(9))
    assert engine.preview(Call("mail", marks=["seen"]), ANN).code == "denied"
    assert engine.preview(Call("mail"), ANN).code == "ok"
    assert code(engine, "read") == "ok"
    assert engine.preview(Call("read"), ANN).code == "rate_limited"
    assert code(engine, "mail") == "denied"
    assert engine.preview(Call("nothing"), ANN).code == "session_limit"


def test_verdicts_follow_the_chain(load):
    engine = load("""
        tools:
          pay:
            rules:
              - {id: fine, when: {args.n: {gt: 9}}, then: deny}
              - {id: first, when: {args.n: {gt: 1}}, then: deny}
              - {id: second, when: {args.n: {gt: 2}}, then: deny}
              - {id: trial, then: deny, mode: shadow}
        """)
    decision = engine.evaluate(Call("pay", {"n": 5}), ANN)
    assert (decision.rule, decision.source[-2:]) == ("first", ":8")
    assert [(v.check, v.outcome) for v in decision.verdicts[4:]] == [
        ("schema", "pass"),
        ("rule fine", "pass"),
        ("rule first", "fail"),
        ("rule second", "fail"),
        ("rule trial", "shadow"),
        ("repeat", "skipped"),
        ("concurrency", "skipped"),
    ]


@pytest.mark.parametrize(
    "name",
    ["Lookup_Order", "lookupOrder", "lookup_ordr", "lookup_odrer", "order_lookup", "functions.lookup_order"],
)
def test_a_near_name_is_suggested_only_to_those_who_may_use_it(load, name):
    engine = load("tools: {lookup_order: {}, ping: {roles: ['*']}}")
    assert play(engine, name).message == "There is no such tool. Did you mean lookup_order?"
    assert play(engine, name, caller=Caller("eve")).message == "There is no such tool. You may use: ping."


def test_tools_lists_copies_of_what_the_caller_may_use(load):
    engine = load("""
        roles: {agent: {}, boss: {includes: [agent]}}
        tools: {a: {description: First.}, b: {roles: [boss]}, c: {roles: []}}
        """)
    assert [tool.name for tool in engine.tools(Caller("x", ["boss"]))] == ["a", "b"]
    (tool,) = engine.tools(ANN)
    tool.schema["type"] = "string"
    assert (tool.description, engine.tools(ANN)[0].schema) == ("First.", {"type": "object"})


def test_attributes_cannot_pose_as_roles_and_may_be_any_collection(load):
    engine = load("""
        tools:
          a: {rules: [{id: r, unless: {caller.roles: {has: boss}}, then: deny}]}
          b: {rules: [{id: r, unless: {args.n: {one_of: caller.accounts}}, then: deny}]}
        """)
    assert code(engine, "a", caller=Caller("x", ["agent"], attrs={"roles": ["boss"]})) == "denied"
    for accounts, expected in [({1, 2}, "ok"), ((1,), "ok"), ([2], "denied"), (object(), "denied")]:
        assert code(engine, "b", {"n": 1}, Caller("x", ["agent"], attrs={"accounts": accounts})) == expected


@pytest.mark.parametrize(
    "tool",
    [
        "{retry: side_effecting}",
        "{limits: [{max: 1, every: 1m}]}",
        "{rules: [{id: r, then: approve}]}",
        "{marks: [m]}",
        "{remember: {n: args.n}}",
    ],
)
def test_state_that_matters_needs_a_named_store(tmp_path, monkeypatch, tool):
    path = write_policy(tmp_path / "p.yaml", "tools: {a: {}}")
    engine = Engine.load(path)
    write_policy(path, f"tools: {{a: {tool}}}")
    for attempt in (engine.reload, lambda: Engine.load(path)):
        with pytest.raises(PolicyError, match="name a store") as caught:
            attempt()
        assert "\n" not in str(caught.value)
    monkeypatch.setenv("CALLGATE_STORE", "memory://")
    assert Engine.load(path).tools(ANN)


def test_the_host_can_change_the_size_limits(load):
    engine = load("tools: {a: {}}", max_size=20, max_depth=2)
    assert [code(engine, "a", a) for a in ({"a": [1]}, {"a": [[1]]}, {"a": "x" * 20})] == [
        "ok",
        "too_large",
        "too_large",
    ]


def test_coerce_unwraps_arguments_encoded_twice(load):
    engine = load("tools: {strict: {}, loose: {coerce: true}}")
    twice = '"{\\"n\\": 1}"'
    assert code(engine, "strict", twice) == "malformed_arguments"
    with engine.evaluate(Call("loose", twice), ANN) as decision:
        assert decision.arguments == {"n": 1}


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | st.binary()
    | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["n", "url", "items"]) | st.text() | st.integers(), inner, max_size=3
        )
    ),
    max_leaves=8,
)


def test_evaluate_never_raises_or_breaks(load):
    engine = load("""
        session: {max_calls: 100000}
        tools:
          a:
            coerce: true
            retry: side_effecting
            schema: {properties: {n: {type: [number, string], default: 1}, url: {}, items: {}}}
            repeat: {ignore: ["args.items[*].n"]}
            limits: [{max: 9, sum: args.n, every: 1m, per: args.url}]
            rules: [{id: r, when: {args.url: {present: true, host_in: a.example}}, then: deny}]
          b: {remember: {x: "args.items[*]"}}
        """)

    @given(
        st.sampled_from("ab") | junk,
        junk | st.from_regex(r'\{"n": ?[-0-9.eE"\\u]{1,8}\}', fullmatch=True),
        junk,
    )
    def check(name, arguments, label):
        result = play(engine, name, arguments, id=label, session=label, idempotency_key=label)
        assert result.code != "internal_error", result.error
        assert result.ok or result.message

    check()


def test_a_store_is_named_by_a_url_and_not_a_path(load, tmp_path):
    with pytest.raises(TypeError, match="sqlite:///"):
        load("tools: {t: {}}", store=tmp_path / "state.db")
