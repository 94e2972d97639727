"""The policy and tools that every host is tested with, and what a test needs of a host."""

import json
import threading
from dataclasses import dataclass, field

from callgate import ToolError, TransientError, current

CANARY = "canary-4111"

POLICY = """
tools:
  lookup:
    schema: &order
      type: object
      properties: {order: {type: string, pattern: "^A[0-9]$"}}
      required: [order]
    repeat: 2
    output: {redact: [card]}
  slow: {schema: *order, timeout: 50ms}
  flaky: {schema: *order}
  broken: {schema: *order, retry: side_effecting}
  picky: {schema: *order}
  count: {schema: {type: object, properties: {n: {}}}, retry: side_effecting}
  purge: {schema: *order, roles: [manager]}
  refund:
    schema: &refund
      type: object
      properties: {order: {type: string}, amount: {type: integer, default: 7}}
      required: [order]
    retry: side_effecting
    coerce: true
    limits: [{max: 1000, sum: args.amount, every: 1h, per: tenant}, {max: 3, every: 1h}]
    rules:
      - {id: locked, when: {args.order: {eq: locked}}, then: deny}
      - {id: large, when: {args.amount: {gt: 500}}, then: approve}
  wire:
    schema: *refund
    retry: side_effecting
    approvers: [manager]
    rules: [{id: always, then: approve}]
"""


class Desk:
    """`functions` are plain, typed and sync. `unlisted` is known to the host but not to the policy."""

    def __init__(self):
        self.ran = []
        self.release = threading.Event()

        def lookup(order: str) -> dict:
            self.ran.append(("lookup", order, current().caller.tenant))
            return {"order": order, "card": CANARY}

        def slow(order: str) -> str:
            self.ran.append(("slow", order))
            self.release.wait(5)
            return "late"

        def flaky(order: str) -> str:
            self.ran.append(("flaky", order))
            if len(self.ran) == 1:
                raise TransientError(CANARY)
            return "second time"

        def broken(order: str) -> str:
            self.ran.append(("broken", order))
            raise RuntimeError(CANARY)

        def picky(order: str) -> str:
            self.ran.append(("picky", order))
            raise ToolError("No such order.")

        def count(n: list[int]) -> str:
            self.ran.append(("count", n))
            return "counted"

        def purge(order: str) -> str:
            self.ran.append(("purge", order))
            return "purged"

        def unlisted(order: str) -> str:
            self.ran.append(("unlisted", order))
            return "ran"

        def refund(order: str, amount: int = 999) -> dict:
            self.ran.append(("refund", order, amount))
            return {"refunded": amount}

        def wire(order: str, amount: int = 999) -> dict:
            self.ran.append(("wire", order, amount))
            return {"wired": amount}

        self.functions = [lookup, slow, flaky, broken, picky, count, purge, unlisted, refund, wire]


@dataclass
class Turn:
    """What came of one model turn. A host is `Host(engine, functions)`, with these methods:

    - `visible(caller)`: the names of the tools that the model is shown.
    - `turn(calls, caller, session)`: the model makes these `(name, arguments)` calls at once, then stops.
    - `resume(turn, agree)`: the caller's human answers a paused turn, the framework's own way.
    """

    replies: list[str] = field(default_factory=list)  # the text that the model got, in the order of the calls
    paused: object = None  # whatever `resume` needs

    @property
    def codes(self):
        return [json.loads(text)["code"] if text.startswith('{"code"') else "ok" for text in self.replies]
