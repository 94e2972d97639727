"""Starts the app with four workers on one store, and races refunds at it.

python examples/workers/run.py [STORE_URL]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from callgate import Engine, StoreError


def post(port: int, session: int, tool: str, arguments: dict[str, Any]) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", f"/sessions/{session}/tools/{tool}", json.dumps(arguments))
        return json.load(connection.getresponse())


def wait_for_workers(port: int, server: subprocess.Popen[bytes]) -> None:
    workers, give_up = set(), time.monotonic() + 10
    for session in range(1000, 2000):
        if server.poll() is not None:
            raise SystemExit('The app did not start. It needs: pip install ".[examples]"')
        if len(workers) == 4 or (workers and time.monotonic() > give_up):
            return
        with suppress(ConnectionError):
            workers.add(post(port, session, "ping", {})["worker"])
        time.sleep(0.02)


def race(port: int, title: str, orders: list[int]) -> None:
    def refund(session: int) -> Any:
        return post(port, session, "refund_order", {"order_id": f"ORD-{orders[session]:06}", "amount": 100})

    with ThreadPoolExecutor(len(orders)) as pool:
        answers = list(pool.map(refund, range(len(orders))))
    codes = ", ".join(f"{n} {code}" for code, n in sorted(Counter(a["code"] for a in answers).items()))
    print(f"{title}, on {len({a['worker'] for a in answers})} workers: {codes}")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", str(Path(__file__).parent)]
    command += ["--port", str(port), "--workers", "4", "--log-level", "warning"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        store = sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/callgate.db"
        try:  # here, a mistyped store is reported once and not by every worker
            Engine.load(Path(__file__).with_name("policy.yaml"), store=store).close()
        except StoreError as error:
            raise SystemExit(str(error)) from None
        with subprocess.Popen(command, env={**os.environ, "CALLGATE_STORE": store}) as server:
            try:
                wait_for_workers(port, server)
                race(port, "One refund of 100, sent 40 times", [1] * 40)
                race(port, "40 more, with 400 left in the budget", list(range(2, 42)))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
