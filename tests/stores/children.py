"""What the tests' other processes do. Each loads its own engine, as a host's worker would."""

import multiprocessing
import threading
import time

from callgate import Engine
from support import ANN

if "forkserver" in multiprocessing.get_all_start_methods():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["callgate.policy.loader", "callgate_plugins.redis", "callgate", "pytest"])
else:
    context = multiprocessing.get_context("spawn")


def race(policy, url, call, barrier, codes):
    """All ask at once, and nobody settles until all have their answers."""
    engine = Engine.load(policy, store=url)
    barrier.wait(30)
    with engine.evaluate(call, ANN) as decision:
        barrier.wait(30)
    codes.put(decision.code)


def race_to_run(policy, url, call, barrier, codes, ledger):
    def handler(**_):
        with ledger.open("a") as file:
            file.write("ran\n")
        return "receipt"

    engine = Engine.load(policy, store=url)
    barrier.wait(30)
    codes.put(engine.run(call, ANN, handler).code)


def overrun(policy, url, call, now, pipe):
    """Runs a handler that ends only when it is told to, and reports each stage."""

    def handler(**_):
        pipe.send("started")
        started.set()
        return pipe.recv()

    started = threading.Event()
    engine = Engine.load(policy, store=url, clock=lambda: now.value)
    result = engine.run(call, ANN, handler)
    started.wait(30)
    pipe.send(result.code)
    time.sleep(60)
