"""One tool's or tenant's work does not hold up the event loop, or another's calls."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from callgate import Call, Caller, ToolError
from callgate.checks.output import OutputFilter
from callgate.runtime import workers
from callgate.runtime.executor import FairExecutor
from callgate.state.urls import open_store
from support import ANN, BOB, ZED, code, eventually


async def return_one(**arguments):
    return 1


def test_the_executor_takes_tenants_and_their_keys_in_turn():
    async def main():
        executor, release, order = FairExecutor(1), threading.Event(), []
        jobs = [(None, None, release.wait)]
        for tenant, key in ["a1", "a1", "a1", "a2", "b1", "b1"]:
            jobs.append((tenant, key, lambda name=tenant + key: order.append(name)))
        tasks = [asyncio.create_task(executor.run(job, tenant, key)) for tenant, key, job in jobs]
        await asyncio.sleep(0)
        release.set()
        await asyncio.gather(*tasks)
        return order

    assert asyncio.run(main()) == ["a1", "b1", "a2", "b1", "a1", "a1"]


@pytest.mark.parametrize("store_kind", ["sqlite", "redis"])
@pytest.mark.parametrize("other_caller", [ZED, BOB], ids=["another tenant", "another caller"])
def test_a_burst_does_not_come_before_anothers_call(load, store_url, clock, monkeypatch, other_caller):
    store = open_store(store_url, clock)
    engine, apply, release, is_burst = load("tools: {t: {}}", store=store), store.apply, threading.Event(), []

    def record_plan(plan, holder):
        release.wait()
        is_burst.append('"ann"' in plan[0][1])
        return apply(plan, holder)

    async def main():
        calls = [*((Call("t", {"n": n}), ANN) for n in range(300)), (Call("t"), other_caller)]
        tasks = [asyncio.create_task(engine.apreview(*call)) for call in calls]
        for _ in range(3):
            await asyncio.sleep(0)
        release.set()
        await asyncio.gather(*tasks)

    monkeypatch.setattr(store, "apply", record_plan)
    asyncio.run(main())
    assert is_burst.index(False) < 100


def test_the_default_executor_is_never_used(load):
    engine = load("tools: {t: {checks: [{use: check}]}}", checks={"check": lambda *_: True})

    class RefusingExecutor(ThreadPoolExecutor):
        def submit(self, *args):
            raise AssertionError("the default executor may be full")

    async def main():
        asyncio.get_running_loop().set_default_executor(RefusingExecutor())
        (await engine.aevaluate(Call("t"), ANN)).succeed()
        async with engine.aevaluate(Call("t"), ANN) as decision:
            await asyncio.sleep(0)
        return decision.code, (await engine.arun(Call("t"), ANN, dict)).code

    assert asyncio.run(main()) == ("ok", "ok")


def test_a_slow_check_does_not_delay_another_tenant(load):
    release = threading.Event()
    checks = {"check": lambda tool, arguments, caller: caller.tenant != "acme" or release.wait(60)}
    engine = load("tools: {t: {checks: [{use: check}]}}", checks=checks)

    async def main():
        slow = [asyncio.create_task(engine.apreview(Call("t"), ANN)) for _ in range(80)]
        await asyncio.sleep(0)
        result = await engine.arun(Call("t"), ZED, return_one)
        assert not any(task.done() for task in slow)
        release.set()
        assert all(await asyncio.gather(*slow))
        return result.code

    assert asyncio.run(main()) == "ok"


@pytest.mark.parametrize(("row_count", "is_on_loop"), [(1, True), (5000, False)])
def test_only_a_small_result_is_redacted_on_the_loop(load, monkeypatch, row_count, is_on_loop):
    engine, threads, redact = load("tools: {t: {output: {redact: [pin]}}}"), [], OutputFilter.__call__

    def record_thread(self, value):
        threads.append(threading.current_thread())
        return redact(self, value)

    async def list_rows():
        return [{"pin": 1}] * row_count

    monkeypatch.setattr(OutputFilter, "__call__", record_thread)
    assert asyncio.run(engine.arun(Call("t"), ANN, list_rows)).value == [{"pin": "[redacted]"}] * row_count
    assert (threads == [threading.current_thread()]) == is_on_loop


def test_a_side_effect_whose_redaction_outlasts_the_timeout_is_done(load, run, backend, monkeypatch):
    engine = load("tools: {pay: {retry: side_effecting, timeout: 300ms, output: {redact: [pin]}}}")
    monkeypatch.setattr(OutputFilter, "__call__", lambda self, value: backend.release.wait(60))
    backend.script = [[{"pin": 1}] * 5000]
    result = run(engine, "pay")
    assert (result.code, result.value, result.message) == (
        "ok",
        None,
        "It ran, but its result cannot be shown.",
    )
    assert code(engine, "pay") == "duplicate_call"


@pytest.fixture
def blocked_shared_loop(load):
    """An engine whose tool `report` is blocking the loop on which `run` puts async handlers."""
    engine = load(
        "tools: {report: {}, pay: {retry: side_effecting}, quick: {retry: side_effecting, timeout: 50ms}}"
    )
    entered, release = threading.Event(), threading.Event()

    async def report():
        entered.set()
        release.wait(60)

    thread = threading.Thread(target=engine.run, args=[Call("report"), Caller("cy", ["agent"]), report])
    thread.start()
    entered.wait()
    yield engine, release
    release.set()
    thread.join()
    eventually(lambda: not workers._pool.is_loop_blocked)
    workers._pool.isolated_until.clear()


def test_a_tool_that_blocks_the_shared_loop_is_moved_off_it(blocked_shared_loop):
    engine, release = blocked_shared_loop

    async def is_on_shared_loop(**arguments):
        return asyncio.get_running_loop() is workers._pool.loop

    assert engine.run(Call("pay", {"n": 1}), ANN, is_on_shared_loop).value is False
    release.set()
    eventually(lambda: not workers._pool.is_loop_blocked)
    assert engine.run(Call("pay", {"n": 2}), ANN, is_on_shared_loop).value is True
    assert engine.run(Call("report"), ANN, is_on_shared_loop).value is False


def test_a_handler_that_never_started_is_not_an_unknown_outcome(blocked_shared_loop, monkeypatch):
    engine, release = blocked_shared_loop
    monkeypatch.setattr(workers, "_STUCK_AFTER", 60)
    runs = []

    async def pay():
        runs.append(1)

    assert engine.run(Call("quick"), ANN, pay).code == "timeout"
    assert engine.effects.unknown() == []
    release.set()
    assert engine.run(Call("pay"), ANN, return_one).ok  # the loop has turned
    assert (runs, code(engine, "quick")) == ([], "ok")


def test_a_large_error_is_redacted_off_the_loop(load, monkeypatch):
    engine, threads, redact = load("tools: {t: {output: {patterns: [secret]}}}"), [], OutputFilter.text

    def record_thread(self, text):
        threads.append(threading.current_thread())
        return redact(self, text)

    async def fail():
        raise ToolError("secret " * 5000)

    monkeypatch.setattr(OutputFilter, "text", record_thread)
    result = asyncio.run(engine.arun(Call("t"), ANN, fail))
    assert (result.code, result.message) == ("tool_error", "[redacted] " * 5000)
    assert threading.current_thread() not in threads
