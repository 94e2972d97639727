"""The outcome table, for both kinds of handler through both entry points."""

import asyncio
import contextvars
import time
from datetime import UTC, datetime

import pytest

from callgate import Call, EffectError, ToolError, TransientError, current
from support import ANN, BOB, ZED, code, eventually

POLICY = """
    tools:
      read: {timeout: 2s, concurrency: {max: 1, wait: 0s}}
      write: {timeout: 2s, retry: idempotent}
      pay: {retry: side_effecting, idempotency: {key: [args.n]}}
      slow_read: {timeout: 50ms, concurrency: {max: 1, wait: 0s}}
      slow_pay: {timeout: 50ms, retry: side_effecting, idempotency: {key: [args.n]}}
"""
N = {"n": 1}


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr("callgate.runtime.run._FIRST_BACKOFF", 0.001)


@pytest.mark.parametrize(
    ("error", "read", "tries", "pay"),
    [
        (ToolError("no"), "tool_error", 1, "tool_error"),
        (TransientError(), "tool_unavailable", 3, "tool_unavailable"),
        (ConnectionResetError(), "tool_unavailable", 3, "outcome_unknown"),
        (TimeoutError(), "timeout", 3, "outcome_unknown"),
        (TypeError(), "tool_unavailable", 1, "outcome_unknown"),
        (SystemExit(), "tool_unavailable", 1, "outcome_unknown"),
        (asyncio.CancelledError(), "tool_unavailable", 1, "outcome_unknown"),
    ],
    ids=repr,
)
def test_each_failure_has_its_code_its_tries_and_its_recovery(load, run, backend, error, read, tries, pay):
    engine = load(POLICY)
    for tool, expected, calls in [("read", read, tries), ("write", read, tries), ("pay", pay, 1)]:
        backend.calls, backend.script = [], [error] * 3
        result = run(engine, tool, N)
        assert (result.code, result.attempts, len(backend.calls)) == (expected, calls, calls)
        assert type(result.error) is type(error)
        backend.script = []
        if expected == "outcome_unknown":
            assert run(engine, tool, N, session="another").code == "outcome_unknown"
            (effect,) = engine.effects.unknown()
            engine.effects.resolve(effect.id, happened=False)
        assert (run(engine, tool, N).value, len(backend.calls)) == ("done", calls + 1)


def asking(kind, seconds):
    error = kind()
    error.retry_after = seconds
    return error


def test_a_retry_waits_as_long_as_the_backend_asks(load, run, backend):
    backend.script = [TransientError(retry_after=0.03), asking(ConnectionError, 0.03)]
    engine, began = load(POLICY), time.monotonic()
    result = run(engine, "read")
    assert (result.code, result.attempts, result.retry_after) == ("ok", 3, None)
    assert time.monotonic() - began > 0.05


@pytest.mark.parametrize(
    ("tool", "error", "expected"),
    [
        ("read", TransientError("busy", retry_after=1.9), ("tool_unavailable", 1, 1.9)),
        ("read", asking(ConnectionError, 90), ("tool_unavailable", 1, 90)),
        ("pay", TransientError(retry_after=90), ("tool_unavailable", 1, 90)),
        ("pay", asking(ConnectionError, 90), ("outcome_unknown", 1, None)),
        ("read", asking(KeyError, 90), ("tool_unavailable", 1, None)),
        *[
            ("read", TransientError(retry_after=odd), ("tool_unavailable", 3, None))
            for odd in ("soon", -1, float("nan"), float("inf"))
        ],
    ],
)
def test_a_wait_that_does_not_fit_is_passed_on(load, run, backend, tool, error, expected):
    backend.script = [error] * 3
    result = run(load(POLICY), tool, N)
    assert (result.code, len(backend.calls), result.retry_after) == expected


def test_a_side_effect_runs_once_for_each_tenant(load, run, backend):
    engine = load(POLICY)
    results = [run(engine, "pay", N, caller) for caller in (ANN, ANN, BOB, ZED)]
    assert [(r.code, r.value) for r in results] == [
        ("ok", "done"),
        ("replayed", "done"),
        ("duplicate_call", None),
        ("ok", "done"),
    ]
    assert len(backend.calls) == 2
    assert backend.contexts[0].idempotency_key != backend.contexts[1].idempotency_key


def test_a_retry_sees_the_same_key_and_the_arguments_as_judged(load, run, backend):
    def meddle(items):
        backend.calls.append((list(items), current().attempt, current().idempotency_key))
        items.clear()
        if current().attempt < 3:
            raise TransientError

    engine = load(POLICY)
    assert run(engine, "write", {"items": [1]}, handler=meddle).attempts == 3
    key = backend.calls[0][2]
    assert backend.calls == [([1], attempt, key) for attempt in (1, 2, 3)]
    run(engine, "write", {"items": [1]}, handler=meddle)
    assert backend.calls[-1][2] != key


def test_a_handler_that_overruns_keeps_its_slot_until_it_ends(load, run, backend, clock):
    engine = load(POLICY)
    backend.script = ["resist"]
    assert run(engine, "slow_read").code == "timeout"
    assert backend.contexts[0].cancelled
    assert (run(engine, "slow_read", N).code, run(engine, "read").code) == ("concurrency_limit", "ok")
    backend.release.set()
    eventually(lambda: engine.preview(Call("slow_read"), ANN))
    assert len(backend.calls) == 2


