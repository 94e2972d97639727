"""Approvals. One record for each exact call in a session, and a second that finds it by its id."""

import secrets
from collections.abc import Collection, Iterator
from typing import Any

from callgate.admission.tenant_index import INDEXED, build_entry, get_index_group
from callgate.admission.ticket import Exchange, Feature, Settlement, Ticket
from callgate.calls import Caller
from callgate.checks.arguments import canonical
from callgate.checks.identity import digest_of, text_digest
from callgate.checks.refusal import Reason, Refusal, try_again
from callgate.errors import ApprovalError
from callgate.plain import plain_or_none
from callgate.policy.model import Policy, Tool
from callgate.state.plan import (
    DELETE,
    DROP,
    DURABLY,
    READ,
    TAKE,
    Address,
    Plan,
    Record,
    Reply,
    Step,
    expect,
    ids,
    put,
    step,
)

GROUP = "approvals"
_DENIALS = "denials"  # by the digest that identical calls share, whereas an approval is for exact arguments
PENDING, GRANTED, DENIED = "pending", "granted", "denied"
MAX_PENDING = 200  # for each caller
_BYTES_PER_REQUEST = 128 * 1024  # larger arguments count as several requests
DECLINED_MESSAGE = "A person declined this call. Do not retry it."


def _index(approval_id: str) -> str:
    return f"approval:{text_digest(approval_id)}"


def _get_pending_window(caller: Caller) -> Address:
    return (f"pending:{caller.key}", "approvals")


def _get_denial_name(ticket: Ticket) -> str:
    return text_digest(ticket.session_key, ticket.digest)


def find(exchange: Exchange, approval_id: str) -> Iterator[Plan]:
    """Leaves a reply with the approval's record, if there is one."""
    yield [step(READ, _index(approval_id))]
    for index in list(exchange.reply.records.values()):
        yield [step(READ, GROUP, index.value)]
    reply: Reply = exchange.reply
    exchange.reply = Reply(
        reply.now, {a: r for a, r in reply.records.items() if r.value["id"] == approval_id}
    )


def decide(exchange: Exchange, approval_id: str, by: Caller, agree: bool) -> Iterator[Plan]:
    """Records one person's answer, and leaves the approval's description as the reply."""
    while True:
        yield from find(exchange, approval_id)
        now = exchange.reply.now
        (_, name), record = next(iter(exchange.reply.records.items()), (("", ""), None))
        if record is None or record.value["caller"]["tenant"] != by.tenant:
            raise ApprovalError("this tenant has no approval with that id; it may be used or expired")
        approval = _answered(record.value, by, agree)
        left = record.expires - now
        plan = [expect(GROUP, name, record), put(GROUP, name, left, ids.new(), approval), DURABLY]
        if approval["state"] != PENDING:
            exchange.id = approval["ticket"]  # the holder of its entry in the caller's window
            window = _get_pending_window(Caller(approval["caller"]["id"], tenant=by.tenant))
            plan += (step(DROP, *window), step(DELETE, get_index_group(GROUP, by.tenant), name))
        if approval["state"] == DENIED and "denial" in approval:
            plan.append(
                put(_DENIALS, approval["denial"], left, ids.new(), {"state": DENIED, "id": approval["id"]})
            )
        yield plan
        if exchange.reply is None:
            exchange.reply = approval
            return


def may_answer(by: Caller, caller_id: str, roles: Collection[str] | None) -> bool:
    """For someone of the call's tenant, and one reason's approvers."""
    own = by.id == caller_id
    return own if roles is None else not own and any(role in roles for role in by.roles)


def _answered(approval: dict[str, Any], by: Caller, agree: bool) -> dict[str, Any]:
    own = by.id == approval["caller"]["id"]
    theirs = [may_answer(by, approval["caller"]["id"], reason["roles"]) for reason in approval["reasons"]]
    if not any(theirs):
        raise ApprovalError("nobody decides on their own call" if own else f"{by.id!r} is not an approver")
    if agree and approval["state"] == DENIED:
        raise ApprovalError("that approval was already denied")
    if not agree:
        return {**approval, "state": DENIED}
    reasons = [
        {**reason, "agreed": reason["agreed"] or [by.id]} if is_theirs else reason
        for reason, is_theirs in zip(approval["reasons"], theirs, strict=True)
    ]
    return {
        **approval,
        "reasons": reasons,
        "state": GRANTED if all(r["agreed"] for r in reasons) else PENDING,
    }


def _terms(reason: dict[str, Any]) -> tuple[str, ...]:
    return reason["key"], *(reason["roles"] or ())


