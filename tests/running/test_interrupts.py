"""KeyboardInterrupt at each point of a call where the interpreter can deliver a signal."""

import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from callgate import Call
from support import ANN, code, eventually

POLICY = """
    session: {max_calls: 1000000}
    tools:
      pay:
        retry: side_effecting
        idempotency: {key: [args.n]}
        timeout: 500ms
        concurrency: {max: 1, per: args.n}
        limits: [{max: 2, sum: args.amount, every: 1h, per: args.n}]
"""
POINT_STRIDES = {"memory": 1, "sqlite": 3, "redis": 3}


def call_with_interrupt(function, point_index):
    """Raise at that function entry or return from a built-in. Return whether there are that many."""
    points = count()

    def profile(frame, event, argument):
        # CPython delivers no signal between a built-in's `__enter__` and its `with` block.
        is_point = event == "call" or (event == "c_return" and argument.__name__ != "__enter__")
        if is_point and next(points) == point_index:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(profile)
        try:
            function()
        finally:
            sys.setprofile(None)
    return next(points) > point_index


def evaluate_and_settle(engine, call, handler):
    with engine.evaluate(call, ANN) as decision:
        decision.succeed(handler(**decision.arguments))


ENTRY_POINTS = {
    "run": lambda engine, call, handler: engine.run(call, ANN, handler),
    "inline": lambda engine, call, handler: engine.run(call, ANN, handler, inline=True),
    "evaluate": evaluate_and_settle,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_every_claim_expires_or_can_be_resolved(load, clock, store_kind, entry_point):
    engine, run_counts = load(POLICY), Counter()

    def pay(n, amount):
        run_counts[n] += 1

    def run_call(n):
        ENTRY_POINTS[entry_point](engine, Call("pay", {"n": n, "amount": 2}), pay)

    run_call(-1)  # so that imports and caches are done with
    point_indexes = []
    with ThreadPoolExecutor(1) as other_thread:
        for index in count(step=POINT_STRIDES[store_kind]):
            if not call_with_interrupt(lambda index=index: run_call(index), index):
                break
            point_indexes.append(index)
            assert other_thread.submit(engine.preview, Call("pay"), ANN).result(30).code == "denied"
    assert len(point_indexes) > 50

    eventually(lambda: not engine._driver.leases.active)
    engine.close()
    clock.now += 10
    for effect in engine.effects.unknown(tenant="acme"):
        engine.effects.resolve(effect.id, happened=run_counts[effect.call.arguments["n"]] > 0)
    assert engine.effects.unknown() == []
    for n in point_indexes:
        answer = code(engine, "pay", {"n": n, "amount": 2})
        # A decision that is interrupted before its `with` block is dropped, and so presumed to have run.
        unstarted = {"ok", "duplicate_call"} if entry_point == "evaluate" else {"ok"}
        assert answer in ({"replayed", "duplicate_call"} if run_counts[n] else unstarted), n


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="a signal cannot be sent to a thread here")
def test_an_interrupted_batch_leaves_its_running_side_effect_unknown(load):
    engine, release = load("tools: {mail: {retry: side_effecting}}"), threading.Event()

    def mail(body):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        release.wait(60)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            engine.run_all([Call("mail", {"body": "a"})], ANN, mail)
        assert code(engine, "mail", {"body": "b"}) == "outcome_unknown"
    finally:
        signal.signal(signal.SIGUSR1, previous)
        release.set()
    eventually(lambda: engine.preview(Call("mail", {"body": "a"}), ANN).code == "duplicate_call")
