"""One storm: a fresh backend, the scheduled agents, and what came of it."""

import json
import math
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from crowd import Task

from callgate import Call, Caller, Engine, TransientError

HERE = Path(__file__).parent
FAILURES = {"timeout", "outcome_unknown", "tool_unavailable"}  # any other code but ok is a refusal


def post(port: int, timeout: float, tool: str, /, **arguments: object) -> Any:
    """The handler of every tool, with or without the engine. http.client ignores proxy settings."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("POST", f"/{tool}", json.dumps(arguments).encode())
        response = connection.getresponse()
        if response.status != 200:
            raise TransientError("the backend gave up")
        return json.load(response)


def play(tasks: list[Task], engine: Engine | None, port: int, timeout: float) -> dict[str, Any]:
    good_calls: list[tuple[str, float]] = []

    def send(number: int, task: Task, tool: str, arguments: dict[str, object]) -> str:
        handler = partial(post, port, timeout, tool)
        if engine:
            # The deadline makes time spent in the engine's queue count against the same timeout.
            call = Call(tool, arguments, session=f"task-{number}", deadline=timeout)
            return engine.run(call, Caller(task.agent, roles=["support"]), handler).code
        try:
            handler(**arguments)
        except OSError, TransientError:
            return "tool_unavailable"
        return "ok"

    def use(number: int, task: Task, tool: str, **arguments: object) -> bool:
        sent = time.perf_counter()
        code = send(number, task, tool, arguments)
        if task.good:
            good_calls.append((code, time.perf_counter() - sent))
        return code in ("ok", "replayed")

    began, cpu, started = time.perf_counter(), time.process_time(), []
    with ThreadPoolExecutor(len(tasks)) as pool:
        for number, task in enumerate(tasks):
            time.sleep(max(0, began + task.start - time.perf_counter()))
            started.append((task, pool.submit(task.script, partial(use, number, task))))
    outcomes = [(task.good, future.result()) for task, future in started]
    succeeded = [done for good, done in outcomes if good]
    waits = sorted(seconds for _, seconds in good_calls)
    refusals = Counter(code for code, _ in good_calls if code != "ok" and code not in FAILURES)
    return {
        "good_tasks": len(succeeded),
        "good_calls": len(good_calls),
        "refusals": dict(refusals),
        "refused": refusals.total(),
        "success": 100 * sum(succeeded) / len(succeeded),
        "p50": 1000 * waits[len(waits) // 2],
        "p99": 1000 * waits[math.ceil(0.99 * len(waits)) - 1],
        "agent_cpu_seconds": time.process_time() - cpu,
    }


def storm(tasks: list[Task], *, guarded: bool, timeout: float = 1.0) -> dict[str, Any]:
    engine = Engine.load(HERE / "policy.yaml", store="memory://") if guarded else None
    with TemporaryDirectory(prefix="storm-") as folder:
        command = [sys.executable, str(HERE / "backend.py"), str(Path(folder, "orders.db")), str(timeout)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as backend:
            try:
                if not (backend.stdout and (port := backend.stdout.readline())):
                    raise SystemExit("The backend did not start.")
                seen_by_agents = play(tasks, engine, int(port), timeout)
                seen_by_backend: dict[str, Any] = json.loads(backend.communicate(timeout=60)[0])
            finally:
                backend.kill()
                backend.wait()
                if engine:
                    engine.close()
    return seen_by_agents | seen_by_backend
