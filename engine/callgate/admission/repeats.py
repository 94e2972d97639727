"""Loops: identical runs, identical failures, and starting again when the world has moved on."""

from collections.abc import Iterable, Iterator

from msgspec.json import decode

from callgate.admission import facts
from callgate.admission.session import FAILURE_WINDOW
from callgate.admission.ticket import Feature, Settlement, Ticket
from callgate.checks.refusal import Reason, Refusal, duration
from callgate.plain import to_plain
from callgate.policy.model import Session, Tool
from callgate.state.plan import (
    CHECK,
    CLEAR,
    COUNT,
    DROP,
    READ,
    TAKE,
    TOUCH,
    UNLIMITED,
    Plan,
    Reply,
    Step,
    add,
    expect,
    put,
    step,
)


def result_name(digest: str) -> str:
    return f"result:{digest}"


def get_remembered_name(digest: str) -> str:
    return f"remembered:{digest}"


def fallback(tool: Tool, feature: Feature, wait: float | None) -> Refusal:
    assert tool.fallback is not None
    message = f"{tool.name} did not run; this is its fallback answer."
    value = to_plain(tool.fallback.value)
    return Refusal("fallback", message, feature.label, feature.source, retry_after=wait, value=value)


class Repeats(Feature):
    label = "repeat"

    def __init__(self, tool: Tool, session: Session) -> None:
        self.source = tool.source_of("repeat")
        self._tool, self._session = tool, session
        self._max, self._within, self._resets = tool.repeat.max, tool.repeat.within, tool.repeat.reset
        # A side effect cannot race its twin, so it is counted only once it is known to have happened.
        self._op = CHECK if tool.side_effecting else TAKE
        times = "once" if self._max == 1 else f"{self._max} times"
        self._ran = f"This exact call already ran {times} in {duration(self._within)}."
        self._reason = Reason(self.label, "repeat", self._ran, self.source)

    def group(self, ticket: Ticket) -> str:
        return ticket.resettable if self._resets else ticket.steady

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        group = ticket.resettable if self._resets else ticket.steady
        cap = UNLIMITED if ticket.waived and self._reason in ticket.waived else self._max
        digest, failures = ticket.digest, self._session.max_failures
        plan += (
            (self._op, group, digest, ticket.timeout + ticket.grace + self._within, cap, 1, self),
            (CHECK, ticket.resettable, f"failed:{digest}", FAILURE_WINDOW, failures, 1, self),
        )

    def claim_as(self, group: str, digest: str, ticket: Ticket, plan: Plan) -> None:
        """Checks a side effect's runs in another window than its session's own."""
        if self._reason not in ticket.waived:
            plan.append((CHECK, group, digest, self._within, self._max, 1, self))

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        wait = reply.wait and min(reply.wait, max(self._within, FAILURE_WINDOW))
        if step[2].startswith("failed:"):
            message = "This exact call keeps failing. Do not repeat it; change it, or tell the user."
            source = self._session.source or self.source
            ticket.refusal = Refusal("repeat_limit", message, self.label, source, None, wait)
        elif self._tool.repeat.then == "approve":
            ticket.waived += (self._reason,)
        elif self._tool.repeat.then == "fallback":
            ticket.refusal = fallback(self._tool, self, wait)
        elif self._tool.side_effecting:
            return self._duplicate(ticket, step[2])
        else:
            message = f"{self._ran} Do not repeat it; use the earlier result, or do something else."
            ticket.refusal = Refusal("repeat_limit", message, self.label, self.source, None, wait)
        return ()

    def _duplicate(self, ticket: Ticket, digest: str) -> Iterator[Plan]:
        addresses = [
            (self.group(ticket), name) for name in (result_name(digest), get_remembered_name(digest))
        ]
        yield [step(READ, *address) for address in addresses]
        earlier, remembered = map(ticket.reply.records.get, addresses)
        value = None
        if earlier and earlier.value is not None:
            value, ticket.is_replay = decode(earlier.value), True
            if remembered and remembered.version == earlier.version:
                ticket.remembered = remembered.value
        message = f"{self._ran} It was not run again. Do not repeat it."
        ticket.refusal = Refusal("duplicate_call", message, self.label, self.source, value=value)

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket, ending = settlement.ticket, settlement.ending
        if self._op == TAKE and not ending.running:
            group = ticket.resettable if self._resets else ticket.steady
            op = DROP if ending.happened is False else COUNT
            plan.append((op, group, ticket.digest, self._within, UNLIMITED, 1, None))
        if ending.rejected:
            plan.append(add(ticket.resettable, f"failed:{ticket.digest}", FAILURE_WINDOW))


def compute_progress_ttl(tools: Iterable[Tool]) -> float:
    """Return the longest window among the counts that progress resets."""
    return max([FAILURE_WINDOW, *(tool.repeat.within for tool in tools if tool.repeat.reset)])


class Progress(Feature):
    """For a tool that changes state. It settles last, because the plan stops at it if the call is not new."""

    def __init__(self, ttl: float) -> None:
        """A call is new again after `ttl`, by when every count that it could reset has expired."""
        self._ttl = ttl

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket = settlement.ticket
        seen = (facts.GROUP + ticket.session_key, ticket.digest)
        plan += (
            step(TOUCH, *seen, self._ttl),
            expect(*seen, None),
            put(*seen, self._ttl, "seen", None),
            step(CLEAR, ticket.resettable, ticket.digest),
        )
