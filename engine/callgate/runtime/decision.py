"""The engine's answer to a call, for a host that runs handlers itself."""

import asyncio
import warnings
from collections.abc import Coroutine, Generator
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Self

from callgate.admission import outcomes
from callgate.admission.ticket import ABANDONED, DROPPED, NO_RESULT, Settlement, Ticket
from callgate.admission.verdicts import verdicts
from callgate.calls import Result, Verdict
from callgate.runtime.driver import Driver
from callgate.state.plan import ids

_DROPPED = """\
A decision for {tool} was dropped without being settled, so its outcome is not known and it counts as \
no success. To free its slot when the handler ends, and to record results, failures and session state, write:
    with engine.evaluate(call, caller) as decision:
        if decision.allowed:
            decision.succeed(handler(**decision.arguments))"""


class Decision:
    """Whether a call may run. An allowed one holds its claims until it is settled.

    Settle it with `succeed` or `fail`, or by leaving its `with` block. Only the first settlement counts.
    """

    __slots__ = (
        "__weakref__",
        "_driver",
        "_is_audited",
        "_later",
        "_observed",
        "_open",
        "_ticket",
        "allowed",
        "arguments",
        "code",
        "result",
    )

    allowed: bool
    code: str
    arguments: Any
    """The dict that the handler must get; None unless the call is allowed."""
    result: Result | None
    """A refusal, a replay or the outcome; None while an allowed call is unsettled."""

    def __init__(self, ticket: Ticket, driver: Driver, is_audited: bool, on_loop: bool = False) -> None:
        self._ticket = ticket
        self._driver = driver
        self._is_audited = is_audited
        self._observed: AbstractContextManager[None] | None = None
        # On an event loop a settlement must wait for a moment when I/O can be awaited.
        self._later: Any = driver.backlog.add if on_loop and driver.store.shared else None
        refusal = ticket.refusal
        if refusal is None:
            self.allowed = True
            self._open = not ticket.preview
            self.code = "ok"
            self.arguments = ticket.arguments
            self.result = None
        else:
            self.allowed = self._open = False
            self.code, self.arguments, self.result = refusal.code, None, outcomes.refused(refusal)

    def __bool__(self) -> bool:
        return self.allowed

    def __repr__(self) -> str:
        return f"Decision(allowed={self.allowed}, code={self.code!r}, message={self.message!r})"

    @property
    def message(self) -> str:
        """For the model: what was wrong and what to do next."""
        return self._ticket.refusal.message if self._ticket.refusal else ""

    @property
    def rule(self) -> str | None:
        return self._ticket.refusal.rule if self._ticket.refusal else None

    @property
    def source(self) -> str | None:
        """The `file:line` of what refused the call, or of the tool that allows it."""
        ticket = self._ticket
        source = ticket.refusal.source if ticket.refusal else ticket.gate.tool.source
        return str(source) if source else None

    @property
    def retry_after(self) -> float | None:
        return self._ticket.refusal.retry_after if self._ticket.refusal else None

    @property
    def approval_id(self) -> str | None:
        return self._ticket.refusal.approval_id if self._ticket.refusal else None

    @property
    def verdicts(self) -> list[Verdict]:
        """Each check of the chain, in order."""
        return verdicts(self._ticket)

    def succeed(self, value: Any = NO_RESULT) -> Result:
        if not self._open:
            return self._settled()
        self._open = False
        return self._settle(outcomes.succeeded(self._ticket, value, 1))

    def fail(self, error: BaseException) -> Result:
        if not self._open:
            return self._settled()
        self._open = False
        return self._settle(outcomes.failed(self._ticket, error, 1))

    def _settled(self) -> Result:
        if not self.allowed or self._ticket.preview:
            raise RuntimeError(
                "only an allowed call can be settled; check decision.allowed before running it"
            )
        return self.result or Result(True, "ok")

    def _settle(self, outcome: tuple[Result, Settlement], is_timed: bool = True) -> Result:
        self.result, settlement = outcome
        if self._later is None:
            self._driver.settle(settlement)
        else:
            self._later(settlement)
        if self._is_audited:
            untimed = {} if is_timed else {"latency_ms": None}
            self._driver.audit.outcome(self._ticket, self.result, "outcome", **untimed)
        return self.result

    def __enter__(self) -> Self:
        if self._is_audited and self._driver.audit.observers and self._open and self._observed is None:
            self._observed = self._driver.audit.running(self._ticket.id)
            self._observed.__enter__()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        if self._observed is not None:
            self._observed.__exit__(None, None, None)
            self._observed = None
        if self._open:
            if error is None:
                self.succeed()
            else:
                self.fail(error)

    async def __aenter__(self) -> Self:
        if self._open and self._driver.store.shared:
            self._later = _Held(self._driver)
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.__exit__(kind, error, trace)
        if isinstance(self._later, _Held):
            await self._later.finish(self._ticket)

    def __del__(self) -> None:
        if not self._open or not self._ticket.id.startswith(ids.prefix):  # a forked child has only a copy
            return
        driver, gate = self._driver, self._ticket.gate
        if self._later or driver.store.busy():  # the collector can run anywhere, inside the store too
            self._later = driver.backlog.add
        self._open = False
        # Its handler has probably not even started, so there is no latency to log.
        ticket = self._ticket
        # Past its timeout a side effect already reads as unknown, and only an outcome may end that.
        has_lapsed = ticket.effect and ticket.book.clock() >= ticket.effect["at"] + ticket.timeout
        settlement = Settlement(ticket.id, ticket, ABANDONED if has_lapsed else DROPPED)
        self._settle((Result(False, "dropped", attempts=1), settlement), is_timed=False)
        if gate.needs_settling and not driver.has_warned:
            driver.has_warned = True
            warnings.warn(_DROPPED.format(tool=gate.tool.name), RuntimeWarning, stacklevel=2)


class _Held:
    """Keeps a settlement for the end of an `async with` block, unless the block first waits for something."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._settlement: Settlement | None = None

    def __call__(self, settlement: Settlement) -> None:
        try:
            asyncio.get_running_loop().call_soon(self._hand_over)
        except RuntimeError:  # the handler's thread is settling it
            self._driver.backlog.add(settlement)
        else:
            self._settlement = settlement

    def _take(self) -> Settlement | None:
        settlement, self._settlement = self._settlement, None
        return settlement

    def _hand_over(self) -> None:
        if settlement := self._take():
            self._driver.backlog.add(settlement)

    async def finish(self, ticket: Ticket) -> None:
        if settlement := self._take():
            await self._driver.asettle(settlement)
        elif self._driver.backlog.fresh:
            await self._driver.aflush(ticket)


class PendingDecision(Coroutine[Any, Any, Decision]):
    """What `aevaluate` returns: await it, or use it in `async with`."""

    __slots__ = ("_decision", "_work")

    def __init__(self, work: Coroutine[Any, Any, Decision]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, Decision]:
        return self._work.__await__()

    def send(self, value: Any, /) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> Decision:
        self._decision = await self._work
        return await self._decision.__aenter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        await self._decision.__aexit__(kind, error, trace)
