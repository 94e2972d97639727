import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from callgate import Call, Caller, PolicyError, ToolError, TransientError
from support import ANN, BOB, ZED, code, play, write_policy

RACES = {
    "rate_limited": "tools: {t: {repeat: 999, limits: [{max: 5, every: 1h}]}}",
    "budget_exhausted": "tools: {t: {repeat: 999, limits: [{max: 0.5, sum: args.n, every: 1h}]}}",
    "concurrency_limit": "tools: {t: {repeat: 999, concurrency: 5}}",
    "repeat_limit": "tools: {t: {repeat: 5}}",
    "session_limit": "session: {max_calls: 5}\ntools: {t: {repeat: 999}}",
}


@pytest.fixture
def eager_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def race(work):
    start = threading.Barrier(100)

    def runner(_):
        start.wait()
        return work()

    with ThreadPoolExecutor(100) as pool:
        return list(pool.map(runner, range(100)))


@pytest.mark.parametrize("refusal", RACES)
def test_a_hundred_threads_get_exactly_five_places(load, eager_threads, refusal):
    engine = load(RACES[refusal])
    decisions = race(lambda: engine.evaluate(Call("t", {"n": 0.1}), ANN))
    assert Counter(decision.code for decision in decisions) == {"ok": 5, refusal: 95}
    for decision in filter(None, decisions):
        decision.succeed()


def test_a_hundred_threads_get_exactly_five_plain_refusals(load, eager_threads):
    engine = load("session: {max_failures: 5}\ntools: {t: {}}")
    assert Counter(race(lambda: code(engine, "t", "{"))) == {"malformed_arguments": 5, "repeat_limit": 95}


@pytest.mark.parametrize(
    ("most", "amounts"),
    [
        (0.3, [0.1, 0.2]),
        (1, [0.01] * 100),
        (10**15, [10**15 - 1, 0.99999999, 0.00000001]),
        (59.97, [19.99] * 3),
    ],
)
def test_money_adds_up_exactly(load, most, amounts):
    engine = load(f"tools: {{t: {{repeat: 999, limits: [{{max: {most}, sum: args.n, every: 1h}}]}}}}")
    assert {code(engine, "t", {"n": n}) for n in amounts} == {"ok"}
    assert [code(engine, "t", {"n": n}) for n in (1e-30, 0)] == ["budget_exhausted", "ok"]


def test_a_sum_needs_numbers_that_are_there(load):
    engine = load("tools: {t: {limits: [{max: 10, sum: 'args.items[*].n', every: 1h}]}}")
    for items in (None, [{"n": 1}, {}], [{"n": "1"}], [{"n": True}], [{"n": 9}, {"n": -5}]):
        assert code(engine, "t", {"items": items}) == "denied"
    assert code(engine, "t", {"items": [{"n": 4}, {"n": 6}]}) == "ok"
    assert code(engine, "t", {"items": [{"n": 1}]}) == "budget_exhausted"


def test_the_window_moves_and_says_when_to_retry(load, clock):
    engine = load("tools: {t: {limits: [{max: 10, sum: args.n, every: 100s}]}}")
    for n in (3, 3, 4):
        play(engine, "t", {"n": n})
        clock.now += 10
    assert [play(engine, "t", {"n": n}).retry_after for n in (1, 5, 7, 11)] == [70, 80, 90, None]
    clock.now += 79.5
    assert code(engine, "t", {"n": 5}) == "budget_exhausted"
    clock.now += 0.5
    assert code(engine, "t", {"n": 5}) == "ok"


@pytest.mark.parametrize(
    ("per", "refused"),
    [("session", 0), ("caller", 1), ("args.account", 2), ("tenant", 3), ("all", 4)],
)
def test_who_shares_a_limit(load, per, refused):
    engine = load(f"tools: {{t: {{limits: [{{max: 1, every: 1h, per: {per}}}]}}}}")
    assert code(engine, "t", {"account": 1}, session="first") == "ok"
    others = [(ANN, 1), (BOB, 1), (BOB, 2), (ZED, 1)]
    codes = [engine.preview(Call("t", {"account": account}), who).code for who, account in others]
    assert codes == ["rate_limited"] * refused + ["ok"] * (4 - refused)


def test_no_spelling_of_ids_reaches_anothers_state(load):
    engine = load("tools: {t: {repeat: 1}}")
    names = [
        (None, "a", "b"),
        ("-", "a", "b"),
        ("a", "b", None),
        ("", "a", "b"),
        ('a"', "b", None),
        ("a", '"b', ""),
    ]
    for tenant, name, session in names:
        assert code(engine, "t", caller=Caller(name, ["agent"], tenant), session=session) == "ok"


