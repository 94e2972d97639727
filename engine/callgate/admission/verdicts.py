"""What each check of the chain made of a call, worked out only when someone asks."""

from collections.abc import Iterator

from callgate.admission.ticket import Ticket
from callgate.calls import Verdict
from callgate.errors import Source


def _chain(ticket: Ticket) -> Iterator[tuple[str, Source | None]]:
    gate = ticket.gate
    yield "session", ticket.book.total.source
    yield "allowlist", gate and gate.tool.source
    if gate is not None:
        yield "roles", gate.tool.source_of("roles")
        yield "parse", gate.tool.source
        yield "schema", gate.tool.source_of("schema")
        yield from ((compiled.label, compiled.rule.source) for compiled in gate.chain.rules)
        yield from ((check.label, check.source) for check in gate.chain.checks)
        is_denied = ticket.refusal is not None and ticket.refusal.code == "approval_denied"
        for feature in gate.claimers:
            if feature is not gate.facts and (feature.label != "approval" or gate.tool.asks or is_denied):
                yield feature.label, feature.source


def verdicts(ticket: Ticket) -> list[Verdict]:
    refusal = ticket.refusal
    noted = {(verdict.check, verdict.source): verdict for verdict in ticket.shadowed}
    for reason in ticket.reasons + ticket.waived:
        noted[reason.check, reason.source] = Verdict(reason.check, "approve", reason.source, reason.text)
    # Rules have no order, so all of them get a verdict even though the first denial ends the chain.
    if refusal and refusal.check.startswith("rule "):
        for compiled in ticket.gate.chain.rules:
            key = (compiled.label, compiled.rule.source)
            if compiled.rule.shadow or compiled.passes(ticket.document):
                noted.setdefault(key, Verdict(compiled.label, "pass", key[1]))
            elif compiled.rule.then == "approve":
                noted[key] = Verdict(compiled.label, "approve", key[1])
            else:
                noted[key] = Verdict(compiled.label, "fail", key[1], compiled.denial.message)

    found, stopped = [], refusal is not None and refusal.check == "store"
    for check, source in _chain(ticket):
        # Two limits may read alike, and then their places tell them apart.
        if (
            refusal
            and not stopped
            and refusal.check == check
            and (refusal.source == source or not check.startswith(("limit ", "check ")))
        ):
            found.append(Verdict(check, "fail", source, refusal.message))
            stopped = True
        else:
            found.append(
                noted.get((check, source)) or Verdict(check, "skipped" if stopped else "pass", source)
            )
    return found
