"""What is particular to Redis: its URL, its settings, its keys and its clients."""

import asyncio
import gc
import os
import shutil
import subprocess
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from callgate import Call, Caller, Engine, StoreError
from callgate.plugin import plan as p
from callgate_plugins.redis import RedisStore
from servers import RedisServer, free_port
from support import write_policy


@pytest.fixture
def server():
    with RedisServer() as server, redis.Redis.from_url(server.url) as server.admin:
        yield server


def take(cap, weight=1, ttl=60, group="g", name="w"):
    return [(p.TAKE, group, name, ttl, cap, weight, None)]


def refusal(url):
    with pytest.raises(StoreError) as caught:
        RedisStore(url)
    assert "hunter" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("redis://:hunter/2@{at}", "percent-encode"),
        ("redis://me:{port}/hunter@{at}", "percent-encode"),
        ("redis://:hunter#2@{at}", "percent-encode"),
        ("redis://:2?hunter=@{at}", "percent-encode"),
        ("redis://{at}/first", "HOST"),
        ("redis://{at}/99", "DB index"),
        ("redis://{at}?namespace=", "namespace"),
        ("redis://{at}?namespace=a}}b", "namespace"),
        ("redis://:hunter2@{at}?namespce=a", "namespce"),
        ("redis://{at}?socket_timeout=0", "above 0"),
        ("rediss://{at}?ssl_ca_certs=missing.pem", "ssl_ca_certs"),
        ("redis://{at}?socket_timeout=soon", "socket_timeout has a bad value"),
        ("redis://{at}?namespace=a&namespace=b", "namespace must have one value"),
        ("redis://{at}?db=", "db must have one value"),
        ("redis://{at}?retry=3", "unknown option: retry"),
        ("redis://{at}?credential_provider=x", "unknown option: credential_provider"),
        ("redis://{at}?hunter=2@{at}", "percent-encode"),
        ("unix://", "PATH"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(redis_server, url, says):
    assert says in refusal(url.format(at=f"127.0.0.1:{redis_server.port}", port=redis_server.port))


def test_credentials(server):
    at = f"127.0.0.1:{server.port}"
    rights = "+evalsha +eval +time +select +cluster|slots +@read +@write -@dangerous"
    server.admin.execute_command(f"ACL SETUSER app on >hunter/2 ~{{callgate}}:* {rights}")
    server.admin.config_set("requirepass", "other")
    assert "uthentication" in refusal(f"redis://{at}")
    assert "password" in refusal(f"redis://app:hunter3@{at}")
    assert "INFO" in refusal(f"redis://app:hunter%2F2@{at}")
    server.admin.execute_command("ACL SETUSER app +info")
    store = RedisStore(f"redis://app:hunter%2F2@{at}?protocol=3&decode_responses=yes")
    assert (
        store.apply([*take(1), p.put("g", "r", p.UNLIMITED, "v", 1), p.step(p.CLEAR, "g", "w")], "a") is None
    )
    assert store.apply(take(1), "b").failed


def test_a_unix_socket():
    with RedisServer("--unixsocket", "socket") as server:
        assert RedisStore(f"unix://{server.folder}/socket").apply(take(1), "a") is None
        assert RedisStore(server.url).apply(take(1), "b").failed
        assert RedisStore(f"{server.url}?namespace=other").apply(take(1), "b") is None


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls(tmp_path):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with RedisServer(*tls):
        assert "certificate" in refusal(f"rediss://127.0.0.1:{port}")
        store = RedisStore(f"rediss://127.0.0.1:{port}?ssl_ca_certs={cert}")
        assert store.apply(take(1), "a") is None
        assert store.apply(take(1), "b").failed


def test_eviction_is_refused_at_load_and_later(server, monkeypatch):
    monkeypatch.setattr("callgate_plugins.redis.store._INSPECT_EVERY", 0)
    store = RedisStore(server.url)
    server.admin.config_set("maxmemory-policy", "volatile-lru")
    assert "volatile-lru" in refusal(server.url)
    with pytest.raises(StoreError, match="set maxmemory-policy to noeviction"):
        store.apply(take(1), "a")
    server.admin.config_set("maxmemory-policy", "noeviction")
    assert store.apply(take(1), "b") is None


def test_a_newer_format_is_refused_by_name(server):
    store = RedisStore(server.url)
    assert server.admin.set("{callgate}:format", 2, get=True) == b"1"
    assert "format 2" in refusal(server.url)
    with pytest.raises(StoreError, match="format 2"):
        store.apply(take(1), "a")


def test_a_plan_is_one_command(server):
    store = RedisStore(server.url)
    server.admin.config_resetstat()
    for holder in "abcde":
        store.apply(take(3), holder)
    stats = server.admin.info("commandstats")
    assert stats["cmdstat_evalsha"]["calls"] == 5
    assert "cmdstat_eval" not in stats


def test_keys_live_as_long_as_the_last_thing_in_them(server):
    def lives():
        return [server.admin.ttl(f"{{callgate}}:{kind}:g") for kind in ("cells", "order")]

    store = RedisStore(server.url)
    store.apply([*take(9, ttl=100), p.put("g", "long", 5000, "v", 1)], "a")
    assert lives() == pytest.approx([5000] * 2, abs=10)
    store.apply([p.put("g", "immortal", p.UNLIMITED, "v", 1)], "a")
    store.apply(take(9, ttl=100), "b")
    assert lives() == [-1, -1]
    store.apply([p.step(p.DELETE, "g", "immortal"), p.step(p.TOUCH, "g", "long", 1)], "a")
    assert lives() == pytest.approx([100] * 2, abs=10)
    store.apply([p.step(p.DELETE, "g", "long"), p.step(p.DROP, "g", "w")], "a")
    store.apply([p.step(p.DROP, "g", "w")], "b")
    assert lives() == [-2, -2]
    assert [key for key in server.admin.scan_iter() if server.admin.ttl(key) < 0] == [b"{callgate}:format"]


def test_a_live_group_sheds_what_has_expired(server, clock):
    store = RedisStore(server.url, clock)
    for n in map(str, range(200)):
        store.apply([p.add("g", "w", 3), p.add("g", n, 3), p.put("g", n, 3, "v", 1)], n)
        clock.now += 1
    assert server.admin.hlen("{callgate}:cells:g") == 3 * 4 + 1
    assert server.admin.zcard("{callgate}:order:g") == 3 * 5


def test_a_large_purge_is_exact_and_comes_in_parts(server, clock):
    store = RedisStore(server.url, clock)
    store.apply(take(3001, ttl=100), "stays")
    for holder in range(3000):
        store.apply(take(3001, ttl=1), str(holder))
    clock.now += 1
    server.admin.config_resetstat()
    assert store.apply([*take(1, name="other"), *take(3001, 3000)], "heavy") is None
    assert server.admin.info("commandstats")["cmdstat_evalsha"]["calls"] > 1
    assert store.apply(take(3001), "late").failed
    assert store.apply(take(1, name="other"), "late").failed


def test_totals_stay_exact_far_past_any_cap(server):
    store, heavy = RedisStore(server.url), 10**30 - 1
    for holder in range(40):
        store.apply(take(p.UNLIMITED, heavy), str(holder))
    for holder in range(39):
        store.apply([p.step(p.DROP, "g", "w")], str(holder))
    assert store.apply(take(heavy + 2, 3), "a").failed
    assert store.apply(take(heavy + 2, 2), "a") is None


def test_crowds_of_threads_tasks_and_loops_share_a_few_connections(server, recwarn, tmp_path):
    asyncio.set_event_loop(None)  # a framework's `run_sync` leaves one open, which would be blamed on us
    gc.collect()
    recwarn.clear()
    store = RedisStore(server.url)
    body = "tools: {t: {limits: [{max: 7, every: 1h}]}}"
    engine = Engine.load(write_policy(tmp_path / "policy.yaml", body), store=store)

    async def crowd(name, size):
        calls = [Call("t", {"n": n}) for n in range(size)]
        results = await asyncio.gather(*(engine.arun(call, Caller(name, ["agent"]), dict) for call in calls))
        return [result.code for result in results]

    with ThreadPoolExecutor(100) as threads:
        assert list(threads.map(lambda n: store.apply(take(7), str(n)), range(300))).count(None) == 7
        for replies in threads.map(lambda name: asyncio.run(crowd(name, 20)), "abcdefgh"):
            assert replies.count("ok") == 7
    assert asyncio.run(crowd("large", 1000)).count("ok") == 7
    assert len(server.admin.client_list()) <= 16 + 2  # with the one for renewals, and this test's
    assert not store.busy()

    store.close()
    give_up = time.monotonic() + 10
    while len(server.admin.client_list()) > 1:
        assert time.monotonic() < give_up
    assert store.apply(take(7), "after").failed
    gc.collect(0)
    assert not [warning for warning in recwarn if warning.category is ResourceWarning]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_connections_and_receipts_of_its_own(server):
    store = RedisStore(server.url)
    store.apply(take(3), "a")
    if (child := os.fork()) == 0:
        try:
            os._exit(store.apply(take(3), "b") is not None)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert store.apply(take(3), "c") is None
    assert store.apply(take(3), "d").failed