def test_a_refusal_by_a_later_limit_spends_no_earlier_one(load):
    engine = load("tools: {t: {limits: [{max: 2, every: 1h}, {max: 5, sum: args.n, every: 1h}]}}")
    assert [code(engine, "t", {"n": n}) for n in (9, 9, 9, 1, 2, 2)] == [
        *["budget_exhausted"] * 3,
        *["ok", "ok", "rate_limited"],
    ]


@pytest.mark.parametrize("error", [ToolError("no"), TransientError()])
def test_a_clean_failure_gives_back_repeats_and_sums_but_not_rates(load, error):
    engine = load("tools: {t: {repeat: 1, limits: [{max: 3, every: 1h}, {max: 5, sum: args.n, every: 1h}]}}")
    for _ in range(2):
        assert play(engine, "t", {"n": 5}, raises=error).attempts == 1
    assert [code(engine, "t", {"n": n}) for n in (5, 0)] == ["ok", "rate_limited"]


def test_a_limit_is_shared_by_its_tools_and_counts_only_where_it_applies(load):
    engine = load("""
        tools: {a: {}, b: {}, c: {}}
        limits: [{tools: {names: ["*"], except: [c]}, max: 1, every: 1h, when: {args.big: {eq: true}}}]
        """)
    calls = [("a", False), ("a", True), ("b", False), ("c", True), ("b", True), ("b", None)]
    assert [code(engine, tool, {"big": big}) for tool, big in calls] == ["ok"] * 4 + ["rate_limited"] * 2


def test_shadow_mode_changes_nothing(load):
    engine = load("""
        tools:
          t:
            schema: {properties: {n: {default: 3}, who: {}}}
            rules: [{id: trial, when: {args.n: {gt: 5}}, then: approve, mode: shadow}]
            limits:
              - {max: 1, every: 1h, mode: shadow}
              - {max: 9, every: 1h, per: args.who, mode: shadow}
        """)
    shadowed = []
    for arguments in ({"who": 1}, {"n": 6}):
        with engine.evaluate(Call("t", arguments), ANN) as decision:
            assert decision.arguments == arguments
            shadowed.append([v.source.line for v in decision.verdicts if v.outcome == "shadow"])
    assert shadowed == [[], [7, 9, 10]]


def test_identical_failures_stop_until_the_world_moves_on(load, clock):
    engine = load("tools: {t: {}, fix: {retry: idempotent}}")

    def exhaust():
        return [code(engine, "t", raises=ToolError("no")) for _ in range(4)]

    assert exhaust() == ["tool_error"] * 3 + ["repeat_limit"]
    play(engine, "fix", raises=ToolError("no"))
    assert code(engine, "t") == "repeat_limit"
    play(engine, "fix")
    assert exhaust() == ["tool_error"] * 3 + ["repeat_limit"]
    clock.now += 600
    assert code(engine, "t") == "ok"


def test_a_default_spelt_out_is_the_same_call(load):
    engine = load("tools: {t: {repeat: 1, schema: {properties: {page: {default: 1}}}}}")
    assert [code(engine, "t", a) for a in ({}, {"page": 1.0}, {"page": True})] == ["ok", "repeat_limit", "ok"]


def test_a_respelt_mistake_is_the_same_mistake(load):
    engine = load("tools: {t: {}}")
    spellings = ['{"a":1,"b":2}', '{"b":2,"a":1}', {"a": 1.0, "b": 2}, '{ "a": 1, "b": 2 }']
    assert [code(engine, "nope", s) for s in spellings] == ["unknown_tool"] * 3 + ["repeat_limit"]


def test_a_full_session_recovers_however_hard_it_is_pushed(load, clock):
    engine = load("session: {max_calls: 2, every: 1m}\ntools: {t: {}}")
    assert [code(engine, name) for name in ("t", "nope")] == ["ok", "unknown_tool"]
    clock.now += 59
    assert {code(engine, name) for name in ("t", "nope", "t")} == {"session_limit"}
    clock.now += 1
    assert [code(engine, "t") for _ in range(3)] == ["ok", "ok", "session_limit"]


def test_state_survives_a_reload_and_a_bad_policy_changes_nothing(load, tmp_path):
    engine = load("tools: {t: {limits: [{max: 2, every: 1h}]}}")
    assert [code(engine, "t", {"n": n}) for n in range(3)] == ["ok", "ok", "rate_limited"]
    write_policy(tmp_path / "policy.yaml", "tools: {t: {limit: 9}}")
    with pytest.raises(PolicyError):
        engine.reload()
    assert code(engine, "t") == "rate_limited"
    write_policy(
        tmp_path / "policy.yaml", "tools: {t: {limits: [{max: 9, every: 1s}, {max: 3, every: 60m}]}}"
    )
    engine.reload()
    assert [code(engine, "t") for _ in range(2)] == ["ok", "rate_limited"]
