"""A session's total, and its count of identical refusals."""

from collections.abc import Iterable

from msgspec.structs import replace

from callgate.admission import facts
from callgate.admission.ticket import Feature, Flow, Ticket
from callgate.calls import Caller
from callgate.checks.refusal import Refusal, duration, try_again
from callgate.policy.model import Session
from callgate.state.plan import CLEAR, COUNT, TAKE, TOUCH, Plan, Reply, Step, step

FAILURE_WINDOW = 600
STEADY = "session:"
RESETTABLE = "recent:"


def session_key(caller: Caller, session: object) -> str:
    return caller.key if session is None else f"{caller.key}{session}"


def end_session(caller: Caller, session: object) -> Plan:
    key = session_key(caller, session)
    return [step(CLEAR, prefix + key) for prefix in (STEADY, RESETTABLE, facts.GROUP)]


class SessionTotal(Feature):
    label = "session"

    def __init__(self, session: Session, keeps_facts: bool) -> None:
        self.source = session.source
        self._session = session
        self._keeps_facts = keeps_facts

    def opening(self, ticket: Ticket) -> Plan:
        """How every plan begins. A ticket has one entry, so a call that is planned again counts once."""
        session = self._session
        count = (COUNT, ticket.steady, "calls", session.every, session.max_calls, 1, self)
        if self._keeps_facts:
            return [step(TOUCH, *facts.address(ticket), session.idle), count]
        return [count]

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        used = f"{self._session.max_calls} calls in {duration(self._session.every)}"
        message = f"This session has made its {used}. Answer with what you have. {try_again(reply.wait)}"
        ticket.refusal = Refusal("session_limit", message, self.label, self.source, None, reply.wait)
        return ()

    def count_refusal(self, ticket: Ticket, refusal: Refusal) -> Flow:
        """For a refusal by the stateless steps."""
        plan = self.opening(ticket)
        if refusal.code != "internal_error":
            name = f"refused:{ticket.digest}"
            plan.append((TAKE, ticket.resettable, name, FAILURE_WINDOW, self._session.max_failures, 1, None))
        yield plan
        reply = ticket.reply
        if reply is None:
            ticket.refusal = refusal
        elif reply.failed[6] is self:
            self.blocked(ticket, reply.failed, reply)
        else:
            message = f"You keep making a call that is refused. Stop repeating it. {refusal.message}"
            ticket.refusal = replace(refusal, code="repeat_limit", message=message)
