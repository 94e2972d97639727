"""Admitting a call and settling it, from end to end. No I/O: see `Flow`."""

from typing import Any, cast

from msgspec.structs import replace

from callgate.admission import facts, limits, renewals
from callgate.admission.rulebook import Gate, Rulebook
from callgate.admission.session import RESETTABLE, STEADY, session_key
from callgate.admission.ticket import Flow, Settlement, Ticket, Unjudgeable
from callgate.calls import Verdict
from callgate.checks.arguments import BadArguments, canonical, parse_arguments
from callgate.checks.chain import Chain
from callgate.checks.identity import text_digest
from callgate.checks.refusal import Refusal
from callgate.state.plan import without_writes


def admit(ticket: Ticket) -> Flow:
    """Ends with `ticket.refusal` set, or with the call admitted. After a full queue it may be run again."""
    is_new = ticket.refusal is None or _try_again(ticket)
    book: Rulebook = ticket.book
    if is_new:
        call = ticket.call
        key = ticket.session_key = session_key(ticket.caller, call.session)
        ticket.steady = STEADY + key
        ticket.resettable = RESETTABLE + key
        if call.marks:
            yield from facts.learn(ticket, ticket, {}, {"marks": facts.own_marks(ticket)})
        if (refusal := _screen(ticket, book)) is not None:
            yield from book.total.count_refusal(ticket, refusal)
            return
    gate: Gate = ticket.gate
    chain = gate.chain
    if is_new and gate.reads_facts:
        yield from gate.facts.load(ticket)

    while True:
        refusal = _apply_rules(ticket, chain) if chain.rules else None
        if chain.checks and is_new:
            for check in chain.checks:
                if refusal is None:
                    yield check
                    refusal = check.refusal(ticket.reply)
            is_new = False
        if refusal is None:
            plan = book.total.opening(ticket)
            try:
                for claim in gate.claims:
                    claim(ticket, plan)
            except Unjudgeable as missing:
                refusal = missing.refusal
        if refusal is not None:
            yield from book.total.count_refusal(ticket, refusal)
            return

        ticket.plan = plan
        yield plan
        reply = ticket.reply
        if reply is None:
            if gate.remembers:
                gate.facts.note(ticket, "args", ticket.arguments)
            return
        ticket.plan = None
        yield from reply.failed[6].blocked(ticket, reply.failed, reply)
        if ticket.refusal is not None:
            if ticket.is_replay and (gate.learns or gate.tool.marks):
                # An earlier result enters this session, so it leaves the same state as its run did.
                gate.facts.note_replay(ticket, ticket.refusal.value)
                yield from gate.facts.succeeded(ticket, ticket)
            return


def _try_again(ticket: Ticket) -> bool:
    """True if the policy was reloaded while the call waited, so that it must be judged from the start."""
    ticket.refusal, ticket.waived, ticket.shadowed, ticket.waived_locks = None, (), (), ()
    if not ticket.book.successor:
        return False
    while ticket.book.successor:
        ticket.book = ticket.book.successor
    ticket.arguments = ticket.document = ticket.facts = ticket.effect = ticket.grant = ticket.probe = None
    ticket.reasons, ticket.circuit, ticket.approval_record = (), "", None
    return True


def _screen(ticket: Ticket, book: Rulebook) -> Refusal | None:
    """Allowlist, roles, parsing and schema. Sets the digest even for a refusal, so that loops show."""
    call, caller = ticket.call, ticket.caller
    standing = book.allowlist.standing(caller.roles)
    gate = ticket.gate = book.gates.get(call.name) if isinstance(call.name, str) else None
    arguments: Any
    try:
        arguments = parse_arguments(call.arguments, book.max_size, book.max_depth)
    except BadArguments as bad:
        arguments = gate and gate.chain.reparse(call, bad)
    is_parsed = type(arguments) is dict
    if gate is None or standing.lacks_all(gate.roles):
        ticket.digest = text_digest(call.name, canonical(arguments) if is_parsed else call.arguments)
        return book.allowlist.unknown(call.name, standing) if gate is None else gate.chain.forbidden
    if not is_parsed:
        ticket.digest = text_digest(call.name, call.arguments)
        return cast(Refusal, arguments)
    chain = gate.chain
    if not chain.is_valid(arguments) and (refusal := chain.mend(arguments, call.strict)):
        ticket.digest = chain.digest(arguments)
        return refusal
    if chain.fill:
        chain.fill(arguments)
    ticket.arguments = arguments
    ticket.digest = chain.digest(arguments)
    ticket.timeout = gate.timeout
    if chain.reads:
        ticket.document = chain.document(arguments, caller, standing.role_list)
    return None


def _apply_rules(ticket: Ticket, chain: Chain) -> Refusal | None:
    document = ticket.document
    if chain.shadows:
        _apply_shadows(ticket, chain)
    for compiled in chain.denying:
        if not compiled.passes(document):
            return compiled.denial
    if chain.approving:
        ticket.reasons = chain.reasons(document)
    return None


def _apply_shadows(ticket: Ticket, chain: Chain) -> None:
    shadow = chain.shadow_document(ticket.document)
    fired = [compiled for compiled in chain.shadows if not compiled.passes(shadow)]
    verdicts = [Verdict(c.label, "shadow", c.rule.source, f"would {c.rule.then}") for c in fired]
    ticket.shadowed = (*verdicts, *(v for v in ticket.shadowed if not v.check.startswith("rule ")))


def preview(ticket: Ticket) -> Flow:
    for request in admit(ticket):
        yield without_writes(request) if isinstance(request, list) else request


def settle(settlement: Settlement) -> Flow:
    """Safe to run again if it was cut short."""
    ticket, ending = settlement.ticket, settlement.ending
    gate: Gate = ticket.gate
    if ending.running and ticket.ended:
        if ending.healthy is None:
            return
        ending = settlement.ending = replace(ending, running=False)  # the breaker must still hear of it
    has_succeeded = ending.happened and not ending.dropped
    if gate.learns and has_succeeded:
        yield from gate.facts.succeeded(settlement, ticket)
    while True:
        plan: list[Any] = [renewals.build_fence(ticket, ending)] if ticket.is_renewed else []
        for record in [gate.slots.settle] if ticket.spare else gate.settlements:
            record(settlement, plan)
        if ending.happened is False and not settlement.stale:
            limits.give_back(settlement, plan)
        if gate.progress and has_succeeded:
            gate.progress.settle(settlement, plan)
        yield plan
        reply = settlement.reply
        if reply is None or reply.failed[6] is None:
            return
        yield from reply.failed[6].unsettled(settlement, reply.failed)
