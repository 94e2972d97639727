"""Real processes on one shared store."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
from collections import Counter

import pytest

from callgate import Call, EffectError
from stores import children
from stores.children import context
from support import ANN, BOB, MIA, code, eventually, play

pytestmark = pytest.mark.parametrize("store_kind", ["sqlite", "redis"])

RACERS = 8
POLICY = """
    tools:
      rate: {repeat: 99, limits: [{max: 5, every: 1h}]}
      sum: {repeat: 99, limits: [{max: 0.5, sum: args.amount, every: 1h}]}
      slots: {repeat: 99, concurrency: 5}
      refund: {retry: side_effecting, idempotency: {key: [args.n]}, concurrency: 1, timeout: 1m}
      slow: {retry: side_effecting, idempotency: {key: [args.n]}, concurrency: 1, timeout: 100ms}
      gated: {repeat: 99, approvers: [manager], rules: [{id: always, then: approve}]}
      busy: {repeat: 1000000, limits: [{max: 1000000, every: 1h}]}
    session: {max_calls: 1000000}
"""


@pytest.fixture
def start(tmp_path, store_url):
    """Starts a function of `children` on the test's policy and store."""
    started = []

    def start(function, *arguments):
        process = context.Process(target=function, args=(tmp_path / "policy.yaml", store_url, *arguments))
        process.start()
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.join()


@pytest.fixture
def race(start):
    def race(function, calls, *more):
        barrier, codes = context.Barrier(len(calls)), context.Queue()
        for call in calls:
            start(function, call, barrier, codes, *more)
        return Counter(codes.get(timeout=60) for _ in calls)

    return race


@pytest.mark.parametrize(
    ("tool", "refusal"),
    [("rate", "rate_limited"), ("sum", "budget_exhausted"), ("slots", "concurrency_limit")],
)
def test_eight_race_for_five_places(load, race, tool, refusal):
    load(POLICY, store="memory://")  # so that the racers also race to set the store up
    assert race(children.race, [Call(tool, {"amount": 0.1})] * RACERS) == {"ok": 5, refusal: 3}


def test_eight_race_one_refund_and_it_runs_once(load, race, tmp_path):
    engine, ledger = load(POLICY, clock=None), tmp_path / "ledger"
    codes = race(children.race_to_run, [Call("refund", {"n": 1}, f"s{n}") for n in range(RACERS)], ledger)
    assert (codes["ok"], codes["in_progress"] + codes["replayed"]) == (1, 7)
    assert ledger.read_text() == "ran\n"
    assert play(engine, "refund", {"n": 1}).value == "receipt"


def test_eight_race_one_approval_and_it_is_used_once(load, race):
    engine = load(POLICY, clock=None)
    used = play(engine, "gated").approval_id
    engine.approvals.approve(used, by=MIA)
    assert race(children.race, [Call("gated")] * RACERS) == {"ok": 1, "approval_required": 7}
    [asked_again] = engine.approvals.pending()
    assert asked_again.id != used


@pytest.fixture
def now(clock):
    """A stopped clock that other processes can read."""
    return context.RawValue("d", clock.now)


def hear(pipe):
    assert pipe.poll(30)
    return pipe.recv()


def test_a_killed_workers_slot_comes_back_and_its_effect_is_unknown(load, start, now):
    engine, (pipe, theirs) = load(POLICY, clock=lambda: now.value), context.Pipe()
    worker = start(children.overrun, Call("refund", {"n": 1}), now, theirs)
    assert hear(pipe) == "started"
    worker.kill()
    worker.join()

    now.value += 59
    assert [code(engine, "refund", {"n": n}) for n in (1, 2)] == ["in_progress", "concurrency_limit"]
    now.value += 1 + 2
    assert [code(engine, "refund", {"n": n}) for n in (1, 2)] == ["outcome_unknown", "ok"]
    [effect] = engine.effects.unknown()
    assert (effect.call.arguments, effect.running) == ({"n": 1}, False)
    engine.effects.resolve(effect.id, happened=False)
    assert code(engine, "refund", {"n": 1}) == "ok"


