"""A call from admission, through its handler's attempts, to its answer."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from time import perf_counter

from msgspec.json import decode
from msgspec.structs import replace

from callgate.admission import outcomes
from callgate.admission.slots import claim_spare
from callgate.admission.ticket import ABANDONED, STILL_RUNNING, UNSTARTED, Settlement, Ticket
from callgate.calls import Result
from callgate.errors import ToolError, TransientError
from callgate.plain import to_json
from callgate.runtime import workers
from callgate.runtime.attempt import Attempt, Handler, Running
from callgate.runtime.driver import Driver
from callgate.runtime.executor import is_small
from callgate.runtime.leases import Lease
from callgate.runtime.waiting import Waiting
from callgate.state.plan import UNLIMITED, ids

_POLL = 0.025  # for a slot that lapses, or that another process frees
_UNWIND = 0.025  # for a cancelled task to run its `finally` blocks before the answer
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 2.0
_WAITING_SHARE = 0.8  # of the time left, for a wait that a backend asks for; the retry needs the rest
_MIN_OUTPUT_SECONDS = 0.25  # for redacting a result that came just before the timeout
_INLINE_EXITS = (KeyboardInterrupt, SystemExit)
_A_UNIX_TIME = 1e9  # a deadline below this is a number of seconds


def _seconds_left(ticket: Ticket) -> float:
    deadline = ticket.call.deadline
    if deadline is None:
        return UNLIMITED
    if isinstance(deadline, timedelta):
        seconds = deadline.total_seconds()
    else:
        seconds = deadline.timestamp() if isinstance(deadline, datetime) else float(deadline)
    left: float = seconds - ticket.book.clock() if seconds >= _A_UNIX_TIME else seconds
    return left if left > 0 else 0


def _may_retry(error: BaseException | None) -> bool:
    return isinstance(error, TransientError | ConnectionError | TimeoutError) and not isinstance(
        error, ToolError
    )


class Run:
    _attempt: Attempt | None = None  # the latest, while it holds the ticket's own slot
    _lease: Lease
    _attempts = 0
    _in_doubt = False  # an earlier attempt may have changed state

    def __init__(self, driver: Driver, waiting: Waiting, ticket: Ticket, handler: Handler | None) -> None:
        self._driver, self._waiting, self._ticket, self._handler = driver, waiting, ticket, handler
        ticket.grace = driver.leases.get_grace()
        ticket.queued = driver.lines.is_behind_others
        self._ends = UNLIMITED if ticket.call.deadline is None else perf_counter() + _seconds_left(ticket)

    async def answer(self, in_line: Callable[[], None] | None = None) -> Result:
        """`in_line` is called once the call has been judged and has its place."""
        driver, ticket = self._driver, self._ticket
        began = perf_counter()
        ends = self._ends
        await self._waiting.admit(driver, ticket)
        if ticket.refusal and ticket.refusal.code == "concurrency_limit":
            try:
                await self._queue(min(ends, began + ticket.gate.tool.concurrency.wait), in_line)
            except BaseException:
                if driver.audit.enabled() and ticket.refusal:
                    driver.audit.decision(ticket, began)
                raise
        if in_line:
            in_line()
        if driver.audit.enabled():
            driver.audit.decision(ticket, began)
        if ticket.refusal:
            return outcomes.refused(ticket.refusal)

        try:
            self._lease = driver.leases.add(ticket)
            trying = self._try_observed if driver.audit.observers else self._try
            result, settlement = await trying(min(ends, ticket.started + ticket.timeout))
        except BaseException as cancellation:
            await self._abandon(cancellation)
            raise
        straggler = self._attempt
        if straggler:
            self._mark_overrun()
            settlement.ending = replace(settlement.ending, running=True)
        else:
            driver.leases.remove(ticket)
        if driver.audit.enabled():
            driver.audit.outcome(ticket, result)
        try:
            await self._waiting.settle(driver, settlement)
        finally:
            if straggler:
                straggler.when_done(lambda: self._finished_late(straggler))
        # On the host's own thread, SystemExit may well come from its handler of SIGTERM.
        if result.error and isinstance(
            result.error, _INLINE_EXITS if self._waiting.inline else KeyboardInterrupt
        ):
            raise result.error
        return result

    def interrupt(self) -> None:
        """From another thread: nobody will read the answer, so a running side effect's outcome is unknown."""
        if (attempt := self._attempt) and not attempt.done:
            attempt.stop()
            self._mark_overrun()
            self._driver.settle(Settlement(self._ticket.id, self._ticket, STILL_RUNNING))

    def _mark_overrun(self) -> None:
        self._ticket.overran = True
        self._driver.leases.add(self._ticket)

    async def _queue(self, until: float, in_line: Callable[[], None] | None) -> None:
        lines, ticket = self._driver.lines, self._ticket
        address, signal = ticket.slot[1:3], self._waiting.signal()
        if until <= perf_counter() or not lines.join(ticket, address, signal.set, until):
            return
        try:
            if in_line:
                in_line()
            while (left := until - perf_counter()) > 0:
                if not lines.is_behind_others(ticket, address):
                    await self._waiting.admit(self._driver, ticket)
                    if ticket.refusal is None or ticket.refusal.code != "concurrency_limit":
                        return
                    left = min(left, _POLL)
                await signal.wait(left)
        finally:
            lines.leave(ticket, address)

    async def _try_observed(self, ends: float) -> tuple[Result, Settlement]:
        with self._driver.audit.running(self._ticket.id):
            return await self._try(ends)

    async def _try(self, ends: float) -> tuple[Result, Settlement]:
        ticket, handler = self._ticket, self._handler
        if handler is None:
            return outcomes.unstarted(ticket, LookupError(f"{ticket.gate.tool.name} has no handler"))
        if ends <= perf_counter():
            return outcomes.unstarted(ticket, TimeoutError("the deadline passed before the handler started"))
        tool, arguments = ticket.gate.tool, ticket.arguments
        retry = tool.retry
        if tool.side_effecting:
            await self._waiting.pause()
        as_judged = to_json(arguments) if retry.attempts > 1 else b""  # an attempt may change its arguments
        while True:
            attempt_ends = (
                min(ends, perf_counter() + retry.attempt_timeout) if retry.attempt_timeout else ends
            )
            self._attempts += 1
            attempt = self._attempt = self._lease.attempt = Attempt(
                handler, arguments, Running(ticket, self._attempts, attempt_ends)
            )
            await self._waiting.start(attempt)
            if not attempt.done:
                await self._wait_for(attempt, attempt_ends - perf_counter())

            # An inline side effect that has returned has happened, and its host was waiting anyway.
            if attempt.done and (not attempt.overran or (self._waiting.inline and tool.side_effecting)):
                if attempt.error is None or isinstance(attempt.error, ToolError):
                    if self._waiting.inline or not self._has_large_output(attempt):
                        outcome = self._outcome(attempt)
                    else:
                        outcome = await self._process_large_result(attempt, ends)
                    if self._in_doubt and attempt.error and retry.kind == "idempotent":
                        outcome[1].ending = replace(outcome[1].ending, happened=None)
                    self._attempt = None
                    return outcome
                self._attempt = None
                if not attempt.started and self._attempts == 1:
                    return outcomes.unstarted(ticket, attempt.error)
                error = attempt.error
            else:
                await self._stop(attempt)
                error = TimeoutError("the handler ran past its time")
                if not attempt.started and self._attempts == 1:  # and now that it is stopped, it never will
                    self._attempt = None
                    return outcomes.unstarted(ticket, error)
                if attempt.done and attempt.started and isinstance(attempt.error, asyncio.CancelledError):
                    self._attempt = None
                elif attempt.done and isinstance(attempt.error, _INLINE_EXITS):
                    self._attempt, error = None, attempt.error

            result, settlement = outcomes.failed(ticket, error, self._attempts)
            if self._in_doubt and retry.kind == "idempotent":
                settlement.ending = replace(settlement.ending, happened=None)
            self._in_doubt = settlement.ending.happened is None
            is_last = self._attempts >= retry.attempts or not _may_retry(error)
            if is_last or not await self._back_off(ends, outcomes.asked_wait(error) or 0):
                return result, settlement
            if self._driver.audit.enabled():
                code = "timeout" if isinstance(error, TimeoutError) else "tool_unavailable"
                self._driver.audit.outcome(ticket, replace(result, code=code), "retry")
            arguments = decode(as_judged)

    def _has_large_output(self, attempt: Attempt) -> bool:
        gate = self._ticket.gate
        if not (gate.output or gate.remembers):
            return False
        return not is_small(attempt.error.args if attempt.error else attempt.value)

    async def _process_large_result(self, attempt: Attempt, ends: float) -> tuple[Result, Settlement]:
        """Redact on a worker thread, so that it blocks no event loop and the answer is on time."""
        signal, finished = self._waiting.signal(), []
        try:
            workers.submit(lambda: finished.append(self._outcome(attempt)), signal.set)
        except RuntimeError:  # no thread can be started
            return self._outcome(attempt)
        await signal.wait(max(ends - perf_counter(), _MIN_OUTPUT_SECONDS))
        if finished:
            return finished[0]
        if attempt.error:
            return outcomes.failed(self._ticket, ToolError(), self._attempts)  # without its text
        error = TimeoutError("the timeout passed while the result was being redacted")
        return outcomes.withhold_result(self._ticket, error, self._attempts)

    async def _wait_for(self, attempt: Attempt, seconds: float) -> None:
        signal = self._waiting.signal()
        attempt.when_done(signal.set)
        await signal.wait(seconds)

    async def _stop(self, attempt: Attempt) -> None:
        attempt.stop()
        if attempt.interrupt and not attempt.done:
            await self._wait_for(attempt, _UNWIND)

    async def _back_off(self, ends: float, at_least: float) -> bool:
        """Waits until the next attempt may start. False if time runs out first."""
        longest = min(_FIRST_BACKOFF * 2 ** min(self._attempts - 1, 10), _LONGEST_BACKOFF)
        left = ends - perf_counter()
        if at_least > left * _WAITING_SHARE:
            return False
        pause = max(at_least, min(longest, left / 4) * random.uniform(0.5, 1))
        while pause > 0:
            await self._waiting.sleep(pause)
            if perf_counter() >= ends:
                break
            if self._attempt is None or self._attempt.done or await self._move_aside(self._attempt):
                self._attempt = None
                return True
            pause = min(_POLL, ends - perf_counter())
        return False

    async def _move_aside(self, straggler: Attempt) -> bool:
        """An attempt that will not stop is still load on the backend, so a retry needs it to have a slot."""
        driver = self._driver
        spare = replace(self._ticket, id=ids.new(), spare=True, overran=True, started=perf_counter())

        def release() -> None:
            driver.leases.remove(spare)
            driver.settle_soon(Settlement(spare.id, spare, ABANDONED))
            error = straggler.error  # not through `_outcome`, which would remember a result that nobody read
            code = "ok" if error is None else outcomes.failed(spare, error, 0)[0].code
            self._audit_late(straggler, Result(not error, code, "", None, error, straggler.running.attempt))

        try:
            taken = await self._waiting.drive(driver, claim_spare(spare), spare) is None
        except Exception:
            taken = False
        if taken:
            driver.leases.add(spare).attempt = straggler
            straggler.when_done(release)
        return taken

    async def _abandon(self, cancellation: BaseException) -> None:
        """Nobody wants the answer any more."""
        driver, ticket, attempt = self._driver, self._ticket, self._attempt
        try:
            if attempt:
                await self._stop(attempt)
        finally:
            if driver.audit.enabled():
                result = Result(False, "cancelled", "", None, cancellation, self._attempts)
                driver.audit.outcome(ticket, result)
            if attempt and (attempt.started or self._attempts > 1):
                self._mark_overrun()
                driver.settle_soon(Settlement(ticket.id, ticket, STILL_RUNNING))
                attempt.when_done(lambda: self._finished_late(attempt))
            else:
                driver.leases.remove(ticket)
                driver.settle_soon(
                    Settlement(ticket.id, ticket, ABANDONED if self._attempts and not attempt else UNSTARTED)
                )

    def _outcome(self, attempt: Attempt) -> tuple[Result, Settlement]:
        if attempt.error is None:
            return outcomes.succeeded(self._ticket, attempt.value, attempt.running.attempt)
        return outcomes.failed(self._ticket, attempt.error, attempt.running.attempt)

    def _audit_late(self, attempt: Attempt, result: Result) -> None:
        if self._driver.audit.enabled() and not isinstance(attempt.error, asyncio.CancelledError):
            self._driver.audit.outcome(self._ticket, result, late=True)

    def _finished_late(self, attempt: Attempt) -> None:
        if self._has_large_output(attempt):  # this may be a loop's thread
            with suppress(RuntimeError):
                return workers.submit(lambda: self._settle_late(attempt))
        return self._settle_late(attempt)

    def _settle_late(self, attempt: Attempt) -> None:
        driver, ticket = self._driver, self._ticket
        result, settlement = self._outcome(attempt)
        ending = replace(settlement.ending, healthy=None)  # the breaker has heard about this call
        if not attempt.started and self._attempts == 1:
            ending = UNSTARTED
        elif not ticket.gate.tool.side_effecting and not (ending.happened and ticket.gate.progress):
            ending = ABANDONED  # nobody will read it, and the model was told that it timed out
        settlement.ending = ending
        driver.leases.remove(ticket)
        driver.settle_soon(settlement)
        self._audit_late(attempt, result)