@pytest.mark.parametrize(
    ("late", "then", "calls"), [("receipt", "replayed", 1), (ToolError("no"), "ok", 2), (KeyError(), None, 1)]
)
def test_a_late_finish_settles_an_unknown_outcome(load, run, backend, late, then, calls):
    engine = load(POLICY)
    backend.script, backend.late = ["resist"], late
    assert run(engine, "slow_pay", N).code == "outcome_unknown"
    assert run(engine, "slow_pay", N, BOB).code == "outcome_unknown"
    (effect,) = engine.effects.unknown()
    with pytest.raises(EffectError, match="still running"):
        engine.effects.resolve(effect.id, happened=False)
    backend.release.set()
    eventually(lambda: not any(effect.running for effect in engine.effects.unknown()))
    assert (run(engine, "slow_pay", N).code, len(backend.calls)) == (then or "outcome_unknown", calls)


def test_an_async_handler_is_cancelled_at_its_timeout(load, run, backend):
    ended = []

    async def hang():
        try:
            await asyncio.sleep(30)
        finally:
            ended.append(True)

    engine = load(POLICY)
    for handler in (hang, lambda: hang()):
        assert run(engine, "slow_read", handler=handler).code == "timeout"
        eventually(lambda: engine.preview(Call("slow_read"), ANN))
    assert ended == [True, True]


@pytest.mark.parametrize(("slots", "expected", "calls"), [(2, "ok", 2), (1, "timeout", 1)])
def test_a_retry_beside_a_stuck_attempt_needs_its_own_slot(load, run, backend, slots, expected, calls):
    timeout = "5s" if slots == 2 else "150ms"
    retry = "{class: read_only, attempt_timeout: 30ms}"
    engine = load(f"tools: {{t: {{timeout: {timeout}, retry: {retry}, concurrency: {slots}}}}}")
    backend.script = ["resist"]
    assert (run(engine, "t").code, len(backend.calls)) == (expected, calls)

    def free_slots():
        held = [
            engine.evaluate(
                Call("t", {"n": n}),
                BOB,
            )
            for n in range(slots)
        ]
        return len([decision.fail(TransientError()) for decision in held if decision])

    assert free_slots() == slots - 1
    backend.release.set()
    eventually(lambda: free_slots() == slots)


def test_a_cancelled_call_leaks_nothing_and_a_side_effect_becomes_unknown(load, backend):
    engine = load(POLICY)

    async def cancel(tool):
        backend.entered.clear()
        task = asyncio.create_task(engine.arun(Call(tool, N), ANN, backend.handler))
        await asyncio.to_thread(backend.entered.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    backend.script, backend.late = ["hang", "hang"], KeyError()
    for tool in ("read", "pay"):
        asyncio.run(cancel(tool))
    assert all(context.cancelled for context in backend.contexts)
    assert code(engine, "pay", N) == "outcome_unknown"
    backend.release.set()
    eventually(lambda: engine.preview(Call("read"), ANN))
    eventually(lambda: not engine.effects.unknown()[0].running)
    assert len(backend.calls) == 2


def test_cancellation_at_any_await_leaks_nothing(load, backend):
    async def pause(*_):
        return await asyncio.sleep(0, True)

    engine = load(
        """
        tools: {t: {retry: side_effecting, concurrency: 1, checks: [{use: pause}]}}
        """,
        checks={"pause": pause},
    )

    async def main():
        for turns in range(40):
            call = Call("t", {"n": turns})
            task = asyncio.create_task(engine.arun(call, ANN, backend.handler))
            for _ in range(turns):
                await asyncio.sleep(0 if turns % 2 else 0.0001)
            task.cancel()
            await asyncio.wait([task])
            assert (await engine.arun(Call("t", {"after": turns}), ANN, lambda after: None)).ok
            await asyncio.to_thread(eventually, lambda c=call: engine.preview(c, ANN).code != "in_progress")
            ran = call.arguments in backend.calls
            assert (await engine.apreview(call, ANN)).allowed != ran

    asyncio.run(main())


@pytest.mark.parametrize("form", ["seconds", "unix", "datetime"])
def test_a_calls_deadline_shortens_the_timeout(load, run, backend, form):
    engine = load("tools: {t: {timeout: 1h}}", clock=None)
    at = time.time() + 0.2
    deadline = {"seconds": 0.05, "unix": at, "datetime": datetime.fromtimestamp(at, UTC)}[form]
    backend.script = ["hang"]
    assert run(engine, "t", deadline=deadline).code == "timeout"
    assert all(context.deadline < at + 60 for context in backend.contexts)


def test_a_handler_that_cannot_start_spends_nothing(load, run, backend):
    engine = load("tools: {t: {retry: side_effecting, limits: [{max: 1, every: 1h}]}}")

    async def wrong_async(other): ...

    async def yields(n):
        yield n

    for handler in (None, lambda other: None, wrong_async, yields):
        result = run(engine, "t", N, handler=handler)
        assert (result.code, result.attempts) == ("internal_error", 0)
    assert run(engine, "t", N, deadline=0).code == "timeout"
    assert (run(engine, "t", N).code, len(backend.calls)) == ("ok", 1)


def test_a_handler_has_the_callers_context(load, run):
    request = contextvars.ContextVar("request")
    engine = load(POLICY)

    @engine.handler
    def read():
        return request.get(), current().caller

    @engine.handler("write")
    async def other_name():
        return read()

    request.set("r-1")
    assert [run(engine, tool, handler=None).value for tool in ("read", "write")] == [("r-1", ANN)] * 2
    with pytest.raises(RuntimeError, match="only in a handler"):
        current()
