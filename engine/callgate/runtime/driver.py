"""Runs admission's flows against a store, from threads or from an event loop."""

import asyncio
import logging
import time
from functools import partial
from time import perf_counter
from typing import Any

from callgate.admission import breaker, flows
from callgate.admission.ticket import UNSTARTED, Errand, Exchange, Flow, Settlement, Ticket
from callgate.audit.log import AuditLog
from callgate.checks.python import BoundCheck
from callgate.checks.refusal import internal_error
from callgate.errors import StoreError
from callgate.forks import finish_at_exit
from callgate.runtime.backlog import Backlog
from callgate.runtime.checking import arun_check, run_check
from callgate.runtime.executor import FairExecutor, is_small
from callgate.runtime.leases import Leases
from callgate.runtime.lines import Lines
from callgate.state.plan import PATIENCE, Clock, Plan, Store


class _QueuedBehindFailureError(StoreError):
    may_have_applied = False


def _apply_plans(store: Store, flow: Flow, exchange: Exchange) -> BoundCheck | None:
    """Run `flow` until it ends, or yields a Python check, which is returned."""
    for request in flow:
        if not isinstance(request, list):
            return request
        exchange.reply = store.apply(request, exchange.id)
    return None


def _settle(store: Store, audit: AuditLog, lines: Lines, settlement: Settlement) -> None:
    _apply_plans(store, flows.settle(settlement), settlement)
    ticket = settlement.ticket
    if lines.waiting:
        lines.wake(ticket.slot[1:3])
    if ticket.circuit and (state := breaker.turned(settlement)):
        audit.breaker(ticket, state)


class Driver:
    def __init__(self, store: Store, audit: AuditLog, clock: Clock = time.time) -> None:
        self.store, self.audit = store, audit
        self.leases = Leases(store, clock)
        self.lines = Lines()
        # Not a method: with no reference cycle, a dropped engine is freed at once.
        self._settle = partial(_settle, store, audit, self.lines)
        self.backlog = Backlog(self._settle)
        self.has_warned = False
        self._executor = FairExecutor(store.max_concurrency)
        self._failed_at = 0.0  # when the store last failed an async caller
        # These two, since their threads keep them alive after the engine is dropped.
        finish_at_exit(self._executor)
        finish_at_exit(self.backlog)

    def finish(self) -> None:
        self._executor.finish()
        self.backlog.finish()

    def drive(self, flow: Flow, exchange: Exchange) -> Any:
        if self.backlog.fresh:
            self.backlog.flush()
        _apply_plans(self.store, flow, exchange)
        return exchange.reply

    def apply(self, plan: Plan) -> Any:
        """Apply one plan that belongs to no call, and return the store's reply."""
        return self.drive(iter([plan]), Errand())

    async def adrive(self, flow: Flow, ticket: Ticket) -> Any:
        return await self._executor.run(lambda: self.drive(flow, ticket), ticket.caller.tenant)

    async def aflush(self, ticket: Ticket) -> None:
        await self._executor.run(self.backlog.flush, ticket.caller.tenant)

    def admit(self, ticket: Ticket) -> None:
        """Never raises for a bad call, a broken check or a broken store."""
        flow = flows.preview(ticket) if ticket.preview else flows.admit(ticket)
        try:
            while check := self._advance_admission(flow, ticket):
                ticket.reply = run_check(check, ticket)
        except BaseException:
            self._undo(ticket)
            raise

    async def aadmit(self, ticket: Ticket) -> None:
        is_inline = not self.store.shared and is_small(ticket.call.arguments)
        flow = flows.preview(ticket) if ticket.preview else flows.admit(ticket)
        while check := (
            self._advance_admission(flow, ticket)
            if is_inline
            else await self._advance_on_thread(flow, ticket)
        ):
            ticket.reply = await arun_check(check, ticket)

    async def _advance_on_thread(self, flow: Flow, ticket: Ticket) -> BoundCheck | None:
        # Lets an enclosing `async with` block hand over the settlement that it holds.
        await asyncio.sleep(0)
        advance = partial(self._advance_admission, flow, ticket, perf_counter())
        key = (ticket.caller.id, ticket.call.name if isinstance(ticket.call.name, str) else None)
        # A plan that is on its way cannot be called back, so let it land and then undo it.
        return await self._executor.run(advance, ticket.caller.tenant, key, lambda: self._undo(ticket))

    def _advance_admission(self, flow: Flow, ticket: Ticket, queued_at: float = 0) -> BoundCheck | None:
        try:
            if queued_at:
                self._raise_if_store_is_down(queued_at)
            if self.backlog.fresh:
                self.backlog.flush()
            self.leases.renew_expired()
            check = _apply_plans(self.store, flow, ticket)
        except Exception as error:
            self._note_failure(error, queued_at)
            ticket.refusal = internal_error("store", error)
            if ticket.plan is not None and not ticket.preview and getattr(error, "may_have_applied", True):
                ticket.started = 0
                self.backlog.retry(Settlement(ticket.id, ticket, UNSTARTED))
            return None
        if check is None:
            ticket.started = perf_counter()
        return check

    def _raise_if_store_is_down(self, queued_at: float) -> None:
        """Otherwise each queued job would wait for the store's timeout in turn."""
        if self._failed_at > queued_at + PATIENCE / 4:
            raise _QueuedBehindFailureError(
                "the store did not answer the calls that were queued before this one"
            )

    def _note_failure(self, error: Exception, queued_at: float) -> None:
        if queued_at and isinstance(error, StoreError) and not isinstance(error, _QueuedBehindFailureError):
            self._failed_at = perf_counter()

    def _undo(self, ticket: Ticket) -> None:
        if ticket.plan is not None and ticket.refusal is None and not ticket.preview:
            self.backlog.add(Settlement(ticket.id, ticket, UNSTARTED))

    def settle_soon(self, settlement: Settlement) -> None:
        """For where nothing can be awaited, and I/O might block an event loop."""
        (self.backlog.add if self.store.shared or self.store.busy() else self.settle)(settlement)

    def settle(self, settlement: Settlement, queued_at: float = 0) -> None:
        """Raises only an interrupt: the handler has run, and the host must get its result."""
        try:
            if queued_at:
                self._raise_if_store_is_down(queued_at)
            self._settle(settlement)
        except Exception as error:
            self._note_failure(error, queued_at)
            logging.getLogger("callgate").warning(
                "settling failed and will be retried: %s", type(error).__qualname__
            )
            self.backlog.retry(settlement)
        except BaseException:
            self.backlog.add(settlement)
            raise

    async def asettle(self, settlement: Settlement) -> None:
        if self.store.shared:
            settle = partial(self.settle, settlement, perf_counter())
            await self._executor.run(settle, settlement.ticket.caller.tenant)
        else:
            self.settle(settlement)
