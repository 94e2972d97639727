"""Audit events. They name calls and outcomes, and hold no value that the policy did not choose to show."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from hashlib import blake2s
from time import perf_counter
from typing import Any, Protocol

from callgate.admission.facts import NO_SESSION_ID
from callgate.admission.ticket import Ticket
from callgate.audit.sinks import file_logger, standard_logger
from callgate.calls import Result
from callgate.checks.conditions import SESSIONLESS
from callgate.plain import plain_or_none
from callgate.state.plan import Clock

FORMAT = 1
_LONGEST_TEXT = 200  # of a name or id, which a model may have made up


class Observer(Protocol):
    """Watches an engine, for tracing and metrics. It runs on the caller's thread, so it must be quick."""

    def event(self, name: str, fields: dict[str, Any]) -> None:
        """Each audit event, whether or not it is logged."""

    def running(self, run_id: str) -> AbstractContextManager[object]:
        """Entered around that call's handler, or its decision's `with` block."""


def _text(value: object) -> str | None:
    return None if value is None else str(value)[:_LONGEST_TEXT]


@lru_cache(maxsize=1)
def _second_text(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")


def _time_text(now: float) -> str:
    """What `isoformat` gives, which is slow."""
    second, micros = divmod(round(now * 1e6), 1_000_000)
    return f"{_second_text(second)}.{micros:06}+00:00" if micros else f"{_second_text(second)}+00:00"


def _origin(error: BaseException) -> dict[str, str | None]:
    """An exception's type and place. Its text may quote anything."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else None
    return {"error": type(error).__qualname__, "error_at": place}


def _lost(error: Exception) -> None:
    """The call has been judged, or has run, so its answer must get through."""
    logging.getLogger("callgate").error("an audit event was lost: %s", type(error).__qualname__)


class AuditLog:
    def __init__(self, target: Any, clock: Clock, key: bytes) -> None:
        self._clock = clock
        self._digest = blake2s(key=blake2s(key).digest(), digest_size=12)
        target = logging.getLogger("callgate.audit") if target is None else target
        is_path = isinstance(target, str | os.PathLike)
        if not (is_path or target is False or hasattr(target, "info")):
            raise TypeError("audit takes a path, a logger, or False for no log")
        self._target = target
        self.observers: list[Observer] = []
        self._is_standard = isinstance(target, logging.Logger)
        self._is_logged: Callable[[], bool] = (
            partial(target.isEnabledFor, logging.INFO)
            if self._is_standard
            else partial(bool, target is not False)
        )
        self.enabled = self._is_logged
        self._receivers = [self._log]
        self._file = file_logger(target) if is_path else None

    @cached_property
    def _logger(self) -> Any:
        return standard_logger(self._target) if self._is_standard else self._target

    def observe(self, observer: Observer) -> None:
        self.observers.append(observer)
        self._receivers.append(observer.event)
        self.enabled = partial(bool, True)

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        """Every observer's `running`. None of them can fail the call, or swallow its exception."""
        entered = ExitStack()
        for observer in self.observers:
            try:
                entered.enter_context(observer.running(run_id))
            except Exception as error:
                _lost(error)
        try:
            yield
        finally:
            try:
                entered.close()
            except Exception as error:
                _lost(error)

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def event(self, name: str, fields: dict[str, Any]) -> None:
        if self.enabled():
            self._send(name, {"time": _time_text(self._clock()), "v": FORMAT, **fields})
            if self._file:
                self._file.flush(unless_failing=True)

    def _send(self, name: str, fields: dict[str, Any]) -> None:
        for receive in self._receivers:
            try:
                receive(name, fields)
            except Exception as error:
                _lost(error)

    def _log(self, name: str, fields: dict[str, Any]) -> None:
        if self._file:
            self._file.log(name, fields)
        elif self._is_logged():
            self._logger.info(name, **fields)

    def decision(self, ticket: Ticket, began: float) -> None:
        refusal = ticket.refusal
        fields = self._about(
            ticket, refusal.code if refusal else "ok", 0, began, refusal.error if refusal else None
        )
        if refusal:
            fields |= {"check": refusal.check, "rule": refusal.rule, "source": _text(refusal.source)}
        if approval := refusal.approval_id if refusal else ticket.grant and ticket.grant.value["id"]:
            fields["approval_id"] = approval
        if ticket.circuit and (refusal is None or refusal.check == "breaker"):
            fields |= self._circuit(ticket, "open" if refusal else "half_open" if ticket.probe else "closed")
        if ticket.shadowed:
            fields["shadow"] = [
                {"check": verdict.check, "source": _text(verdict.source), "detail": verdict.detail}
                for verdict in ticket.shadowed
            ]
        if ticket.arguments is not None and ticket.gate.tool.audit_show:
            caller = ticket.caller
            roles = ticket.book.allowlist.standing(caller.roles).role_list
            view = {**caller.attrs, "id": caller.id, "tenant": caller.tenant, "roles": roles}
            session = ticket.facts and ticket.facts.value
            fields["shown"] = self._shown(
                ticket, {"args": ticket.arguments, "caller": view, "session": session}
            )
        if (
            refusal
            and ticket.document
            and SESSIONLESS in ticket.document
            and ticket.gate.facts.needs_session_id
        ):
            fields["detail"] = NO_SESSION_ID
        self._send("decision", fields)
        if self._file and ticket.gate and ticket.gate.side_effecting:
            self._file.flush(unless_failing=True)

    def outcome(self, ticket: Ticket, result: Result, name: str = "outcome", **more: Any) -> None:
        fields = self._about(ticket, result.code, result.attempts, ticket.started, result.error)
        fields |= more
        shows = ticket.gate.tool.audit_show
        if shows and result.code == "ok" and any(path.root == "result" for path in shows):
            fields["shown"] = self._shown(ticket, {"result": plain_or_none(result.value)})
        self._send(name, fields)
        if self._file and ticket.gate.side_effecting:
            self._file.flush(unless_failing=True)

    def breaker(self, ticket: Ticket, state: str) -> None:
        """This call's outcome opened or closed its breaker."""
        about = self._about(ticket, state, 0, ticket.started, None)
        fields = {name: about[name] for name in ("tenant", "caller", "session", "tool", "run_id", "code")}
        self.event("breaker", fields | self._circuit(ticket, state))

    def _circuit(self, ticket: Ticket, state: str) -> dict[str, str]:
        digest = self._digest.copy()  # a breaker may be named by an argument
        digest.update(ticket.circuit.encode(errors="replace"))
        return {"breaker": state, "circuit": digest.hexdigest()}

    def _shown(self, ticket: Ticket, document: dict[str, Any]) -> dict[str, Any]:
        paths = [path for path in ticket.gate.tool.audit_show if path.root in document]
        return {str(path): plain_or_none(path.read(document)) for path in paths}

    def _about(
        self, ticket: Ticket, code: str, attempt: int, since: float, error: BaseException | None
    ) -> dict[str, Any]:
        fields: dict[str, Any] = (ticket.logged or self._naming(ticket)).copy()
        fields["time"] = _time_text(self._clock())
        fields["code"] = code
        fields["attempt"] = attempt
        fields["latency_ms"] = round((perf_counter() - since) * 1e6) / 1000
        return fields | _origin(error) if error else fields

    def _naming(self, ticket: Ticket) -> dict[str, Any]:
        call, caller = ticket.call, ticket.caller
        digest = self._digest.copy()
        digest.update((caller.tenant_key + ticket.digest).encode())
        ticket.logged = fields = {
            "time": None,
            "v": FORMAT,
            "tenant": caller.tenant,
            "caller": caller.id,
            "session": None if call.session is None else str(call.session),
            "tool": _text(call.name) if isinstance(call.name, str) else None,
            "call_id": _text(call.id),
            "run_id": ticket.id,
            "args_digest": digest.hexdigest(),
            "code": None,
            "rule": None,
            "attempt": 0,
            "latency_ms": None,
            "policy": ticket.book.policy.digest,
        }
        return fields
