"""Writes this directory's fixtures. Run it here, with release 0.1.0 (commit a1ea6b6) installed.

The fixtures stand for what users have stored. Never write them with a later release.
"""

import os
import shutil
import sys
from pathlib import Path

import redis

from callgate import Call, Engine, ToolError

sys.path.append(str(Path(__file__).parents[2]))
from servers import RedisServer
from support import ANN, BOB, MIA, ZED, Clock, play

UUID = "ABCDEF01-0000-4000-8000-00000000000A"
unsettled_decisions = []


def populate_store(store_url, audit):
    engine = Engine.load("policy.yaml", store=store_url, clock=Clock(), audit=audit)

    def expect_code(expected, *args, session="s", **options):
        result = play(engine, *args, session=session, **options)
        assert result.code == expected, result
        return result

    for query in range(2):
        expect_code("ok", "search", {"q": query})
    expect_code("ok", "read", returns={"customer": "Zoë", "orders": [1, 2]})
    for _ in range(3):
        expect_code("tool_error", "read", {"bad": 1}, session="failing", raises=ToolError())
    for _ in range(20):
        play(engine, "missing", session="exhausted")
    for caller in (ANN, ANN, ZED):
        expect_code("tool_unavailable", "flaky", caller=caller, session="flaky", raises=ConnectionError())

    expect_code("ok", "refund", {"order": 1, "amount": 60.25}, session="pay", returns={"receipt": "R-1"})
    for caller in (ANN, ZED):
        expect_code("outcome_unknown", "refund", {"order": 2, "amount": 30}, caller, raises=TimeoutError())
    expect_code("outcome_unknown", "refund", {"order": 2, "amount": 30}, BOB, session="waiter")
    expect_code("ok", "notify", {"n": 1}, session="pay", idempotency_key="k", returns="sent")
    expect_code("ok", "notify", {"n": 2}, session="pay", returns="sent too")
    expect_code("outcome_unknown", "notify", {"n": 3}, session="pay", raises=TimeoutError())
    engine.effects.resolve(engine.effects.unknown()[-1].id, happened=True, by="mia")
    expect_code("ok", "invite", {"id": UUID, "to": "kim@A.example"}, session="pay", returns="invited")
    expect_code("ok", "open_case", {"id": 1}, session="pay", returns={"accused": "eve", "case": "C-1"})

    def request_approval(arguments, caller=ANN):
        return expect_code("approval_required", "wire", arguments, caller, session="wire").approval_id

    request_approval({"to": "pending"})
    request_approval({"to": "pending"}, ZED)
    engine.approvals.approve(request_approval({"to": "granted"}), by=MIA)
    engine.approvals.deny(request_approval({"to": "denied"}), by=MIA)
    engine.approvals.approve(request_approval({"to": "partial", "amount": 101}), by=MIA)

    # A worker that dies holding a slot and a side effect's claim.
    unsettled_decisions.append(engine.evaluate(Call("export", session="dead"), ANN))
    unsettled_decisions.append(engine.evaluate(Call("notify", {"n": 4}, session="dead"), ANN))
    app = {}
    exec(compile("def read(): raise ConnectionError", "app.py", "exec"), app)  # the log names this file
    assert engine.run(Call("read", session="retry"), BOB, app["read"]).attempts == 3
    engine.reload()
    engine.close()


populate_store("sqlite:///state.sqlite", "audit.jsonl")
with RedisServer("--appendonly", "no") as server, redis.Redis.from_url(server.url) as client:
    populate_store(server.url, False)
    for key in client.scan_iter():
        client.persist(key)  # key expiry follows the real clock, and only frees memory
    client.save()
    shutil.copy(server.folder / "dump.rdb", "dump.rdb")
os._exit(0)  # without settling `unsettled_decisions`