def test_a_live_handler_that_overruns_keeps_its_lease(load, start, now):
    engine, (pipe, theirs) = load(POLICY, clock=lambda: now.value), context.Pipe()
    start(children.overrun, Call("slow", {"n": 1}), now, theirs)
    assert [hear(pipe), hear(pipe)] == ["started", "outcome_unknown"]

    for _ in range(2):
        now.value += 100  # far past any one lease, so only a renewal can be holding it
        [effect] = eventually(lambda: [effect for effect in engine.effects.unknown() if effect.running])
        assert code(engine, "slow", {"n": 2}) == "concurrency_limit"
        with pytest.raises(EffectError, match="still running"):
            engine.effects.resolve(effect.id, happened=False)

    pipe.send("receipt")
    eventually(lambda: not engine.effects.unknown())
    assert play(engine, "slow", {"n": 1}).value == "receipt"
    assert code(engine, "slow", {"n": 2}) == "ok"


HOST = """
import asyncio, sys
from callgate import Call, Caller, Engine
engine, ann = Engine.load(sys.argv[1], store=sys.argv[2]), Caller("ann", ["agent"], "acme")
"""


def host(tmp_path, url, script):
    command = [sys.executable, "-W", "ignore", "-c", HOST + script, tmp_path / "policy.yaml", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_state_outlives_a_process_that_never_closed_its_engine(load, tmp_path, store_url):
    load(POLICY, store="memory://")
    script = """
for _ in range(5):
    assert engine.run(Call("rate"), ann, dict).ok
assert engine.run(Call("refund", {"n": 1}), ann, lambda n: "receipt").ok
assert not engine.run(Call("refund", {"n": 2}), ann, lambda n: 1 / 0).ok
assert engine.evaluate(Call("gated"), ann).approval_id
import os; os._exit(0)
"""
    host(tmp_path, store_url, script)
    engine = load(POLICY, clock=None)
    assert code(engine, "rate") == "rate_limited"
    assert play(engine, "refund", {"n": 1}).value == "receipt"
    assert code(engine, "refund", {"n": 2}, BOB) == "outcome_unknown"
    assert [approval.call.name for approval in engine.approvals.pending()] == ["gated"]


@pytest.mark.parametrize(
    "script",
    [
        "assert engine.evaluate(call, ann)",
        "async def main():\n    assert await engine.aevaluate(call, ann)\nasyncio.run(main())",
        "kept = engine.evaluate(call, ann)\nassert kept",
    ],
    ids=["dropped", "dropped on a loop", "kept until exit"],
)
def test_a_dropped_decision_is_recorded_though_the_process_exits_at_once(load, tmp_path, store_url, script):
    engine = load(POLICY, clock=None)
    host(tmp_path, store_url, f"call = Call('refund', {{'n': 1}})\n{script}")
    assert [code(engine, "refund", {"n": n}) for n in (1, 2)] == ["duplicate_call", "concurrency_limit"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_children_forked_from_a_busy_parent_share_its_limits(load):
    engine, stop, parents = load(POLICY, clock=None), threading.Event(), Counter()
    fork = multiprocessing.get_context("fork")
    codes = fork.Queue()

    def keep_busy():
        while not stop.is_set():
            parents[engine.run(Call("busy"), ANN, dict).code] += 1
            parents[asyncio.run(engine.arun(Call("busy"), ANN, dict)).code] += 1

    def child():
        held.clear()  # only a copy: dropping it must not settle the parent's call
        codes.put(engine.run(Call("rate"), ANN, dict).code)
        codes.put(asyncio.run(engine.arun(Call("rate"), ANN, dict)).code)

    held = [engine.evaluate(Call("refund", {"n": 1}), ANN)]
    thread, forks = threading.Thread(target=keep_busy), [fork.Process(target=child) for _ in range(4)]
    thread.start()
    try:
        eventually(lambda: parents.total() >= 2)
        for process in forks:
            process.start()
        assert Counter(codes.get(timeout=30) for _ in range(8)) == {"ok": 5, "rate_limited": 3}
    finally:
        stop.set()
        thread.join()
        for process in filter(fork.Process.is_alive, forks):
            process.kill()
            process.join()
    assert set(parents) == {"ok"}
    assert code(engine, "refund", {"n": 1}) == "in_progress"
    held[0].succeed("receipt")
    assert play(engine, "refund", {"n": 1}).value == "receipt"
