import asyncio
import multiprocessing
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

from callgate import Call, current
from support import ANN, code, eventually, write_policy


def calls(number):
    return [Call("t", {"n": n}) for n in range(number)]


@pytest.fixture(params=["run_all", "arun_all"])
def run_all(request):
    def run_all(engine, calls, handler):
        if request.param == "run_all":
            return engine.run_all(calls, ANN, handler)
        return asyncio.run(engine.arun_all(calls, ANN, handler))

    return run_all


def test_parallel_calls_overlap_and_answer_in_order(load, run_all):
    together = threading.Barrier(3, timeout=10)

    def handler(n):
        together.wait()
        return n

    engine = load("tools: {t: {limits: [{max: 3, every: 1h}]}}")
    results = run_all(engine, [Call("nope"), *calls(4)], {"t": handler})
    assert [r.value if r.ok else r.code for r in results] == ["unknown_tool", 0, 1, 2, "rate_limited"]


def test_the_queue_is_first_come_and_counts_a_call_once(load, run_all):
    order = []

    def handler(n):
        order.append(n)
        time.sleep(0.002)
        order.append(n)

    engine = load("session: {max_calls: 21}\ntools: {t: {concurrency: {max: 1, wait: 20s}}}")
    assert all(result.ok for result in run_all(engine, calls(20), handler))
    assert order == [n for n in range(20) for _ in range(2)]
    assert [code(engine, "t"), code(engine, "t")] == ["ok", "session_limit"]


def test_waiting_ends_in_a_refusal(load, run, backend):
    engine = load("tools: {t: {concurrency: {max: 1, wait: 40ms}}}")
    with engine.evaluate(Call("t"), ANN):
        assert run(engine, "t").code == "concurrency_limit"
    assert (run(engine, "t").code, len(backend.calls)) == ("ok", 1)


def test_a_full_queue_sheds_load_and_cancelled_waiters_leave_it(load):
    engine = load("tools: {t: {concurrency: {max: 1, wait: 1h}}}")

    async def main():
        async with engine.aevaluate(Call("t"), ANN):
            tasks = [asyncio.create_task(engine.arun(call, ANN, lambda n: n)) for call in calls(100)]
            waiting = set(tasks)
            while len(waiting) > 64:
                _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            for task in list(waiting)[:60]:
                task.cancel()
        await asyncio.wait(tasks)
        return Counter("cancelled" if task.cancelled() else task.result().code for task in tasks)

    assert asyncio.run(main()) == {"concurrency_limit": 36, "cancelled": 60, "ok": 4}


def test_inline_stays_on_the_thread_and_cooperates(load):
    engine = load("tools: {t: {timeout: 20ms}, pay: {timeout: 20ms, retry: side_effecting}}")

    def until_told():
        while not current().cancelled:
            time.sleep(0.001)
        return threading.current_thread()

    assert engine.run(Call("t"), ANN, threading.get_ident, inline=True).value == threading.get_ident()
    assert engine.run(Call("t"), ANN, until_told, inline=True).code == "timeout"
    # A side effect that returns has happened, however late.
    assert engine.run(Call("pay"), ANN, until_told, inline=True).value is threading.current_thread()


def test_a_stuck_handler_does_not_hold_up_the_exit(tmp_path):
    policy = write_policy(tmp_path / "p.yaml", "tools: {t: {timeout: 20ms}}")
    program = f"""if True:
        import asyncio, threading
        from callgate import Call, Caller, Engine
        engine, caller = Engine.load({str(policy)!r}), Caller("a", ["agent"])
        stuck = threading.Event().wait
        first = engine.run(Call("t"), caller, stuck)
        print(first.code, asyncio.run(engine.arun(Call("t"), caller, stuck)).code)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("timeout timeout\n", "")


def test_inline_lets_the_process_exit(load):
    engine = load("tools: {t: {concurrency: 1}}")
    with pytest.raises(SystemExit):
        engine.run(Call("t"), ANN, sys.exit, inline=True)
    assert code(engine, "t") == "ok"


@pytest.mark.parametrize(("tools", "expected"), [("t: {roles: []}", "forbidden"), ("u: {}", "unknown_tool")])
def test_a_queued_call_is_judged_by_a_reloaded_policy(load, tmp_path, tools, expected):
    engine = load("tools: {t: {concurrency: {max: 1, wait: 20s}}}", audit=tmp_path / "log")

    def revoke(n):
        eventually(lambda: engine._driver.lines.waiting)
        write_policy(tmp_path / "policy.yaml", f"tools: {{{tools}}}")
        engine.reload()

    assert [result.code for result in engine.run_all(calls(2), ANN, revoke)] == ["ok", expected]


def test_async_handlers_of_a_sync_host_share_a_loop_unless_one_blocks_it(load):
    engine = load("tools: {t: {}, stuck: {timeout: 20ms}}")
    release = threading.Event()

    async def which_loop(n):
        return asyncio.get_running_loop()

    async def block():
        release.wait(20)

    assert len({result.value for result in engine.run_all(calls(4), ANN, which_loop)}) == 1
    assert engine.run(Call("stuck"), ANN, block).code == "timeout"
    assert engine.run(Call("t", {"n": 9}), ANN, which_loop).ok
    release.set()


def test_a_task_that_is_already_cancelled_starts_no_side_effect(load):
    engine, ran = load("tools: {t: {retry: side_effecting}}"), []

    async def handler():
        ran.append(True)

    async def main():
        asyncio.current_task().cancel()
        await engine.arun(Call("t"), ANN, handler)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    eventually(lambda: engine.preview(Call("t"), ANN))
    assert ran == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_none_of_its_parents_slots_and_writes_its_own_log(load, tmp_path):
    log = tmp_path / "audit.jsonl"
    engine = load("tools: {t: {concurrency: 1}}", store="memory://", audit=log)

    def fork():
        child = multiprocessing.get_context("fork").Process(target=code, args=[engine, "t", {"child": 1}])
        child.start()
        child.join(20)

    assert engine.run(Call("t"), ANN, fork, inline=True).ok
    engine.close()
    assert log.read_text().count('"code":"ok"') == 4
