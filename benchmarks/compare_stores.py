"""Calls a second on each store, from one thread; and Redis beside two PINGs."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import redis
from timing import race_alike

from callgate import Call, Caller, Engine

POLICY = """
version: 1
defaults:
  roles: ["*"]
  schema: {type: object, properties: {order: {type: integer}}, required: [order]}
  limits: [{max: 1000000, every: 1m}]
tools:
  lookup: {retry: read_only}
  refund: {retry: side_effecting, idempotency: {key: [args.order]}}
"""


@contextmanager
def redis_server(folder: str) -> Iterator[str]:
    if not shutil.which("redis-server"):
        raise SystemExit("This needs redis-server on the PATH.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    command += ["--appendonly", "yes"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(100):
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def calls(engine: Engine, tool: str) -> Callable[[], bool]:
    caller, numbers = Caller("sam", tenant="acme"), count()

    def call() -> bool:
        n = next(numbers)
        with engine.evaluate(
            Call(tool, f'{{"order": {n}}}', session=f"{tool}{n // 100}"), caller
        ) as decision:
            return decision.succeed({"order": n}).ok

    return call


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, redis_server(folder) as redis_url:
        policy = Path(folder, "policy.yaml")
        policy.write_text(POLICY, encoding="utf-8")
        stores = {
            "memory": "memory://",
            "SQLite": f"sqlite:///{folder}/full.db",
            "SQLite, synchronous=normal": f"sqlite:///{folder}/normal.db?synchronous=normal",
            "Redis": redis_url,
        }
        client = redis.Redis.from_url(redis_url)
        work: dict[str, Callable[[], object]] = {"two PINGs": lambda: client.ping() and client.ping()}
        for name, url in stores.items():
            engine = Engine.load(policy, store=url)
            work[f"{name}, a read"] = calls(engine, "lookup")
            work[f"{name}, a keyed side effect"] = calls(engine, "refund")
        for name, micros in race_alike(work, batch=200).items():
            print(f"{name:48}{micros:8.1f} µs{1e6 / micros:10,.0f} a second")
