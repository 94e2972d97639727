"""A live handler never loses its claims."""

import threading
from contextlib import contextmanager

import pytest

from callgate import Call, EffectError, StoreError
from callgate.admission.renewals import build_renewal
from callgate.runtime import leases
from callgate.state.urls import open_store
from support import ANN, BOB, code, eventually

POLICY = """
    tools:
      pay:
        retry: {class: side_effecting, unknown_for: 1s}
        idempotency: {key: [args.n]}
        concurrency: {max: %d, wait: 0s}
        timeout: %s
"""


@pytest.fixture
def store(store_url, clock):
    return open_store(store_url, clock)


@contextmanager
def run_blocked_handlers(engine, count=1):
    entered, release = threading.Semaphore(0), threading.Event()

    def pay(n):
        entered.release()
        release.wait(60)
        return n

    threads = [
        threading.Thread(target=engine.run, args=[Call("pay", {"n": n}), ANN, pay]) for n in range(count)
    ]
    for thread in threads:
        thread.start()
        entered.acquire()
    try:
        yield threads
    finally:
        release.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(("timeout", "expected"), [("1m", "in_progress"), ("200ms", "outcome_unknown")])
def test_a_clock_jump_frees_nothing_for_the_same_engine(load, clock, timeout, expected):
    engine = load(POLICY % (1, timeout))
    with run_blocked_handlers(engine) as [thread]:
        if expected == "outcome_unknown":
            thread.join()
        clock.now += 86400
        assert [code(engine, "pay", {"n": n}, BOB) for n in (0, 1)] == [expected, "concurrency_limit"]
    eventually(lambda: engine.preview(Call("pay", {"n": 0}), ANN).code == "replayed")
    assert code(engine, "pay", {"n": 1}) == "ok"


def test_claims_are_taken_again_for_other_engines(load, store, clock):
    engine, other = (load(POLICY % (1, "200ms"), store=store) for _ in range(2))
    with run_blocked_handlers(engine) as [thread]:
        thread.join()
        clock.now += 86400
        [effect] = eventually(lambda: other.effects.unknown(tenant="acme"))
        assert effect.running
        assert [code(other, "pay", {"n": n}) for n in (0, 1)] == ["outcome_unknown", "concurrency_limit"]
        with pytest.raises(EffectError, match="still running"):
            other.effects.resolve(effect.id, happened=False)


def test_renewals_are_batched_and_carry_no_arguments(load, store, clock, monkeypatch):
    engine, batches = load((POLICY % (200, "1m")).replace(", unknown_for: 1s", ""), store=store), []
    monkeypatch.setattr(leases, "_RENEWALS_PER_GRACE", 0.001)  # none falls due by itself
    apply_batch = store.apply_batch
    monkeypatch.setattr(store, "apply_batch", lambda batch: batches.append(batch) or apply_batch(batch))
    with run_blocked_handlers(engine, 200):
        clock.now += 3600
        assert code(engine, "pay", {"n": -1}) == "concurrency_limit"
    assert list(map(len, batches)) == [128, 72]
    assert "arguments" not in repr([step[:6] for plan, _ in batches[0] for step in plan])


def test_no_call_is_admitted_while_expired_leases_cannot_be_renewed(load, store, clock, monkeypatch):
    engine = load(POLICY % (1, "1m"), store=store)

    def fail(batch):
        raise StoreError("down")

    with run_blocked_handlers(engine), monkeypatch.context() as patch:
        patch.setattr(store, "apply_batch", fail)
        clock.now += 3600
        assert code(engine, "pay", {"n": 0}) == "internal_error"


@pytest.mark.parametrize("reclaim", [False, True])
def test_a_renewal_that_arrives_after_the_settlement_does_nothing(load, store, clock, reclaim):
    engine = load((POLICY % (1, "1m")).replace("idempotency: {key: [args.n]}", ""), store=store)
    with run_blocked_handlers(engine):
        clock.now += 3600
        code(engine, "pay", {"n": 0})
        [lease] = engine._driver.leases.active.values()
    store.apply(build_renewal(lease.ticket, 60, reclaim=reclaim), lease.ticket.id)
    assert [code(engine, "pay", {"n": n}) for n in (0, 1)] == ["duplicate_call", "ok"]
