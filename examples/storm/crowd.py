"""Scripted agents. Each script is one task, and returns whether it got what it wanted."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol


class Tools(Protocol):
    def __call__(self, tool: str, **arguments: object) -> bool: ...


def serve_customer(use: Tools, order: int, polls: int) -> bool:
    """Well behaved: it goes one call at a time, and never repeats a refund."""

    def read(tool: str, **arguments: object) -> bool:
        return use(tool, **arguments) or use(tool, **arguments)  # a read is safe to try once more

    for _ in range(polls):
        if not read("lookup_order", order_id=order):
            return False
        time.sleep(0.02)
    return read("search_orders", text=str(order), scope="recent") and use("refund_order", order_id=order)


def loop(use: Tools, order: int) -> bool:
    for _ in range(20):
        use("lookup_order", order_id=order)
        time.sleep(0.01)
    return False


def retry_blindly(use: Tools, order: int) -> bool:
    return any(use("refund_order", order_id=order) for _ in range(3))


def flood(use: Tools, order: int) -> bool:
    with ThreadPoolExecutor(40) as pool:
        return all(
            list(pool.map(lambda n: use("search_orders", text=f"{order}-{n}", scope="all"), range(40)))
        )


def query_slowly(use: Tools, order: int) -> bool:
    """It rewords the query at each try, so no two calls are identical."""
    return any(use("search_orders", text=f"{order}-{n}", scope="related") for n in range(2))


@dataclass(frozen=True)
class Task:
    start: float
    agent: str
    script: Callable[[Tools], bool]
    good: bool


def schedule(seed: int, seconds: float) -> list[Task]:
    """Tasks start at fixed times, so a slow backend is not offered fewer of them."""
    rng, tasks = random.Random(seed), []
    for n in range(max(1, round(40 * seconds))):
        # One task in twenty has good reason to poll: it is waiting for the order to change.
        polls = rng.randint(2, 8) if rng.random() < 0.05 else 1
        script = partial(serve_customer, order=100 * n + 1, polls=polls)
        tasks.append(Task(rng.uniform(0, seconds), f"good-{n % 40}", script, good=True))
    for fault in (loop, retry_blindly, flood, query_slowly):
        for n in range(max(1, round(seconds))):
            # The backend is late to confirm a refund of these orders.
            script = partial(fault, order=100 * n)
            tasks.append(Task(rng.uniform(0, seconds), f"{fault.__name__}-{n % 2}", script, good=False))
    return sorted(tasks, key=lambda task: task.start)
