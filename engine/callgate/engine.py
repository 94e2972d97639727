"""The facade that hosts call."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from time import perf_counter
from typing import Any, Self, overload

from msgspec import Struct

from callgate.admission.limit_origins import assume_origins, load_origins
from callgate.admission.rulebook import Rulebook
from callgate.admission.session import end_session
from callgate.admission.ticket import Errand, Ticket
from callgate.audit.keys import digest_key
from callgate.audit.log import AuditLog, Observer
from callgate.calls import Call, Caller, Result
from callgate.checks.chain import MAX_DEPTH, MAX_SIZE
from callgate.checks.python import Check
from callgate.errors import PolicyError, Problem, StoreError, UnnamedStoreError
from callgate.policy.model import Policy
from callgate.runtime import batches
from callgate.runtime.attempt import Handler
from callgate.runtime.decision import Decision, PendingDecision
from callgate.runtime.desks import Approvals, Effects
from callgate.runtime.driver import Driver
from callgate.runtime.listings import index_old_records
from callgate.runtime.run import Run
from callgate.runtime.waiting import Awaiting, Blocking, Waiting, run_blocking
from callgate.state.plan import Clock, Store, ids
from callgate.state.urls import open_store
lazy from callgate.policy.loader import load_policy  # YAML and its grammar are slow to import

_DEEPEST = 190  # the JSON parser's own limit is a little past this
_THREADED, _INLINE, _AWAITING = Blocking(inline=False), Blocking(inline=True), Awaiting()

type Handlers = Handler | Mapping[str, Handler] | None


class ToolDefinition(Struct, frozen=True):
    """What a model is told about a tool."""

    name: str
    description: str
    schema: dict[str, Any]
    retry: str


class Engine:
    """Judges tool calls against a policy. One engine serves any number of threads and event loops."""

    def __init__(
        self,
        policy: Policy,
        *,
        store: str | Store | None = None,
        audit: Any = None,
        checks: Mapping[str, Check] | None = None,
        clock: Clock | None = None,
        max_size: int = MAX_SIZE,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        if max_size < 2 or not 1 <= max_depth <= _DEEPEST:
            raise ValueError(f"max_size must be at least 2 bytes, and max_depth from 1 to {_DEEPEST}")
        if not isinstance(store, str | Store | None):
            raise TypeError('store takes a URL, such as "sqlite:///callgate.db"')
        store = store or os.environ.get("CALLGATE_STORE")
        self._store_is_named = bool(store)
        self._handlers: dict[str, Handler] = {}
        self._path: str | None = None
        self._checks, self._sizes = dict(checks or {}), (max_size, max_depth)
        self._book = self._compile(policy, clock or time.time)
        self._connect(store or "memory://", audit, clock)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Reads a policy file or folder. Raises `PolicyError`, with every problem in it.

        - `store`: `memory://`, `sqlite:///PATH` or `redis://...`; by default `CALLGATE_STORE`.
        - `audit`: a JSON Lines path or a structlog logger; by default the `callgate.audit` logger.
        - `checks`: Python checks by name.
        - `clock`: a function that returns seconds, for tests.
        - `max_size`, `max_depth`: the largest arguments, in bytes and levels.
        """
        engine = cls(load_policy(path), **options)
        engine._path = os.path.abspath(path)  # noqa: PTH100 - a link must be followed afresh at each reload
        return engine

    def _compile(self, policy: Policy, clock: Clock) -> Rulebook:
        book = Rulebook(policy, self._checks, clock, *self._sizes)
        for gate in () if self._store_is_named else book.gates.values():
            if gate.needs_named_store:
                cause = (
                    f"{gate.tool.name} keeps state that must not be forgotten, so name a store: pass "
                    'store="sqlite:///callgate.db", "redis://..." or "memory://", or set CALLGATE_STORE'
                )
                raise UnnamedStoreError([Problem(gate.tool.source, cause)])
        return book

    def _connect(self, store: str | Store, audit: Any, clock: Clock | None) -> None:
        opened = store if isinstance(store, Store) else open_store(store, clock)
        key = os.environ.get("CALLGATE_AUDIT_KEY") or digest_key(opened, wanted=audit is not False)
        self._audit = AuditLog(audit, self._book.clock, key.encode())
        self._driver = Driver(opened, self._audit, self._book.clock)
        try:
            self._prepare_store(self._book)
        except StoreError:
            if opened is not store:
                opened.close()
            raise
        self.approvals = Approvals(self._driver)
        self.effects = Effects(self._driver)

    def _prepare_store(self, book: Rulebook) -> None:
        """Raises `StoreError` if the store is unfit for the policy, but not if it is only down."""
        driver, errand = self._driver, Errand()
        if any(gate.needs_durability for gate in book.gates.values()):
            driver.store.require_durability()
        book.limit_origins = assume_origins(book.policy)
        with suppress(StoreError):
            driver.drive(load_origins(errand, book.policy, book.limit_origins, book.clock()), errand)
            index_old_records(driver)

    def fresh(self, *, store: str | Store = "memory://", clock: Clock | None = None) -> Self:
        """Another engine on the same compiled policy, with its own state and no audit log."""
        other = copy(self)
        other._book = copy(self._book)
        other._book.clock = clock or time.time
        other._connect(store, False, clock)
        return other

    @property
    def policy(self) -> Policy:
        return self._book.policy

    def evaluate(self, call: Call, caller: Caller) -> Decision:
        """Judges a call and, if it is allowed, takes what it needs. It never raises for a bad call."""
        driver, ticket = self._driver, Ticket(ids.new(), call, caller, self._book)
        began = perf_counter() if driver.audit.enabled() else None
        driver.admit(ticket)
        if began is None:
            return Decision(ticket, driver, False)
        driver.audit.decision(ticket, began)
        return Decision(ticket, driver, True)

    def aevaluate(self, call: Call, caller: Caller) -> PendingDecision:
        """`evaluate`, for `async with` or `await`."""
        return PendingDecision(self._aevaluate(Ticket(ids.new(), call, caller, self._book)))

    async def _aevaluate(self, ticket: Ticket) -> Decision:
        began = perf_counter()
        await self._driver.aadmit(ticket)
        if is_audited := self._audit.enabled() and not ticket.preview:
            self._audit.decision(ticket, began)
        return Decision(ticket, self._driver, is_audited, on_loop=True)

    def preview(self, call: Call, caller: Caller) -> Decision:
        """What `evaluate` would say now. It spends, stores and logs nothing."""
        ticket = Ticket(ids.new(), call, caller, self._book, preview=True)
        self._driver.admit(ticket)
        return Decision(ticket, self._driver, False)

    async def apreview(self, call: Call, caller: Caller) -> Decision:
        return await self._aevaluate(Ticket(ids.new(), call, caller, self._book, preview=True))

    @overload
    def handler[F: Handler](self, function_or_name: str) -> Callable[[F], F]: ...
    @overload
    def handler[F: Handler](self, function_or_name: F) -> F: ...
    def handler(self, function_or_name: Any) -> Any:
        """Registers a tool's handler: `@engine.handler`, or `@engine.handler("name")`."""

        def register(function: Handler) -> Handler:
            name = function_or_name if isinstance(function_or_name, str) else function.__name__
            self._handlers[name] = function
            return function

        return register if isinstance(function_or_name, str) else register(function_or_name)

    def run(self, call: Call, caller: Caller, handler: Handlers = None, *, inline: bool = False) -> Result:
        """Judges a call and runs its handler, within the tool's timeout and retries.

        `handler` is a function, a mapping from tool names to functions, or None for the registered one.
        With `inline`, a sync handler stays on this thread, and must watch `current()` for its deadline.
        """
        return run_blocking(self._run(call, caller, handler, _INLINE if inline else _THREADED).answer())

    async def arun(self, call: Call, caller: Caller, handler: Handlers = None) -> Result:
        return await self._run(call, caller, handler, _AWAITING).answer()

    def run_all(self, calls: Iterable[Call], caller: Caller, handler: Handlers = None) -> list[Result]:
        """Judges the calls in order, runs them side by side, and returns their results in order."""
        return batches.run_all([self._run(call, caller, handler, _THREADED) for call in calls])

    async def arun_all(self, calls: Iterable[Call], caller: Caller, handler: Handlers = None) -> list[Result]:
        return await batches.arun_all([self._run(call, caller, handler, _AWAITING) for call in calls])

    def _run(self, call: Call, caller: Caller, handler: Handlers, waiting: Waiting) -> Run:
        if not callable(handler):
            named = self._handlers if handler is None else handler
            handler = named.get(call.name) if isinstance(call.name, str) else None
        return Run(self._driver, waiting, Ticket(ids.new(), call, caller, self._book), handler)

    def tools(self, caller: Caller) -> list[ToolDefinition]:
        """The tools that this caller's roles allow, in the policy's order."""
        allowlist = self._book.allowlist
        chains = allowlist.usable(allowlist.standing(caller.roles))
        return [
            ToolDefinition(c.tool.name, c.tool.description, c.shown_schema(), c.tool.retry.kind)
            for c in chains
        ]

    def may_use(self, name: str, caller: Caller) -> bool:
        """Whether `tools(caller)` lists this name."""
        gate = self._book.gates.get(name)
        return gate is not None and self.has_role(gate.roles, caller)

    def has_role(self, roles: Iterable[str], caller: Caller) -> bool:
        """Whether the caller has one of these roles, or a role that includes one. `"*"` is anyone."""
        return not self._book.allowlist.standing(caller.roles).lacks_all(roles)

    def observe(self, observer: Observer) -> None:
        self._audit.observe(observer)

    def end_session(self, session: str | None, caller: Caller) -> None:
        """Forgets the session's marks, remembered values and counts."""
        self._driver.apply(end_session(caller, session))

    def reload(self) -> None:
        """Reads the policy again. If it is bad, raises `PolicyError` and keeps the old one."""
        if self._path is None:
            raise RuntimeError("only an engine made by Engine.load can be reloaded")
        old = self._book
        before = old.policy.digest
        try:
            book = self._compile(load_policy(self._path), old.clock)
        except PolicyError as error:
            places = [str(problem.source) for problem in error.problems]
            self._audit.event("reload", {"code": "invalid_policy", "policy": before, "problems": places})
            raise
        self._prepare_store(book)
        self._book = old.successor = book
        self._audit.event("reload", {"code": "ok", "policy": self.policy.digest, "previous": before})

    def close(self) -> None:
        """Finishes pending settlements, writes out the audit log and lets go of the store."""
        self._driver.finish()
        self._audit.flush()
        self._driver.store.close()
