"""What one caller, one session or an outage can make a store or a process hold."""

import gc
import logging
import tracemalloc
from itertools import islice

import pytest

from callgate import Call, StoreError
from callgate.admission import approvals, effects
from callgate.runtime import backlog
from callgate.state.plan import DELETE
from callgate.state.urls import open_store
from support import ANN, BOB, MIA, ZED, code, eventually, play

POLICY = """
    tools:
      wire: {retry: side_effecting, approvers: [manager], rules: [{id: always, then: approve}]}
      pay: {retry: side_effecting}
      refund: {retry: side_effecting}
      edit: {retry: idempotent}
"""


@pytest.fixture
def store(store_url, clock):
    return open_store(store_url, clock)


@pytest.fixture
def engine(load, store):
    return load(POLICY, store=store)


@pytest.fixture(params=["approvals", "effects"])
def listing(request, engine):
    """A function that adds an item, and one that iterates over them."""
    if request.param == "approvals":
        return lambda n, caller: play(engine, "wire", {"n": n}, caller), engine.approvals.iter_pending
    return lambda n, caller: play(
        engine, "pay", {"n": n}, caller, raises=OSError()
    ), engine.effects.iter_unknown


def test_a_listing_reads_only_its_tenants_records_in_pages(listing, store, monkeypatch):
    add_item, iter_items = listing
    for n in range(150):
        add_item(n, ZED if n % 50 == 7 else ANN)
    apply, page_sizes = store.apply, []

    def count_records(plan, holder):
        reply = apply(plan, holder)
        page_sizes.append(sum("arguments" in str(record.value) for record in reply.records.values()))
        return reply

    def list_numbers(limit=None, **tenant):
        page_sizes.clear()
        return [item.call.arguments["n"] for item in islice(iter_items(**tenant), limit)]

    monkeypatch.setattr(store, "apply", count_records)
    assert (list_numbers(tenant="globex"), sum(page_sizes)) == ([7, 57, 107], 3)
    assert (list_numbers(2, tenant="acme"), sum(page_sizes)) == ([0, 1], 8)
    assert list_numbers(tenant=None) == []
    assert list_numbers() == list(range(150))
    assert not store.shared or max(page_sizes) < 40


def test_pending_approvals_are_capped_for_each_caller(engine, clock, monkeypatch):
    monkeypatch.setattr(approvals, "MAX_PENDING", 3)
    results = [play(engine, "wire", {"n": n}, session=str(n)) for n in range(4)]
    assert [result.code for result in results] == ["approval_required"] * 3 + ["rate_limited"]
    assert results[3].retry_after == 900
    assert play(engine, "wire", {"n": 0}, session="0").approval_id == results[0].approval_id
    assert code(engine, "wire", caller=BOB) == "approval_required"
    engine.approvals.approve(results[0].approval_id, by=MIA)
    engine.approvals.deny(results[1].approval_id, by=MIA)
    assert [code(engine, "wire", {"n": n}) for n in range(3)] == ["approval_required"] * 2 + ["rate_limited"]
    clock.now += 900
    assert code(engine, "wire", {"text": "x" * 300_000}) == "approval_required"
    assert code(engine, "wire") == "rate_limited"  # that one counted as three


def test_unknown_outcomes_are_capped_for_each_caller_and_tool(engine, monkeypatch):
    monkeypatch.setattr(effects, "MAX_UNKNOWN", 2)
    codes = [code(engine, "pay", {"n": n}, session=str(n), raises=TimeoutError()) for n in range(3)]
    assert codes == ["outcome_unknown"] * 2 + ["rate_limited"]
    assert [code(engine, "pay", caller=BOB), code(engine, "refund")] == ["ok", "ok"]
    engine.effects.resolve(engine.effects.unknown()[0].id, happened=True)
    assert code(engine, "pay") == "ok"


def measure_retained_bytes(function):
    tracemalloc.start()
    try:
        function()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("fails_at", ["admission", "settlement"])
def test_an_outage_holds_a_bounded_number_of_bytes(engine, store, monkeypatch, caplog, fails_at):
    caplog.set_level(logging.ERROR, "callgate")
    monkeypatch.setattr(backlog, "MAX_RETRY_BYTES", 400_000)
    apply = store.apply

    def fail(plan, holder):
        is_settlement = any(step[0] == DELETE for step in plan)
        reply = None if is_settlement else apply(plan, holder)
        if is_settlement or fails_at == "admission":
            raise StoreError("the reply was lost")
        return reply

    def run_calls():
        for n in range(30):
            play(engine, "pay", {"n": n, "data": str(n) * 100_000}, returns=str(n) * 100_000)
        store.close()

    with monkeypatch.context() as patch:
        patch.setattr(store, "apply", fail)
        retained_bytes = measure_retained_bytes(run_calls)
    assert not store.shared or retained_bytes < 1_000_000
    expected = "ok" if fails_at == "admission" else "duplicate_call"
    for n in (0, 29):
        call = Call("pay", {"n": n, "data": str(n) * 100_000})
        eventually(lambda call=call: engine.preview(call, ANN).code == expected)


@pytest.mark.parametrize("store_kind", ["memory"])
@pytest.mark.parametrize("name", ["edit", "pay"])
def test_a_long_session_keeps_nothing_for_old_writes(engine, clock, name):
    def run_calls():
        for n in range(4000):
            clock.now += 60
            assert code(engine, name, {"n": n}, session="s", returns=n) == "ok"

    assert measure_retained_bytes(run_calls) < 200_000
