"""Lost replies, late requests, and servers that are down, frozen, full, read-only or moving."""

import asyncio
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Thread

import pytest
import redis

from callgate import Call, Engine, StoreError
from callgate.plugin import plan as p
from callgate_plugins.redis import RedisStore
from servers import RedisServer, free_port
from support import ANN, write_policy

CLAIM = [p.expect("g", "lock", None), p.put("g", "lock", 60, "v", 1)]
RELEASE = [p.step(p.DELETE, "g", "lock")]


def is_locked(store):
    return bool(store.apply([p.step(p.READ, "g", "lock")], "").records)


def until(condition):
    give_up = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


class Proxy:
    """Each of `faults` befalls one request: "cut" or "mute" its reply, or "hold" it back and hang up."""

    def __init__(self, port):
        self._port, self.faults, self.held = port, [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}?socket_timeout=0.3"
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=[self.listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            while request := client.recv(1 << 20):
                fault = self.faults.pop(0) if self.faults else None
                if fault == "hold":
                    self.held.append(request)
                    return
                reply = self.forward(request)
                if fault == "cut":
                    return
                if fault != "mute":
                    client.sendall(reply)

    def forward(self, request):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            server.sendall(request)
            return server.recv(1 << 20)


@pytest.fixture
def server():
    with RedisServer() as server, redis.Redis.from_url(server.url) as server.admin:
        yield server


@pytest.fixture
def proxy(server):
    RedisStore(server.url).close()  # loads the script, so that each request is small enough for one read
    proxy = Proxy(server.port)
    with proxy.listener:
        yield proxy


@pytest.mark.parametrize("fault", ["cut", "mute"])
def test_a_request_whose_reply_is_lost_gets_the_same_answer(proxy, fault):
    store = RedisStore(proxy.url)
    proxy.faults = [fault]
    assert store.apply(CLAIM, "a") is None
    proxy.faults = [fault]
    reply = store.apply([p.step(p.READ, "g", "lock"), *RELEASE], "a")
    assert reply.records["g", "lock"].value == 1
    assert not proxy.faults
    assert not is_locked(store)


def test_a_first_copy_that_lands_after_the_settlement_does_nothing(proxy):
    store = RedisStore(proxy.url)
    proxy.faults = ["hold"]
    assert store.apply(CLAIM, "a") is None
    store.apply(RELEASE, "a")
    proxy.forward(proxy.held[0])
    assert not is_locked(store)


def test_a_request_that_was_given_up_on_cannot_land_after_the_next(proxy):
    store = RedisStore(proxy.url)
    proxy.faults = ["hold"] * 100
    with pytest.raises(StoreError):
        store.apply(CLAIM, "a")
    proxy.faults = []
    store.apply(RELEASE, "a")
    proxy.forward(proxy.held[0])
    assert not is_locked(store)


def test_a_server_that_is_down_at_load_warns_once_and_serves_when_it_is_back(server, caplog):
    server.kill()
    store = RedisStore(server.url.replace("//", "//default:hunter2@"))
    with pytest.raises(StoreError):
        store.apply(CLAIM, "a")
    assert [record.name for record in caplog.records] == ["callgate"]
    assert "hunter2" not in caplog.text
    server.start()
    assert store.apply(CLAIM, "a") is None


def test_no_call_fails_after_a_restart_or_a_flush_of_scripts(server):
    store = RedisStore(server.url)
    with ThreadPoolExecutor(20) as threads:
        for upset in (lambda: None, lambda: (server.kill(), server.start()), server.admin.script_flush):
            upset()
            assert set(threads.map(lambda n: store.apply([p.add("g", "w", 9)], str(n)), range(60))) == {None}


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="processes cannot be frozen here")
def test_a_frozen_server_fails_every_waiting_call_and_blocks_no_loop(server, monkeypatch, tmp_path):
    store = RedisStore(server.url)
    engine = Engine.load(write_policy(tmp_path / "policy.yaml", "tools: {t: {}}"), store=store)
    monkeypatch.setattr(p, "PATIENCE", 0.6)
    requests = []
    execute = store._execute
    monkeypatch.setattr(store, "_execute", lambda *args: requests.append(args) or execute(*args))

    async def get_error(index):
        return (await engine.apreview(Call("t", {"n": index}), ANN)).result.error

    async def crowd():
        calls = [asyncio.ensure_future(get_error(index)) for index in range(200)]
        while not requests:
            await asyncio.sleep(0)
        assert not all(call.done() for call in calls)
        calls += [asyncio.to_thread(store.apply, RELEASE, "") for _ in range(5)]
        return await asyncio.gather(*calls, return_exceptions=True)

    os.kill(server.pid, signal.SIGSTOP)
    assert all(isinstance(outcome, StoreError) for outcome in asyncio.run(crowd()))
    assert len(requests) < 100  # those that were queued failed without each waiting in turn
    os.kill(server.pid, signal.SIGCONT)
    monkeypatch.undo()
    assert store.apply(CLAIM, "a") is None


@pytest.mark.parametrize(
    ("upset", "mend", "says"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "memory"),
        ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE", "read.?only"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "replicas"),
    ],
)
def test_a_server_that_takes_no_writes_applies_nothing(server, upset, mend, says):
    store = RedisStore(server.url)
    store.apply(CLAIM, "a")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server.admin.execute_command(upset.format(port=silent.getsockname()[1]))
        with pytest.raises(StoreError, match=says):
            store.apply([*RELEASE, p.put("g", "other", 60, "v", 1)], "a")
        assert is_locked(store)
        server.admin.execute_command(mend)
    assert store.apply(RELEASE, "a") is None
    assert not is_locked(store)


def test_a_cluster_is_followed_while_its_slot_moves_and_its_first_node_dies(monkeypatch):
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        options = ["--cluster-enabled", "yes", "--cluster-port"]
        servers = [stack.enter_context(RedisServer(*options, bus)) for bus in buses]
        nodes = [stack.enter_context(redis.Redis.from_url(server.url)) for server in servers]

        def cluster(node, *words):
            return nodes[node].execute_command("CLUSTER", *words)

        for n in range(3):
            cluster(n, "SET-CONFIG-EPOCH", n + 1)
            cluster(n, "ADDSLOTS", *range(n * 5462, min(16384, (n + 1) * 5462)))
        for n in range(3):
            cluster(n, "MEET", "127.0.0.1", servers[n - 1].port, buses[n - 1])
        until(lambda: all(b"cluster_state:ok" in cluster(n, "INFO") for n in range(3)))

        stores = [RedisStore(server.url) for server in servers]
        assert [store.apply(CLAIM, "a") is None for store in stores] == [True, False, False]
        assert all(store.apply(CLAIM, "b").failed for store in stores)

        slot = cluster(0, "KEYSLOT", "callgate")
        old = slot // 5462
        new = (old + 1) % 3
        cluster(new, "SETSLOT", slot, "IMPORTING", cluster(old, "MYID"))
        cluster(old, "SETSLOT", slot, "MIGRATING", cluster(new, "MYID"))
        for key in cluster(old, "GETKEYSINSLOT", slot, 100):
            with monkeypatch.context() as patch, pytest.raises(StoreError, match="not ready"):
                patch.setattr(p, "PATIENCE", 0.1)
                stores[old].apply(RELEASE, "a")
            nodes[old].execute_command("MIGRATE", "127.0.0.1", servers[new].port, key, 0, 5000)
        for n in (new, old, 3 - new - old):
            cluster(n, "SETSLOT", slot, "NODE", cluster(new, "MYID"))
        assert is_locked(stores[new])
        servers[old].kill()
        assert all(is_locked(store) for store in stores)
