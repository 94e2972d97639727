from concurrent.futures import ThreadPoolExecutor

import pytest

from callgate import ApprovalError, Call, Caller
from callgate.plugin import Paused
from support import ANN, BOB, MIA, ZED, code, play, write_policy

POLICY = """
    roles: {agent: {}, manager: {}, legal: {}, director: {includes: [manager]}}
    tools:
      wire:
        retry: side_effecting
        approvers: {roles: [manager], ttl: 10m}
        limits: [{max: 100, sum: args.n, every: 1h}]
        rules:
          - {id: large, when: {args.n: {gt: 10}}, then: approve, message: It is large.}
          - {id: abroad, when: {args.abroad: {present: true}}, then: approve, approvers: [legal]}
      delete: {rules: [{id: confirm, then: approve}]}
      sms: {retry: side_effecting, approvers: [manager], repeat: {max: 1, then: approve}}
      quote: {approvers: [manager], limits: [{max: 1, every: 1m, then: approve}, {max: 3, every: 1m}]}
"""
LEE = Caller("lee", ["legal"], "acme")


def test_the_approver_sees_the_exact_call_and_the_host_runs_it(load, run, backend):
    engine = load(POLICY)
    asked = run(engine, "wire", '{"n": 50.0}', session="s", id="c1")
    assert run(engine, "wire", {"n": 50}, session="s").approval_id == asked.approval_id
    assert engine.approvals.pending(tenant="globex") == []
    (approval,) = engine.approvals.pending(tenant="acme")
    assert (approval.id, approval.reasons, approval.caller) == (asked.approval_id, ("It is large.",), ANN)
    assert approval.call == Call("wire", {"n": 50}, "s", "c1")
    engine.approvals.approve(approval.id, by=Caller("dee", ["director"], "acme"))
    assert (engine.approvals.pending(), backend.calls) == ([], [])
    assert run(engine, "wire", {"n": 50}, session="other").code == "approval_required"
    assert [engine.run(approval.call, approval.caller, backend.handler).code for _ in range(2)] == [
        *["ok", "duplicate_call"]
    ]
    assert (backend.calls, engine.approvals.get(approval.id)) == ([{"n": 50}], None)


def test_each_reasons_approvers_must_agree(load):
    engine = load(POLICY)
    arguments = {"n": 50, "abroad": True}
    asked = play(engine, "wire", arguments).approval_id
    engine.approvals.approve(asked, by=MIA)
    assert code(engine, "wire", arguments) == "approval_required"
    engine.approvals.approve(asked, by=LEE)
    assert code(engine, "wire", arguments) == "ok"


def test_with_no_approvers_only_the_callers_own_human_confirms(load):
    engine = load(POLICY)
    asked = play(engine, "delete").approval_id
    for other in (MIA, ZED, Caller("ann", ["agent"], "globex")):
        with pytest.raises(ApprovalError):
            engine.approvals.approve(asked, by=other)
    engine.approvals.approve(asked, by=ANN)
    assert code(engine, "delete") == "ok"
    assert play(engine, "delete").approval_id not in (None, asked)


def test_a_denial_is_final_and_all_expire_from_the_asking(load, clock):
    engine = load(POLICY)
    denied, granted = (play(engine, "wire", {"n": n}).approval_id for n in (20, 30))
    assert [approval.id for approval in engine.approvals.pending()] == [denied, granted]
    clock.now += 599
    with pytest.raises(ApprovalError):
        engine.approvals.deny(denied, by=BOB)
    engine.approvals.deny(denied, by=MIA)
    engine.approvals.approve(granted, by=MIA)
    with pytest.raises(ApprovalError, match="already denied"):
        engine.approvals.approve(denied, by=MIA)
    assert code(engine, "wire", {"n": 20}) == "approval_denied"
    clock.now += 1
    assert {play(engine, "wire", {"n": n}).approval_id for n in (20, 30)}.isdisjoint({denied, granted, None})
    with pytest.raises(ApprovalError):
        engine.approvals.approve(granted, by=MIA)


def test_approval_is_asked_last_and_a_grant_meets_the_whole_chain(load):
    engine = load(POLICY)
    assert code(engine, "wire", {"n": 101}) == "budget_exhausted"
    engine.approvals.approve(play(engine, "wire", {"n": 95}).approval_id, by=MIA)
    assert [code(engine, "wire", {"n": n}) for n in (10, 95)] == ["ok", "budget_exhausted"]


def test_a_grant_does_not_cover_approvers_added_since(load, tmp_path):
    engine = load(POLICY)
    engine.approvals.approve(play(engine, "wire", {"n": 50}).approval_id, by=MIA)
    write_policy(tmp_path / "policy.yaml", POLICY.replace("roles: [manager], ttl", "roles: [legal], ttl"))
    engine.reload()
    assert code(engine, "wire", {"n": 50}) == "approval_required"


def test_repeats_and_limits_ask_and_the_approved_call_is_counted(load):
    engine = load(POLICY)
    for tool, last in (("sms", "approval_required"), ("quote", "rate_limited")):
        assert code(engine, tool) == "ok"
        for _ in range(2):
            engine.approvals.approve(play(engine, tool).approval_id, by=MIA)
            assert code(engine, tool) == "ok"
        assert code(engine, tool) == last


def test_a_grant_is_used_once_and_not_by_a_preview_or_a_handler_that_cannot_start(load):
    engine = load(POLICY)
    assert engine.preview(Call("delete"), ANN).approval_id is None
    assert engine.approvals.pending() == []
    engine.approvals.approve(play(engine, "delete").approval_id, by=ANN)
    assert engine.preview(Call("delete"), ANN).allowed
    assert engine.run(Call("delete"), ANN).code == "internal_error"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: code(engine, "delete"), range(20))).count("ok") == 1


def test_a_grant_that_is_given_back_is_for_the_arguments_as_approved(load):
    engine = load(POLICY)
    engine.approvals.approve(play(engine, "delete", {"ids": [1]}).approval_id, by=ANN)

    def pause(ids):
        ids.append(2)
        raise Paused

    assert engine.run(Call("delete", {"ids": [1]}), ANN, pause).code == "paused"
    assert [code(engine, "delete", {"ids": ids}) for ids in ([1, 2], [1])] == ["approval_required", "ok"]