class Approvals(Feature):
    label = "approval"

    def __init__(self, tool: Tool, policy: Policy) -> None:
        self.source = tool.source_of("approvers")
        self._tool, self._holders = tool, policy.holders

    def _name(self, ticket: Ticket) -> str:
        return text_digest(ticket.session_key, digest_of([self._tool.name, ticket.arguments]))

    def _asked(self, reason: Reason) -> dict[str, Any]:
        """With every role that may answer spelt out, since whoever answers may not have the policy."""
        named = reason.approvers or self._tool.approvers.roles
        roles = named and self._holders(named)
        return {
            "key": reason.key,
            "text": reason.text,
            "roles": sorted(roles) if roles else None,
            "agreed": [],
        }

    def _covers(self, record: Record | None, ticket: Ticket) -> bool:
        asked = set(map(_terms, record.value["reasons"])) if record else set()
        return all(_terms(self._asked(reason)) in asked for reason in ticket.reasons + ticket.waived)

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        # Kept, since the handler may change the arguments that it is made from.
        name = ticket.grant_name = self._name(ticket)
        record, ticket.grant = ticket.approval_record, None
        if ticket.gate.chain.exact_digest:
            plan.append(expect(_DENIALS, _get_denial_name(ticket), None, self))
        if not (ticket.reasons or ticket.waived):
            plan.append(expect(GROUP, name, record, self))  # it may have been denied when it needed approval
        elif record and record.value["state"] == GRANTED and self._covers(record, ticket):
            ticket.grant = record
            plan.append(expect(GROUP, name, record, self))
        else:
            # A version that no record has: the plan fails here, and returns the record.
            plan.append(expect(GROUP, name, "ask", self))

    def write(self, ticket: Ticket, plan: Plan) -> None:
        # Even if the call has stopped needing it: one approval must not add a second run.
        if ticket.approval_record:
            index_group = get_index_group(GROUP, ticket.caller.tenant)
            plan += [step(DELETE, group, ticket.grant_name) for group in (GROUP, index_group)]
        if ticket.grant:
            plan.append(DURABLY)

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterator[Plan]:
        record, ticket.grant = reply.records.get(step[1:3]), None
        if record and record.value["state"] == DENIED:
            ticket.refusal = self._refusal(ticket, DENIED, record.value["id"])
            return
        ticket.approval_record = record
        if not (ticket.reasons or ticket.waived):
            return
        if record is None or not self._covers(record, ticket):
            yield from self._request_approval(ticket, record)
        elif record.value["state"] == PENDING:
            ticket.refusal = self._refusal(ticket, PENDING, record.value["id"])

    def _request_approval(self, ticket: Ticket, previous: Record | None) -> Iterator[Plan]:
        name, approval, ttl = ticket.grant_name, self._describe(ticket), self._tool.approvers.ttl
        weight = min(1 + len(approval["arguments"]) // _BYTES_PER_REQUEST, MAX_PENDING)
        yield [
            expect(GROUP, name, previous),
            (TAKE, *_get_pending_window(ticket.caller), ttl, MAX_PENDING, weight, self),
            put(GROUP, name, ttl, ids.new(), approval),
            put(_index(approval["id"]), "", ttl, approval["id"], name),
            build_entry((GROUP, name), ticket.caller.tenant, approval, ttl),
        ]
        reply = ticket.reply
        if reply is None:
            ticket.refusal = self._refusal(ticket, PENDING, None if ticket.preview else approval["id"])
        elif reply.failed[6] is self:
            message = f"Too many of your calls are waiting for approval. {try_again(reply.wait)}"
            ticket.refusal = Refusal("rate_limited", message, self.label, self.source, None, reply.wait)

    def _describe(self, ticket: Ticket) -> dict[str, Any]:
        call, caller = ticket.call, ticket.caller
        given = {"session": call.session, "id": call.id, "idempotency_key": call.idempotency_key}
        return {
            "id": f"ap_{secrets.token_hex(12)}",
            "at": ticket.book.clock(),
            "ticket": ticket.id,
            "state": PENDING,
            INDEXED: True,
            "denial": _get_denial_name(ticket),
            "reasons": [self._asked(reason) for reason in ticket.reasons + ticket.waived],
            "tool": self._tool.name,
            "arguments": canonical(ticket.arguments).decode(),
            "call": {name: None if value is None else str(value) for name, value in given.items()},
            "caller": {
                "id": caller.id,
                "roles": ticket.book.allowlist.standing(caller.roles).given,
                "tenant": caller.tenant,
                "attrs": {str(name): plain_or_none(value) for name, value in caller.attrs.items()},
            },
        }

    def _refusal(self, ticket: Ticket, state: str, approval_id: str | None) -> Refusal:
        reasons = ticket.reasons + ticket.waived
        if state == DENIED:
            code, message = "approval_denied", DECLINED_MESSAGE
        else:
            why = " ".join(reason.text for reason in reasons)
            code = "approval_required"
            message = f"{why} It has not run. Once a person has approved it, make the same call again."
        source, rule = (reasons[0].source, reasons[0].rule) if reasons else (self.source, None)
        return Refusal(code, message, self.label, source, rule, None, approval_id)

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket = settlement.ticket
        # Only where admission is known to have used it up, or this could bring back one that another used.
        if ticket.grant and ticket.started and not settlement.ending.started:
            left = ticket.grant.expires - ticket.book.clock()
            plan.append(put(GROUP, ticket.grant_name, left, ids.new(), ticket.grant.value))
