"""Shared by the tests: a stopped clock, and policies from a few lines."""

import textwrap
import time

from callgate import Call, Caller

ANN = Caller("ann", ["agent"], "acme")
BOB = Caller("bob", ["agent"], "acme")
MIA = Caller("mia", ["agent", "manager"], "acme")
ZED = Caller("zed", ["agent", "manager"], "globex")

HEADER = "version: 1\ndefaults: {roles: [agent], retry: read_only, schema: {type: object}}\n"


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def write_policy(path, body):
    path.write_text(HEADER + textwrap.dedent(body), encoding="utf-8")
    return path


def play(engine, name, arguments=None, caller=ANN, *, returns=None, raises=None, **call):
    """Evaluates a call and settles it. Returns the result."""
    decision = engine.evaluate(Call(name, arguments, **call), caller)
    if not decision:
        return decision.result
    return decision.fail(raises) if raises else decision.succeed(returns)


def code(*args, **options):
    return play(*args, **options).code


def eventually(condition):
    """For what another thread or process is about to do. The bound only keeps a failure from hanging."""
    give_up = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.003)
    return found
