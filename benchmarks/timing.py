"""Time contenders fairly, and print the result."""

import asyncio
import inspect
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from statistics import median
from typing import Any

from workload import Request

Judge = Callable[[str, str, str, str], bool | Awaitable[bool]]
"""Takes a tool's name, its arguments as JSON text, a user and a session. True if the call is allowed."""

BATCH = 1000
WARM_UP_BATCHES = 3
BATCHES = 30


async def _awaited(judge: Any, batch: list[Request]) -> list[bool]:
    return [await judge(tool, text, user, session) for tool, text, user, session, _ in batch]


def _await_timers() -> None:
    """`limits` expires its entries on a timer thread, which would run in the next contender's time."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()


def race(judges: dict[str, Judge], requests: Iterator[Request]) -> dict[str, float]:
    """Each judge's median µs a call. All take each batch in turn, so that a busy moment hits all alike."""
    rng, loop = random.Random(0), asyncio.new_event_loop()
    times: dict[str, list[float]] = {name: [] for name in judges}
    for _ in range(WARM_UP_BATCHES + BATCHES):
        batch = list(islice(requests, BATCH))
        for name in rng.sample(list(judges), len(judges)):
            judge = judges[name]
            start = time.perf_counter()
            if inspect.iscoroutinefunction(judge):
                verdicts = loop.run_until_complete(_awaited(judge, batch))
            else:
                verdicts = [judge(tool, text, user, session) for tool, text, user, session, _ in batch]
            times[name].append((time.perf_counter() - start) / BATCH * 1e6)
            _await_timers()
            for request, verdict in zip(batch, verdicts, strict=True):
                if verdict != request.allowed:
                    raise SystemExit(f"{name} gave the wrong verdict on {request}")
    loop.close()
    return {name: median(samples[WARM_UP_BATCHES:]) for name, samples in times.items()}


def print_table(title: str, columns: dict[str, dict[str, float]]) -> None:
    """A Markdown table. Each figure is followed by its ratio to the first row's."""
    names = list(next(iter(columns.values())))
    rows = [[title, *columns]]
    for name in names:
        rows.append([name, *(f"{c[name]:.1f} ({c[name] / c[names[0]]:.2f}x)" for c in columns.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths, strict=False)), "|")


def race_alike(work: dict[str, Callable[[], object]], batch: int = BATCH) -> dict[str, float]:
    """`race`, for functions that make their own input. Each must return something true."""
    rng = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(WARM_UP_BATCHES + BATCHES):
        for name, function in rng.sample(list(work.items()), len(work)):
            start = time.perf_counter()
            answers = [function() for _ in range(batch)]
            times[name].append((time.perf_counter() - start) / batch * 1e6)
            if not all(answers):
                raise SystemExit(f"{name} gave a wrong answer")
    return {name: median(samples[WARM_UP_BATCHES:]) for name, samples in times.items()}
