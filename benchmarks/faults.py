"""Side effects under fire: does any run twice, or go unrecorded?

Workers race through the same keyed side effects, and retry earlier ones, while they are killed with SIGKILL
or get KeyboardInterrupt, Redis is killed and started again, and the store stops answering for longer than
its timeout. Each handler writes to a ledger that callgate knows nothing of.
The seed picks the moments; the operating system still decides what each worker is doing just then.

    .venv/bin/python benchmarks/faults.py [sqlite] [redis] [--effects N] [--seed N]    (after `make test`)
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import random
import signal
import sqlite3
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from callgate import Call, Caller, Engine, StoreError

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import RedisServer

POLICY = """
version: 1
session: {max_calls: 1000000}
tools:
  pay:
    schema: {type: object, properties: {n: {type: integer}}, required: [n]}
    roles: ["*"]
    retry: side_effecting
    idempotency: {key: [args.n]}
    timeout: 500ms
    concurrency: 1000
"""
CALLER = Caller("payer")
WORKERS = 4
EFFECTS_PER_KILL, EFFECTS_PER_RESTART = 25, 500
EFFECTS_PER_INTERRUPT, EFFECTS_PER_OUTAGE = 25, 1000
OUTAGE_SECONDS = 2.5  # past the store's timeout, and past a lease
STALL = 60  # seconds without progress, after which the run has failed

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["callgate", "callgate.policy.loader", "callgate_plugins.redis", "pytest"])


def persist(attempt):
    """Its first answer that is not None, from a store that may be down."""
    give_up = time.monotonic() + STALL
    while time.monotonic() < give_up:
        try:
            if (answer := attempt()) is not None:
                return answer
        except StoreError:
            pass
        time.sleep(0.002)
    raise TimeoutError(f"no progress for {STALL} seconds")


def payment(ledger):
    def pay(n):
        os.write(ledger, b"started %d\n" % n)
        time.sleep(0.001)
        os.write(ledger, b"finished %d\n" % n)
        return n

    return pay


def open_ledger(folder):
    return os.open(folder / "ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def work(folder, url, cursor, ready, effects, seed):
    logging.disable()
    warnings.simplefilter("ignore")  # an interrupt may leave a coroutine unstarted
    engine = persist(lambda: Engine.load(folder / "policy.yaml", store=url))
    ledger = open_ledger(folder)
    chance, pay, loop = random.Random(seed), payment(ledger), asyncio.Runner()

    is_in_call = False

    def raise_interrupt(*_):
        if is_in_call:
            raise KeyboardInterrupt

    def ask(n):
        nonlocal is_in_call, loop
        call = Call("pay", {"n": n}, session=str(chance.randrange(100)))
        try:
            try:
                is_in_call = True
                result = (
                    loop.run(engine.arun(call, CALLER, pay)) if seed % 2 else engine.run(call, CALLER, pay)
                )
            finally:
                is_in_call = False
        except KeyboardInterrupt:
            os.write(ledger, b"interrupted\n")
            asyncio._set_running_loop(None)  # asyncio itself does not survive an interrupt at every point
            loop = asyncio.Runner()
            return None
        return None if result.code == "internal_error" else result

    sys.unraisablehook = lambda _: None  # where an interrupt lands in a finalizer
    signal.signal(signal.SIGUSR1, raise_interrupt)
    ready.value = 1

    # The cursor has no lock, which a killed worker could keep. So workers often ask for the same effect.
    while (n := cursor.value) < effects:
        persist(lambda: ask(n))
        cursor.value = max(cursor.value, n + 1)
        persist(lambda: ask(max(0, n - chance.randrange(50))))
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    engine.close()


def stall_store(folder, server):
    """Freeze Redis, or hold SQLite's write lock."""
    if server:
        os.kill(server.pid, signal.SIGSTOP)
        time.sleep(OUTAGE_SECONDS)
        os.kill(server.pid, signal.SIGCONT)
    else:
        with closing(sqlite3.connect(folder / "state.db", timeout=STALL)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(OUTAGE_SECONDS)


def bombard(folder, url, server, effects, seed):
    chance, cursor, counts = random.Random(seed), context.RawValue("q", 0), Counter()
    faults = [(n, "workers killed") for n in chance.sample(range(effects), effects // EFFECTS_PER_KILL)]
    faults += [(n, "interrupt") for n in chance.sample(range(effects), effects // EFFECTS_PER_INTERRUPT)]
    if url != "memory://":
        moments = chance.sample(range(1, effects), max(1, effects // EFFECTS_PER_OUTAGE))
        faults += [(n, "store outages") for n in moments]
    if server:
        moments = chance.sample(range(effects), max(2, effects // EFFECTS_PER_RESTART))
        faults += [(n, "Redis killed") for n in moments]

    def hire():
        ready = context.RawValue("b", 0)
        worker = context.Process(
            target=work, args=(folder, url, cursor, ready, effects, chance.getrandbits(32))
        )
        ready_flags[worker.name] = ready
        worker.start()
        return worker

    ready_flags = {}
    workers = [hire() for _ in range(WORKERS)]
    try:
        for moment, fault in sorted(faults):
            persist(lambda moment=moment: cursor.value >= moment or None)
            time.sleep(chance.uniform(0, 0.003))
            if fault == "Redis killed":
                server.kill()
                time.sleep(chance.uniform(0, 0.1))
                server.start()
                counts[fault] += 1
            elif fault == "store outages":
                stall_store(folder, server)
                counts[fault] += 1
            elif fault == "interrupt":
                if targets := [each for each in workers if ready_flags[each.name].value and each.is_alive()]:
                    with suppress(ProcessLookupError):
                        os.kill(chance.choice(targets).pid, signal.SIGUSR1)
            else:
                victim = workers.pop(chance.randrange(WORKERS))
                victim.kill()
                victim.join()
                counts[fault if victim.exitcode < 0 else "workers crashed"] += victim.exitcode != 0
                workers.append(hire())
        for worker in workers:
            worker.join(STALL)
            counts["workers crashed"] += worker.exitcode != 0
    finally:
        for worker in workers:
            worker.kill()
    return counts


def inspect(folder, url, effects):
    """Asks for every effect once more, and holds the answers against the ledger."""
    ledger = open_ledger(folder)
    with closing(Engine.load(folder / "policy.yaml", store=url)) as engine:

        def ask(n):
            result = engine.run(Call("pay", {"n": n}, session=f"last {n}"), CALLER, payment(ledger))
            return None if result.code == "in_progress" else result

        results = [persist(lambda n=n: ask(n)) for n in range(effects)]
        unknown = {effect.call.arguments["n"] for effect in engine.effects.unknown()}
    os.close(ledger)
    lines = Counter((folder / "ledger").read_text().splitlines())
    started, finished = ({n for n in range(effects) if lines[f"{at} {n}"]} for at in ("started", "finished"))
    done = {n for n, result in enumerate(results) if result.ok and result.value == n}
    return {
        "calls interrupted": lines["interrupted"],
        "started": len(started),
        "recorded done": len(done),
        "recorded unknown": len(unknown),
        "  never started": len(unknown - started),
        "  cut short": len(unknown & started - finished),
        "  finished": len(unknown & finished),
        "ran twice": sum(lines[f"started {n}"] > 1 for n in started),
        "started, yet not recorded": len(started - done - unknown),
        "recorded done, yet not finished": len(done - finished),
    }


FAILURES = ["ran twice", "started, yet not recorded", "recorded done, yet not finished", "workers crashed"]


def measure(store, effects, seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "policy.yaml").write_text(POLICY)
        server, url = None, f"sqlite:///{folder / 'state.db'}" if store == "sqlite" else "memory://"
        if store == "redis":
            server = stack.enter_context(RedisServer("--appendonly", "yes", "--appendfsync", "always"))
            url = server.url
        counts = bombard(folder, url, server, effects, seed)
        return {"side effects": effects, **counts, **inspect(folder, url, effects)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stores", nargs="*", help="sqlite, redis, or memory to see the checks fail")
    parser.add_argument("--effects", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not set(options.stores) <= {"sqlite", "redis", "memory"} or options.effects < 2:
        parser.error("the stores are sqlite, redis and memory, and --effects is at least 2")
    failed = False
    for store in options.stores or ["sqlite", "redis"]:
        began = time.monotonic()
        counts = measure(store, options.effects, options.seed)
        print(f"{store}, seed {options.seed}, {time.monotonic() - began:.0f} s")
        for name, count in counts.items():
            print(f"  {name:<34}{count:>7}", flush=True)
        failed |= any(counts[name] for name in FAILURES)
    sys.exit(failed)


if __name__ == "__main__":
    main()
