"""The SQLite store's file, and what happens when it is locked or full."""

import asyncio
import os
import sqlite3
import stat
from contextlib import closing

import pytest

from callgate import Call, StoreError
from support import ANN, code, eventually, play

POLICY = """
    session: {idle: 2h}
    tools:
      read: {marks: [m], limits: [{max: 9, every: 1h, per: args.n}]}
      once: {concurrency: 1, limits: [{max: 1, every: 1h}]}
      pay: {retry: side_effecting, idempotency: {key: [args.n], ttl: 1h}, concurrency: 1}
"""
PAY = Call("pay", {"n": 1})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def store_url(path):
    return f"sqlite:///{path}"


@pytest.fixture
def engine(load):
    return load(POLICY)


@pytest.fixture
def other(engine, path):
    """Another program's connection. `BEGIN IMMEDIATE` locks the store."""
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as connection:
        yield connection


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("callgate.state.sqlite.PATIENCE", 0.05)


@pytest.fixture(params=["run", "arun"])
def run(request, engine):
    if request.param == "run":
        return lambda call, handler: engine.run(call, ANN, handler)
    return lambda call, handler: asyncio.run(engine.arun(call, ANN, handler))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
@pytest.mark.parametrize("made_first_with", [None, b"", b"\n"])
def test_only_its_owner_can_read_the_files(load, path, made_first_with):
    umask = os.umask(0)
    try:
        if made_first_with is not None:
            path.write_bytes(made_first_with)
        assert code(load(POLICY), "pay", {"n": 1}) == "ok"
    finally:
        os.umask(umask)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.glob("state.db*")}
    assert modes == {"state.db": 0o600, "state.db-wal": 0o600, "state.db-shm": 0o600}


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_a_file_made_through_a_link_is_private_too(load, path):
    target = path.with_name("elsewhere.db")
    path.symlink_to(target)
    assert code(load(POLICY), "pay", {"n": 1}) == "ok"
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.glob("elsewhere.db*")} == {0o600}


def test_a_newer_format_is_refused_at_load_and_by_running_workers(load, engine, other):
    other.execute("PRAGMA user_version = 7")
    with pytest.raises(StoreError, match=r"state\.db has format 7, and this callgate reads format 1"):
        load(POLICY)
    assert code(engine, "once") == "internal_error"
    other.execute("PRAGMA user_version = 1")
    assert code(engine, "once") == "ok"


