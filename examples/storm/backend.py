"""An order service on SQLite that measures its own load.

It prints its port, serves until its standard input closes, finishes its work and prints its figures.
Like most services, it does not notice that a client has stopped waiting.
"""

import json
import queue
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

ORDERS = 200_000
CONNECTIONS = 8
QUERY_LIMIT = 3.0  # in client timeouts: the service ends a search itself after this long
SLOW_PAYMENT = 1.5  # in client timeouts: how late the payment provider confirms every hundredth order

SEARCHES = {
    "recent": "SELECT count(*) FROM orders WHERE id < 2000 AND instr(note, ?)",
    "all": "SELECT count(*) FROM orders WHERE instr(note, ?)",
    "related": "SELECT count(*) FROM orders a, orders b WHERE instr(a.note || b.note, ?)",
}


class Service(ThreadingMixIn, HTTPServer):
    request_queue_size = 512  # a flood must reach the service, not be dropped by the kernel

    def __init__(self, path: str, client_timeout: float) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.client_timeout = client_timeout
        self.pool: queue.Queue[sqlite3.Connection] = queue.Queue()
        for _ in range(CONNECTIONS):
            db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            db.execute("PRAGMA synchronous = NORMAL")
            self.pool.put(db)
        self.spans: list[tuple[float, float]] = []

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own looks up the host's name, which can take seconds

    def query(self, sql: str, value: object, until: float = float("inf")) -> Any:
        db = self.pool.get()
        try:
            db.set_progress_handler(lambda: time.perf_counter() > until, 100_000)
            return db.execute(sql, [value]).fetchall()
        finally:
            self.pool.put(db)

    def answer(self, tool: str, arguments: dict[str, Any], arrived: float) -> Any:
        if tool == "search_orders":
            until = arrived + QUERY_LIMIT * self.client_timeout
            return self.query(SEARCHES[arguments["scope"]], arguments["text"], until)
        order = arguments["order_id"]
        if tool == "lookup_order":
            return self.query("SELECT note FROM orders WHERE id = ?", order)
        self.query("INSERT INTO refunds VALUES (?)", order)
        if order % 100 == 0:
            time.sleep(SLOW_PAYMENT * self.client_timeout)
        return "refunded"


class Request(BaseHTTPRequestHandler):
    server: Service

    def do_POST(self) -> None:
        arrived = time.perf_counter()
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, value = 200, self.server.answer(self.path[1:], arguments, arrived)
        except sqlite3.OperationalError as error:
            status, value = 503, str(error)
        self.server.spans.append((arrived, time.perf_counter()))
        with suppress(ConnectionError):
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())


def in_flight(spans: list[tuple[float, float]], began: float) -> list[tuple[float, int]]:
    """The number of requests being served, at each moment when it changed."""
    count, timeline = 0, []
    for moment, step in sorted([(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans]):
        count += step
        timeline.append((moment - began, count))
    return timeline


def serve(path: str, client_timeout: float) -> dict[str, Any]:
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT);"
            "CREATE TABLE refunds (order_id INTEGER);"
        )
        db.executemany("INSERT INTO orders VALUES (?, ?)", ((n, f"parcel {n}") for n in range(ORDERS)))
        db.commit()
        with Service(path, client_timeout) as service:  # leaving waits for every request
            began, cpu = time.perf_counter(), time.process_time()
            threading.Thread(target=service.serve_forever, args=[0.02], daemon=True).start()
            print(service.server_address[1], flush=True)
            sys.stdin.read()
            service.shutdown()
        refunds, refunded = db.execute("SELECT count(*), count(DISTINCT order_id) FROM refunds").fetchone()
    timeline = in_flight(service.spans, began)
    overruns = [late for start, end in service.spans if (late := end - start - client_timeout) > 0]
    return {
        "requests": len(service.spans),
        "refunded": refunded,
        "duplicates": refunds - refunded,
        "overruns": len(overruns),
        "overrun_seconds": sum(overruns),
        "peak": max((count for _, count in timeline), default=0),
        "cpu_seconds": time.process_time() - cpu,
        "timeline": timeline,
    }


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends this process
    print(json.dumps(serve(sys.argv[1], float(sys.argv[2]))))
