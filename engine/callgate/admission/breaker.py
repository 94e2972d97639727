"""The circuit breaker. Closed, it has no record; open, the record's age says when one call may probe."""

from collections.abc import Iterable
from json import dumps

from callgate.admission.repeats import fallback
from callgate.admission.ticket import Feature, Settlement, Ticket, scope_reader
from callgate.checks.refusal import Refusal, try_again
from callgate.policy.model import Breaker, Tool
from callgate.state.plan import CLEAR, COUNT, DROP, EXPECT, TAKE, Plan, Reply, Step, expect, ids, put, step

_FORGOTTEN = 30 * 86400  # an open breaker that nobody probes for this long closes


def turned(settlement: Settlement) -> str | None:
    """The state that a finished settlement put its breaker in, if it changed it."""
    healthy = settlement.ending.healthy
    if healthy is None or not settlement.probing or not (settlement.ticket.probe or settlement.trips):
        return None
    return "closed" if healthy else "open"


class Circuit(Feature):
    label = "breaker"

    def __init__(self, tool: Tool, breaker: Breaker) -> None:
        self.source = tool.source_of("breaker")
        self._tool, self._breaker = tool, breaker
        self._prefix = f"breaker:{dumps(tool.name)}"
        self._scope = scope_reader(self, breaker.per)

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        group = ticket.circuit = self._prefix + self._scope(ticket)
        plan.append(expect(group, "open", ticket.probe, self))
        if ticket.probe:
            plan.append((TAKE, group, "probe", ticket.timeout + min(ticket.grace, 2), 1, 1, self))

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        opened = reply.records.get((ticket.circuit, "open"))
        if step[0] == EXPECT:
            wait = opened.written + self._breaker.cooldown - reply.now if opened else 0
            if wait <= 0:
                ticket.probe = opened
                return ()
        else:
            wait = min(reply.wait or 0, self._breaker.cooldown)
        if self._tool.fallback:
            ticket.refusal = fallback(self._tool, self, wait)
        else:
            message = f"{self._tool.name} keeps failing, so it is paused. {try_again(wait)}"
            ticket.refusal = Refusal("circuit_open", message, self.label, self.source, None, wait)
        return ()

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket, healthy = settlement.ticket, settlement.ending.healthy
        group, breaker = ticket.circuit, self._breaker
        if ticket.probe and not settlement.ending.dropped:
            plan.append(step(DROP, group, "probe"))
        if healthy is None or not settlement.probing:
            return
        if ticket.probe:
            plan += (expect(group, "open", ticket.probe, self), step(CLEAR, group))
            if not healthy:
                plan.append(self._open(group))
        elif settlement.trips:
            plan += (expect(group, "open", None, self), self._open(group))
        elif not healthy:
            plan.append((COUNT, group, "failures", breaker.within, breaker.failures - 1, 1, self))

    def _open(self, group: str) -> Step:
        return put(group, "open", self._breaker.cooldown + _FORGOTTEN, ids.new(), None)

    def unsettled(self, settlement: Settlement, failed: Step) -> Iterable[Plan]:
        if failed[0] == EXPECT:  # another call has opened or closed it since
            settlement.probing = False
        else:
            settlement.trips = True
        return ()
