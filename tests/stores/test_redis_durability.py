"""A Redis that would forget a side effect is refused, and a claim reaches a replica before it runs."""

import os
import signal
from contextlib import closing

import pytest
import redis

from callgate import Call, Engine, StoreError
from callgate.state import plan
from servers import RedisServer
from support import ANN, code, eventually, write_policy

EFFECT = "tools: {pay: {retry: side_effecting, idempotency: {key: [args.n]}}, read: {}}"
APPROVAL = "tools: {read: {rules: [{id: always, then: approve}]}}"
READS = "tools: {read: {marks: [seen], limits: [{max: 9, every: 1h}]}}"
VOLATILE = ("--appendonly", "no", "--repl-diskless-sync-delay", "0")


@pytest.fixture
def load_engine(tmp_path):
    return lambda body, url: closing(Engine.load(write_policy(tmp_path / "policy.yaml", body), store=url))


@pytest.fixture
def primary():
    with RedisServer(*VOLATILE) as server:
        yield server


def execute(server, *command):
    with redis.Redis.from_url(server.url) as client:
        return client.execute_command(*command)


@pytest.fixture
def replica(primary):
    with RedisServer(*VOLATILE, "--replicaof", "127.0.0.1", primary.port) as server:
        execute(primary, "SET", "ready", 1)
        eventually(lambda: execute(primary, "INFO", "replication").get("slave0", {}).get("offset"))
        yield server


@pytest.mark.parametrize("body", [EFFECT, APPROVAL])
def test_a_server_without_persistence_is_refused_unless_waived(load_engine, primary, body):
    with pytest.raises(StoreError, match=r"no append-only file and no replica.*durability=none"):
        load_engine(body, primary.url)
    with load_engine(body, f"{primary.url}?durability=none") as engine:
        assert code(engine, "read") in ("ok", "approval_required")


def test_a_misspelt_durability_is_refused(load_engine, primary):
    with pytest.raises(StoreError, match="durability must be none"):
        load_engine(EFFECT, f"{primary.url}?durability=off")


def test_a_reload_that_adds_a_side_effect_is_refused(load_engine, primary, tmp_path):
    with load_engine(READS, primary.url) as engine:
        write_policy(tmp_path / "policy.yaml", EFFECT)
        with pytest.raises(StoreError, match="no append-only file"):
            engine.reload()
        assert [code(engine, "read"), code(engine, "pay")] == ["ok", "unknown_tool"]


def test_a_server_that_was_down_at_load_is_checked_at_each_side_effect(load_engine, primary):
    primary.kill()
    with load_engine(EFFECT, primary.url) as engine:
        primary.start()
        assert [code(engine, "pay", {"n": 1}), code(engine, "read")] == ["internal_error", "ok"]
        execute(primary, "CONFIG", "SET", "appendonly", "yes")
        assert code(engine, "pay", {"n": 1}) == "ok"


def test_a_claim_survives_a_failover_during_its_handler(load_engine, primary, replica):
    def pay(n):
        primary.kill()
        execute(replica, "REPLICAOF", "NO", "ONE")
        execute(replica, "CONFIG", "SET", "appendonly", "yes")

    with load_engine(EFFECT, primary.url) as engine:
        assert engine.run(Call("pay", {"n": 1}), ANN, pay).ok
    with load_engine(EFFECT, replica.url) as engine:
        assert [code(engine, "pay", {"n": n}) for n in (1, 2)] == ["in_progress", "ok"]


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="processes cannot be frozen here")
def test_no_handler_starts_until_a_replica_has_its_claim(load_engine, primary, replica, monkeypatch):
    runs = []
    with load_engine(EFFECT, primary.url) as engine:
        os.kill(replica.pid, signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setattr(plan, "PATIENCE", 0.4)
            result = engine.run(Call("pay", {"n": 1}), ANN, lambda n: runs.append(n))
        assert (result.code, runs) == ("internal_error", [])
        assert code(engine, "read") == "ok"
        os.kill(replica.pid, signal.SIGCONT)
        eventually(lambda: engine.run(Call("pay", {"n": 1}), ANN, lambda n: runs.append(n)).code == "ok")
    assert runs == [1]
