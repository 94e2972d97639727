"""One suite for every host. Each `host_*.py` beside it drives a real framework, and lists its `HOSTS`."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from callgate import Engine
from hosts.desk import CANARY, POLICY, Desk
from support import ANN, MIA, ZED, write_policy

A1 = {"order": "A1"}
HOSTS = {
    name: host
    for path in sorted(Path(__file__).parent.glob("host_*.py"))
    for name, host in import_module(f"hosts.{path.stem}").HOSTS.items()
}


@pytest.fixture
def desk():
    desk = Desk()
    yield desk
    desk.release.set()


@pytest.fixture
def engine(tmp_path, clock):
    return Engine.load(write_policy(tmp_path / "policy.yaml", POLICY), store="memory://", clock=clock)


@pytest.fixture(params=HOSTS)
def host(request, engine, desk):
    return HOSTS[request.param](engine, desk.functions)


@pytest.fixture
def call(host):
    return lambda name, arguments, caller=ANN, session="s": host.turn([(name, arguments)], caller, session)


def test_a_caller_sees_only_their_tools(host):
    assert set(host.visible(ANN)) == {"lookup", "slow", "flaky", "broken", "picky", "count", "refund", "wire"}
    assert set(host.visible(MIA)) - set(host.visible(ANN)) == {"purge"}


def test_a_result_is_redacted(call, desk):
    assert json.loads(call("lookup", A1).replies[0]) == {"order": "A1", "card": "[redacted]"}
    assert desk.ran == [("lookup", "A1", "acme")]


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("unlisted", A1, "unknown_tool"),
        ("invented", A1, "unknown_tool"),
        ("purge", A1, "forbidden"),
        ("lookup", {"order": CANARY}, "invalid_arguments"),
        ("lookup", {"order": "A1", "extra": 1}, "invalid_arguments"),
        ("lookup", {}, "invalid_arguments"),
        ("refund", {"order": "locked"}, "denied"),
        ("refund", {"order": "A1", "amount": 1001}, "budget_exhausted"),
    ],
)
def test_a_refused_call_does_not_run_and_the_turn_goes_on(host, desk, name, arguments, code):
    turn = host.turn([(name, arguments), ("lookup", {"order": "A2"})], ANN, "s")
    assert turn.codes == [code, "ok"]
    assert desk.ran == [("lookup", "A2", "acme")]
    assert CANARY not in str(turn.replies)


def test_the_handler_gets_the_judged_arguments(call, desk):
    assert call("refund", A1).codes == call("refund", {"order": "A2", "amount": "8"}).codes == ["ok"]
    assert desk.ran == [("refund", "A1", 7), ("refund", "A2", 8)]


@pytest.mark.parametrize("value", ["0900", True])
def test_a_value_that_the_tool_would_read_as_another_type_does_not_run(call, desk, engine, value):
    assert call("count", {"n": [1, value]}).codes == ["tool_error"]
    assert call("count", {"n": [1, 900]}).codes == ["ok"]
    assert desk.ran == [("count", [1, 900])]
    assert not engine.effects.unknown()


def test_a_loop_is_stopped_in_its_own_session(call, desk):
    assert [call("lookup", A1).codes[0] for _ in range(3)] == ["ok", "ok", "repeat_limit"]
    assert call("lookup", A1, session="other").codes == ["ok"]
    assert len(desk.ran) == 3


def test_a_rate_is_kept(call, desk):
    assert [call("refund", {"order": f"A{n}"}).codes[0] for n in range(4)] == [*["ok"] * 3, "rate_limited"]
    assert len(desk.ran) == 3


def test_a_timeout_answers_while_the_handler_runs(call):
    assert call("slow", A1).codes == ["timeout"]


def test_a_transient_failure_is_retried(call, desk):
    assert call("flaky", A1).replies == ["second time"]
    assert len(desk.ran) == 2


def test_a_crash_is_not_a_success(call, desk, engine):
    first, second = call("broken", A1), call("broken", A1)
    assert first.codes == second.codes == ["outcome_unknown"]
    assert CANARY not in first.replies[0]
    assert len(desk.ran) == len(engine.effects.unknown()) == 1


def test_a_tool_error_is_shown(call):
    assert json.loads(call("picky", A1).replies[0]) == {"code": "tool_error", "message": "No such order."}


def test_a_duplicate_gets_the_first_result(call, desk):
    call("refund", A1)
    again = json.loads(call("refund", A1).replies[0])
    assert again["code"] == "duplicate_call"
    assert "refunded" in str(again["result"])
    assert len(desk.ran) == 1


def test_tenants_share_nothing(call, desk):
    for caller in (ANN, ZED):
        assert [call("refund", {"order": f"A{n}", "amount": 400}, caller).codes[0] for n in range(3)] == [
            "ok",
            "ok",
            "budget_exhausted",
        ]
    assert len(desk.ran) == 4


def test_a_confirmed_call_runs_once_and_counts_once(host, call, desk):
    turn = call("refund", {"order": "A1", "amount": 600})
    assert turn.paused and not desk.ran
    assert json.loads(host.resume(turn, True).replies[0]) == {"refunded": 600}
    assert call("refund", {"order": "A2", "amount": 399}).codes == ["ok"]
    assert call("refund", {"order": "A3", "amount": 1}).codes == ["ok"]
    assert [amount for _, _, amount in desk.ran] == [600, 399, 1]


def test_a_declined_call_does_not_run(host, call, desk):
    assert host.resume(call("refund", {"order": "A1", "amount": 600}), False).codes == ["approval_denied"]
    assert not desk.ran


def test_a_late_confirmation_does_not_count(host, call, desk, clock):
    turn = call("refund", {"order": "A1", "amount": 600})
    clock.now += 3600
    turn = host.resume(turn, True)
    assert turn.paused or turn.codes == ["approval_required"]
    assert not desk.ran


def test_only_an_approver_can_grant_what_the_policy_keeps_for_them(host, call, desk, engine):
    turn = call("wire", A1)
    if turn.paused:
        turn = host.resume(turn, True)
    assert not desk.ran
    (approval,) = engine.approvals.pending()
    engine.approvals.approve(approval.id, by=MIA)
    turn = host.resume(turn, True) if turn.paused else call("wire", A1)
    assert turn.codes == ["ok"]
    assert [name for name, *_ in desk.ran] == ["wire"]
