"""Runs policy tests on a stopped clock. No handler runs: each step says how its call ends."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

from msgspec import Struct

from callgate.calls import Verdict
from callgate.errors import ApprovalError, EffectError, Source
from callgate.review.sandbox import Sandbox
from callgate.review.testing.suite import (
    HANDLER_ERRORS,
    Answer,
    CallStep,
    PolicyTest,
    Release,
    Resolve,
    Step,
    Suite,
    Wait,
)
from callgate.runtime.decision import Decision
from callgate.state.plan import Store

type Observer = Callable[[CallStep, Decision], None]

_START = 1_800_000_000.0  # any fixed moment will do


class Failure(Struct, frozen=True):
    source: Source
    expected: str
    actual: str
    verdicts: Sequence[Verdict] = ()


def run_suite(
    suite: Suite,
    *,
    new_store: Callable[[], str | Store] = lambda: "memory://",
    observe: Observer | None = None,
) -> Iterator[tuple[PolicyTest, Failure | None]]:
    """Each test, with its first failure if it has one.

    `new_store` gives an empty store, or its URL, for each test; a URL is opened on the stopped clock.
    `observe` sees each decision before it is settled.
    """
    sandbox = Sandbox(suite.policy)
    for test in suite.tests:
        run = _Run(sandbox, new_store(), observe)
        with closing(run.engine):
            failure = next(filter(None, map(run.take, test.steps)), None)
            run.release()
        yield test, failure


class _Run:
    """One test in progress."""

    def __init__(self, sandbox: Sandbox, store: str | Store, observe: Observer | None) -> None:
        self.sandbox = sandbox
        self.observe = observe
        self.now = _START
        self.engine = sandbox.engine.fresh(clock=lambda: self.now, store=store)
        self.held: list[tuple[Decision, Any]] = []
        self.last_approval: str | None = None

    def take(self, step: Step) -> Failure | None:
        match step:
            case CallStep():
                return next(filter(None, (self.call(step, turn + 1) for turn in range(step.times))), None)
            case Answer():
                return self.answer(step)
            case Resolve():
                return self.resolve(step)
            case Wait():
                self.now += step.seconds
            case Release():
                self.release()
        return None

    def call(self, step: CallStep, turn: int) -> Failure | None:
        self.sandbox.answer(step.checks)
        decision = self.engine.evaluate(step.call, step.caller)
        self.last_approval = decision.approval_id or self.last_approval
        if self.observe:
            self.observe(step, decision)
        code, message = self.settle(step, decision)

        if name := self.sandbox.unanswered:
            expected = f"an answer from the Python check {name!r}"
            actual = f"it is not installed; add `checks: {{{name}: true}}`, or false, to this step"
        elif code != step.expect:
            expected, actual = step.expect, f"{code}: {message}" if message else code
        elif step.rule is not None and step.rule != decision.rule:
            expected, actual = f"rule {step.rule}", f"rule {decision.rule}" if decision.rule else "no rule"
        elif step.received is not None and not decision.allowed:
            expected, actual = f"received {_typed(step.received)}", "the handler did not run"
        elif step.received is not None and _typed(step.received) != _typed(decision.arguments):
            expected, actual = f"received {_typed(step.received)}", f"received {_typed(decision.arguments)}"
        else:
            return None
        if step.times > 1:
            expected += f" (call {turn} of {step.times})"
        return Failure(step.source, expected, actual, decision.verdicts)

    def settle(self, step: CallStep, decision: Decision) -> tuple[str, str]:
        """End the call as the step says, and give its code and message."""
        if not decision.allowed:
            return decision.code, decision.message
        if step.handler == "hold":
            self.held.append((decision, step.returns))
            return decision.code, decision.message
        if step.handler == "ok":
            result = decision.succeed(step.returns)
        else:
            result = decision.fail(HANDLER_ERRORS[step.handler]("The test's handler failed."))
        return result.code, result.message

    def release(self) -> None:
        for decision, value in self.held:
            decision.succeed(value)
        self.held.clear()

    def answer(self, step: Answer) -> Failure | None:
        if (approval := self.last_approval) is None:
            return Failure(step.source, "a request for approval", "no call in this test has asked for one")
        act = self.engine.approvals.approve if step.approve else self.engine.approvals.deny
        return _attempt(step, lambda: act(approval, by=step.by))

    def resolve(self, step: Resolve) -> Failure | None:
        if not (unknown := self.engine.effects.unknown()):
            return Failure(step.source, "a side effect of unknown outcome", "there is none")
        return _attempt(step, lambda: self.engine.effects.resolve(unknown[-1].id, happened=step.happened))


def _attempt(step: Answer | Resolve, act: Callable[[], object]) -> Failure | None:
    try:
        act()
    except (ApprovalError, EffectError) as error:
        return None if step.expect == "refused" else Failure(step.source, "ok", f"refused: {error}")
    return None if step.expect == "ok" else Failure(step.source, "refused", "ok")


def _typed(value: Any) -> str:
    """Text that tells 1, 1.0 and true apart, as == does not."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
