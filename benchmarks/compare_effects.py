"""A keyed side effect, from its claim to its stored result. SQLite is at synchronous=NORMAL for both."""

import tempfile
from collections.abc import Callable
from itertools import count
from typing import Any

import ctrlrun
from contenders import load_engine
from ctrlrun.state import InMemoryStateStore, SQLiteStateStore
from timing import print_table, race_alike

from callgate import Call, Caller

REFUND = {
    "schema": {"properties": {"order": {"type": "integer"}}, "required": ["order"]},
    "roles": ["*"],
    "retry": "side_effecting",
    "idempotency": {"key": ["args.order"]},
}


def refund(order: int) -> dict[str, int]:
    return {"refunded": order}


def callgate(store: str) -> Callable[[], object]:
    engine = load_engine({"version": 1, "tools": {"refund": REFUND}}, store)
    caller, orders = Caller("sam"), count()

    def call() -> object:
        order = next(orders)
        with engine.evaluate(Call("refund", f'{{"order": {order}}}', f"s{order // 100}"), caller) as decision:
            return decision.succeed(refund(**decision.arguments)).ok

    return call


def ctrl_run(store: Any) -> Callable[[], object]:
    policy = ctrlrun.Policy.from_yaml("schema: ctrlrun.policy/v1\nactions: {refund: {decision: allow}}")
    protected = ctrlrun.protect("refund", effect="refund:{order}", control=ctrlrun.Control(policy, store))(
        refund
    )
    orders = count()
    return lambda: protected(order=next(orders))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ctrlrun.context(agent="sam"):
        stores = {
            "memory": ("memory://", InMemoryStateStore()),
            "SQLite": (f"sqlite:///{folder}/a.db?synchronous=normal", SQLiteStateStore(f"{folder}/b.db")),
        }
        columns = {
            title: race_alike({"callgate": callgate(ours), "CTRLRun": ctrl_run(theirs)}, batch=100)
            for title, (ours, theirs) in stores.items()
        }
    print_table("Median µs a call", columns)