def test_another_programs_database_is_left_alone(load, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE customers (name)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another program's database"):
        load(POLICY)
    assert path.read_bytes() == before


@pytest.mark.parametrize("content", [b"version: 1\n" * 50, b"{}"])
def test_a_file_that_is_no_database_is_left_alone(load, path, content):
    path.write_bytes(content)
    with pytest.raises(StoreError, match=r"state\.db.* not a database"):
        load(POLICY)
    assert path.read_bytes() == content


def test_a_damaged_file_is_named(load, engine, path):
    engine.close()
    whole = path.read_bytes()
    path.write_bytes(whole[:100] + b"\xff" * (len(whole) - 100))
    with pytest.raises(StoreError, match=r"state\.db.*malformed"):
        load(POLICY)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite://", "sqlite:///RELATIVE/PATH"),
        ("sqlite://state.db", "sqlite:///RELATIVE/PATH"),
        ("sqlite:///:memory:", "sqlite:///RELATIVE/PATH"),
        ("sqlite:///state.db?mode=ro", "sqlite:///RELATIVE/PATH"),
        ("state.db", "sqlite:///PATH"),
        ("sqlite:///absent/state.db", "state.db: No such file or directory"),
        ("sqlite:///folder", "folder is a folder"),
        ("sqlite:///absent/", "absent/ is a folder"),
        ("sqlite:///~no-such-user/state.db", "no-such-user"),
        ("sqlite:///state\0.db", "control"),
        ("sqlite:///state.db\u200b", "invisible"),
    ],
)
def test_a_bad_url_is_explained(load, tmp_path, monkeypatch, url, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(StoreError, match=cause):
        load(POLICY, store=url)


def test_a_relative_path_stays_put_when_the_host_moves(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine = load(POLICY, store="sqlite:///é #1.db")
    assert code(engine, "once") == "ok"
    engine.close()
    monkeypatch.chdir(tmp_path.parent)
    assert code(engine, "once") == "rate_limited"
    assert (tmp_path / "é #1.db").exists()


def test_nothing_runs_while_it_is_locked(impatient, run, other):
    ran = []
    other.execute("BEGIN IMMEDIATE")
    assert run(PAY, lambda n: ran.append(n)).code == "internal_error"
    assert ran == []
    other.execute("ROLLBACK")
    assert run(PAY, lambda n: ran.append(n)).code == "ok"
    assert ran == [1]


def test_nothing_runs_unrecorded_when_the_disk_is_full(engine, run, path):
    resource = pytest.importorskip("resource")
    ran, codes = [], []

    def pay(n):
        ran.append(n)
        return "receipt"

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        while "internal_error" not in codes and len(codes) < 1000:
            codes.append(run(Call("pay", {"n": len(codes)}), pay).code)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert codes[-1] == "internal_error"
    assert ran == [n for n, answer in enumerate(codes) if answer == "ok"] != []

    eventually(lambda: all(code(engine, "pay", {"n": n}) == "replayed" for n in ran))
    assert run(Call("pay", {"n": len(codes) - 1}), pay).code == "ok"


def test_the_result_survives_a_failed_settlement_which_is_made_later(impatient, engine, run, other):
    def pay(n):
        other.execute("BEGIN IMMEDIATE")
        return "receipt"

    result = run(PAY, pay)
    assert (result.code, result.value) == ("ok", "receipt")
    other.execute("ROLLBACK")
    assert eventually(lambda: play(engine, "pay", {"n": 1}).value) == "receipt"
    assert code(engine, "pay", {"n": 2}) == "ok"


def test_expired_rows_are_deleted(engine, other, clock):
    def rows():
        tables = ("records", "entries", "totals")
        return [other.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]

    for n in range(300):
        assert play(engine, "read", {"n": n}, session=str(n)).ok
        assert play(engine, "pay", {"n": n}, session=str(n)).ok
    assert min(rows()) > 500  # more than one sweep takes
    clock.now += 3 * 3600
    for _ in range(5):
        engine.preview(PAY, ANN)
    assert rows() == [2, 0, 0]  # the audit log's key, and the record of the index's migration


# In these it is the loop that unlocks the store, so a call that blocked the loop could only fail.


def test_the_loop_turns_while_admission_waits(engine, other):
    async def main():
        other.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.05, other.execute, "ROLLBACK")
        return await engine.arun(PAY, ANN, dict)

    assert asyncio.run(main()).code == "ok"


@pytest.mark.parametrize("form", ["async with", "await", "arun"])
def test_the_loop_turns_while_a_settlement_waits(engine, other, caplog, form):
    async def pay(n):
        other.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.05, other.execute, "ROLLBACK")
        return "receipt"

    async def main():
        if form == "arun":
            await engine.arun(PAY, ANN, pay)
        elif form == "await":
            (await engine.aevaluate(PAY, ANN)).succeed(await pay(1))
        else:
            async with engine.aevaluate(PAY, ANN) as decision:
                decision.succeed(await pay(1))
        return (await engine.aevaluate(PAY, ANN)).result

    assert asyncio.run(main()).value == "receipt"
    assert caplog.messages == []


@pytest.mark.parametrize("loop_lives_on", [True, False])
@pytest.mark.parametrize("call", [PAY, Call("once")], ids=["side effect", "limit"])
def test_a_call_cancelled_in_admission_spends_nothing(engine, other, call, loop_lives_on):
    ran = []

    async def main():
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(engine.arun(call, ANN, lambda **_: ran.append(1)), 0.03)
        other.execute("ROLLBACK")
        if loop_lives_on:
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(main())
    asyncio.run(engine.apreview(call, ANN))  # it queues behind the cancelled plan, which has then landed
    eventually(lambda: engine.preview(call, ANN))
    assert ran == []
    assert code(engine, call.name, call.arguments) == "ok"
