"""What a session knows: its marks, the tools that succeeded in it, and remembered values."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from callgate.admission.ticket import Exchange, Feature, Ticket
from callgate.calls import CALLER_SESSION
from callgate.checks.arguments import canonical
from callgate.checks.conditions import SESSIONLESS
from callgate.checks.redaction.redactor import REDACTED
from callgate.plain import plain_or_none
from callgate.policy.model import Tool
from callgate.policy.paths import ValuePath
from callgate.policy.reads import needs_session_id
from callgate.state.plan import DURABLY, READ, Address, Plan, Record, Reply, Step, expect, ids, put, step

GROUP = "facts:"
NO_SESSION_ID = (
    "the call has no session id, so session.called and remembered values are unknown; pass Call(session=...)"
)
_NONE: dict[str, Any] = {"marks": [], "called": []}


def address(ticket: Ticket) -> Address:
    return (GROUP + ticket.session_key, "facts")


def has_session_id(ticket: Ticket) -> bool:
    return ticket.session_key != ticket.caller.key or ticket.call.session is CALLER_SESSION


def own_marks(ticket: Ticket) -> list[str]:
    marks = ticket.call.marks
    return [marks] if isinstance(marks, str) else [str(mark) for mark in marks or ()]


def _merged(record: Record | None, first: Mapping[str, Any], more: Mapping[str, list[Any]]) -> dict[str, Any]:
    """The facts with each of `first` set unless it is already, and each of `more` added to its list."""
    facts = {**first, **(record.value if record else _NONE)}
    for name, items in more.items():
        if items or name not in facts:
            known = facts.get(name, [])
            known = known if isinstance(known, list) else [known]
            every = (*known, *items)
            facts[name] = list(dict(zip(map(canonical, every), every, strict=True)).values())
    return facts


def _store(ticket: Ticket, record: Record | None, facts: dict[str, Any]) -> Plan:
    if facts == (record.value if record else _NONE):
        return []
    return [put(*address(ticket), ticket.book.policy.session.idle, ids.new(), facts), DURABLY]


def learn(
    exchange: Exchange, ticket: Ticket, first: Mapping[str, Any], more: Mapping[str, list[Any]]
) -> Iterator[Plan]:
    where = address(ticket)
    yield [step(READ, *where)]
    while exchange.reply is not None:
        record = exchange.reply.records.get(where)
        writes = _store(ticket, record, _merged(record, first, more))
        if not writes:
            return
        yield [expect(*where, record), *writes]


class Facts(Feature):
    """For a tool that reads the session's facts, or adds to them."""

    label = "facts"
    source = None

    def __init__(self, tool: Tool, paths: list[ValuePath], records_calls: bool) -> None:
        """`paths` is what the tool reads of the session."""
        self.needed_to_admit = bool(paths or tool.marks)
        self.learns = records_calls or bool(tool.remember)
        self.needs_session_id = any(map(needs_session_id, paths))
        self._tool_name, self._has_warned = tool.name, False
        self._marks = sorted(tool.marks)
        self._remember = tool.remember
        self._called = [tool.name] if records_calls else []

    def load(self, ticket: Ticket) -> Iterator[Plan]:
        if self.needs_session_id and not has_session_id(ticket) and not self._has_warned:
            self._has_warned = True
            logging.getLogger("callgate").warning("%s: %s", self._tool_name, NO_SESSION_ID)
        yield [step(READ, *address(ticket))]
        self.blocked(ticket, None, ticket.reply)

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        plan.append(expect(*address(ticket), ticket.facts, self))

    def write(self, ticket: Ticket, plan: Plan) -> None:
        plan += _store(ticket, ticket.facts, _merged(ticket.facts, {}, {"marks": self._marks}))

    def blocked(self, ticket: Ticket, step: Step | None, reply: Reply) -> Iterable[Plan]:
        ticket.facts = reply.records.get(address(ticket))
        if ticket.document is not None:
            # A preview has not stored the call's own marks.
            session = _merged(ticket.facts, {}, {"marks": own_marks(ticket)})
            if has_session_id(ticket):
                ticket.document["session"] = session
            else:
                ticket.document |= {"session": {"marks": session["marks"]}, SESSIONLESS: True}
        return ()

    def _read_remembered(self, root: str, value: Any) -> dict[str, Any]:
        paths = [path for path in self._remember.values() if path.root == root]
        document = {root: plain_or_none(value)} if paths else {}
        return {str(path): path.read(document) for path in paths}

    def note(self, ticket: Ticket, root: str, value: Any) -> None:
        """Copies what `remember` wants from the arguments or the result, before anyone can change it."""
        ticket.remembered = (ticket.remembered or {}) | self._read_remembered(root, value)

    def note_replay(self, ticket: Ticket, result: Any) -> None:
        """Read from `result` the paths that the replayed run did not store, unless `output` changed them."""
        stored = ticket.remembered or {}
        ticket.remembered = self._read_remembered("args", ticket.arguments)
        for path, value in self._read_remembered("result", result).items():
            ticket.remembered[path] = None if REDACTED.encode() in canonical(value) else value
        ticket.remembered |= stored

    def succeeded(self, exchange: Exchange, ticket: Ticket) -> Iterator[Plan]:
        first: dict[str, Any] = {}
        more: dict[str, list[Any]] = {"marks": self._marks}
        # Calls with no session id may belong to any conversation. Sharing marks only restricts them.
        if has_session_id(ticket):
            more["called"] = self._called
            for name, path in self._remember.items():
                value = (ticket.remembered or {}).get(str(path))
                if path.is_list:  # null stands for what could not be read, and makes "not found" unknown
                    more[name] = [None] if value is None else value
                elif value is not None:
                    first[name] = value
        return learn(exchange, ticket, first, more)
