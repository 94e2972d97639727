import asyncio
from dataclasses import dataclass

import pytest

from callgate import Call, PolicyError, ToolError
from support import ANN, BOB, code, play

POLICY = """
    session: {idle: 1d}
    tools:
      fetch: {marks: [web]}
      login: {remember: {customer: result.id, asked: args.email}}
      search: {remember: {found: "result.hits[*].id"}}
      mail:
        repeat: 99
        checks: [{use: hook}]
        rules: [{id: tainted, when: {session.marks: {has: web}}, then: deny}]
      show: {rules: [{id: own, unless: {args.id: {same_as: session.customer}}, then: deny}]}
      open: {rules: [{id: found, unless: {args.id: {one_of: session.found}}, then: deny}]}
      pay: {rules: [{id: after, unless: {session.called: {has: login}}, then: deny}]}
"""


@pytest.fixture
def engine(load):
    return load(POLICY, checks={"hook": lambda *_: True})


def test_marks_belong_to_one_callers_session(engine):
    play(engine, "fetch", session="s", raises=ToolError("gone"))
    assert code(engine, "mail", session="s") == "denied"
    assert code(engine, "mail", caller=BOB, session="s") == "ok"
    engine.end_session("s", BOB)
    assert code(engine, "mail", session="s") == "denied"
    engine.end_session("s", ANN)
    assert code(engine, "mail", session="s") == "ok"


def test_a_calls_own_marks_stay_whatever_the_answer(engine):
    assert code(engine, "nope", marks=["web"]) == "unknown_tool"
    assert code(engine, "mail") == "denied"
    assert code(engine, "mail", session="other", marks="web") == "denied"


def test_a_refused_tool_leaves_no_mark(engine):
    assert code(engine, "fetch", "{") == "malformed_arguments"
    assert code(engine, "mail") == "ok"


def test_facts_last_until_idle_after_the_last_call(engine, clock):
    play(engine, "fetch")
    for _ in range(3):
        clock.now += 86000
        play(engine, "nope")
    assert code(engine, "mail") == "denied"
    clock.now += 86400
    assert code(engine, "mail") == "ok"


def test_only_success_is_remembered(engine):
    @dataclass
    class Customer:
        id: int

    play(engine, "login", session="s", raises=ToolError("no"))
    assert code(engine, "pay", session="s") == "denied"
    play(engine, "login", session="s", returns={})
    play(engine, "login", session="s", returns=Customer(1))
    play(engine, "login", session="s", returns=Customer(2))
    assert [
        code(engine, "pay", session="s"),
        code(engine, "show", {"id": 1}, session="s"),
        code(engine, "show", {"id": 2}, session="s"),
    ] == [*["ok", "ok", "denied"]]


def test_a_list_path_adds_to_the_list(engine):
    play(engine, "search", session="s", returns={"hits": [{"id": "a"}, {}]})
    play(engine, "search", session="s", returns={"hits": [{"id": "b"}]})
    assert [code(engine, "open", {"id": name}, session="s") for name in "abc"] == ["ok", "ok", "denied"]


def test_a_call_is_judged_again_if_the_facts_changed_meanwhile(load):
    engine = load(POLICY, checks={"hook": lambda *_: play(engine, "fetch").ok})
    assert code(engine, "mail") == "denied"


CHECKED = "tools: {t: {limits: [{max: 1, every: 1h}], checks: [{use: mine, with: {level: 2}}]}}"


def evaluate_async(engine, call):
    async def main():
        async with engine.aevaluate(call, ANN) as decision:
            return decision

    return asyncio.run(main())


def evaluate_sync(engine, call):
    with engine.evaluate(call, ANN) as decision:
        return decision


@pytest.mark.parametrize("evaluate", [evaluate_sync, evaluate_async])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_python_check_passes_only_by_returning_true(load, evaluate, is_async):
    seen = []

    def check(tool, arguments, caller, level):
        seen.append((tool, caller, level))
        answer = arguments.pop("answer")
        if answer == "raise":
            raise ValueError("secret")
        return answer

    async def acheck(*args, **options):
        await asyncio.sleep(0)
        return check(*args, **options)

    engine = load(CHECKED, checks={"mine": acheck if is_async else check})
    decisions = [evaluate(engine, Call("t", {"answer": a})) for a in (False, None, 1, "yes", "raise", True)]
    assert [d.code for d in decisions] == ["denied"] * 4 + ["internal_error", "ok"]
    assert "secret" not in decisions[4].message
    assert isinstance(decisions[4].result.error, ValueError)
    assert decisions[5].arguments == {"answer": True}
    assert seen == [("t", ANN, 2)] * 6


def test_a_check_comes_from_an_entry_point_or_fails_the_load(load, tmp_path, monkeypatch):
    with pytest.raises(PolicyError, match=r"policy\.yaml:3:.* registered as 'mine'"):
        load(CHECKED)
    (tmp_path / "acme_checks.py").write_text("def even(tool, args, caller): return args['n'] % 2 == 0")
    info = tmp_path / "acme_checks-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-checks\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[callgate.checks]\neven = acme_checks:even\n")
    monkeypatch.syspath_prepend(tmp_path)
    engine = load("tools: {t: {checks: [{use: even}]}}")
    assert [code(engine, "t", {"n": n}) for n in (1, 2)] == ["denied", "ok"]
