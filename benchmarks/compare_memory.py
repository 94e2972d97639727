"""What the memory store holds: for a session of 5 calls, and over 2 million calls whose sessions expire."""

import gc
import sys
import tracemalloc
from itertools import islice

from contenders import callgate_policy, evaluating, load_engine
from workload import make_tools, requests

SESSIONS, CALLS, CALLS_A_SECOND = 10_000, 2_000_000, 50


def main() -> None:
    tools = make_tools(100)
    judge = evaluating(load_engine(callgate_policy(tools)))
    calls = [request for request in islice(requests(tools), 7 * SESSIONS) if request.allowed][: 5 * SESSIONS]
    tracemalloc.start()
    for number, request in enumerate(calls):
        assert judge(request.tool, request.text, request.user, f"{request.user}-{number // 5}")
    print(f"A session of 5 calls: {tracemalloc.get_traced_memory()[0] / SESSIONS:,.0f} bytes\n")
    tracemalloc.stop()

    now = 0.0
    judge = evaluating(load_engine(callgate_policy(tools), clock=lambda: now))
    gc.collect()
    before = sys.getallocatedblocks()
    for number, request in enumerate(islice(requests(tools), CALLS), 1):
        now += 1 / CALLS_A_SECOND
        assert judge(*request[:4]) == request.allowed
        if number % (CALLS // 5) == 0:
            held = sys.getallocatedblocks() - before
            print(f"After {number:9,} calls ({now / 3600:4.1f} hours on its clock): {held:9,} objects")
