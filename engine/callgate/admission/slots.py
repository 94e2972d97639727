"""Concurrency: a slot for each call in flight."""

from collections.abc import Iterable

from callgate.admission.ticket import Feature, Flow, Settlement, Ticket, scope_reader
from callgate.checks.refusal import Refusal
from callgate.policy.model import Tool
from callgate.state.plan import COUNT, DROP, TAKE, UNLIMITED, Plan, Reply, Step


def claim_spare(ticket: Ticket) -> Flow:
    plan: Plan = []
    ticket.gate.slots.claim(ticket, plan)
    yield plan


class Slots(Feature):
    label = "concurrency"

    def __init__(self, tool: Tool) -> None:
        self.source = tool.source_of("concurrency")
        self._name, self._max = tool.name, tool.concurrency.max
        self._is_explicit = "concurrency" in tool.sources
        self._scope = scope_reader(self, tool.concurrency.per)
        message = f"{tool.name} is busy: it takes {self._max} at a time. It did not run. Try again shortly."
        self._busy = Refusal("concurrency_limit", message, self.label, self.source)

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        group = f"slots:{self._scope(ticket)}"
        cap = 0 if ticket.queued and ticket.queued(ticket, (group, self._name)) else self._max
        ticket.slot = (TAKE, group, self._name, ticket.timeout + ticket.grace, cap, 1, self)
        plan.append(ticket.slot)

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        ticket.refusal = self._busy
        return ()

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket = settlement.ticket
        if settlement.ending.dropped and self._is_explicit:  # its handler may be running until the timeout
            return
        op = COUNT if settlement.ending.running else DROP
        plan.append((op, ticket.slot[1], self._name, ticket.grace, UNLIMITED, 1, None))
