"""Random histories of calls: a shared store answers as memory does, and limits match a naive count."""

import os
from fractions import Fraction
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from callgate import ApprovalError, Call, ToolError, TransientError
from support import ANN, BOB, MIA, ZED, Clock

EXAMPLES = int(os.environ.get("CALLGATE_EXAMPLES", 40))
RATE, SLOTS, BUDGET, TIMEOUT, MINUTE, WINDOW = 4, 2, 100, 10, 60, 600
POLICY = f"""
    session: {{max_calls: 15, every: 5m, max_failures: 2, idle: 2h}}
    tools:
      read:
        timeout: {TIMEOUT}s
        repeat: 2
        concurrency: {{max: {SLOTS}, per: all}}
        limits: [{{max: {RATE}, every: {MINUTE}s, per: tenant}}]
        breaker: {{failures: 2, cooldown: 30s}}
        marks: [tainted]
      pay:
        timeout: {TIMEOUT}s
        retry: {{class: side_effecting, unknown_for: 1h}}
        idempotency: {{key: [args.n], ttl: 30m}}
        limits: [{{max: {BUDGET}, sum: args.amount, every: {WINDOW}s, per: tenant}}]
        approvers: [manager]
        rules: [{{id: large, when: {{args.amount: {{gt: 60}}}}, then: approve}}]
      send:
        retry: idempotent
        repeat: {{max: 1, then: approve}}
        remember: {{first: args.n}}
        rules: [{{id: tainted, when: {{session.marks: {{has: tainted}}}}, then: deny}}]
"""

callers = st.sampled_from([ANN, ANN, BOB, ZED])
sessions = st.sampled_from([None, "s"])
endings = st.sampled_from(["ok", "ok", ToolError, TransientError, TimeoutError, ValueError])
amounts = st.sampled_from([49.9, 50.1, 0.1, 0, 70, 100.01])


def seen(result):
    return result.code, result.message, result.value, result.retry_after, bool(result.approval_id)


class Histories(RuleBasedStateMachine):
    def __init__(self, engine, url, codes):
        super().__init__()
        self.clock, self.codes = Clock(), codes
        self.engines = [engine.fresh(store=store, clock=self.clock) for store in ("memory://", url)]
        self.made, self.admitted, self.held = [], [], []

    def agreed(self, ask):
        in_memory, shared = map(ask, self.engines)
        assert shared == in_memory
        return shared

    @rule(
        tool=st.sampled_from(["pay", "read", "pay", "read", "send", "absent"]),
        calls=st.lists(st.tuples(st.integers(0, 3), amounts, st.none() | endings), min_size=1, max_size=4),
        session=sessions,
        caller=callers,
        rounds=st.integers(1, 2),
    )
    def call(self, tool, calls, session, caller, rounds):
        for n, amount, ending in calls * rounds:
            arguments = {"n": n, "amount": amount} if tool == "pay" else {"n": n}
            self.made.append((Call(tool, arguments, session), caller))
            self.evaluate(*self.made[-1], ending)

    @precondition(lambda self: self.made)
    @rule(back=st.integers(0, 5), ending=st.none() | endings)
    def call_again(self, back, ending):
        self.evaluate(*self.made[-1 - back % len(self.made)], ending)

    @rule(
        tool=st.sampled_from(["read", "pay"]),
        caller=callers,
        ending=st.sampled_from(["ok", None, TimeoutError]),
    )
    def press_on_the_limits(self, tool, caller, ending):
        self.call(tool, [(n, 25, ending) for n in range(RATE + 1)], "other", caller, rounds=2)

    def evaluate(self, call, caller, ending):
        foreseen = self.agreed(lambda engine: engine.preview(call, caller).code)
        decisions = {engine: engine.evaluate(call, caller) for engine in self.engines}
        code = self.agreed(lambda engine: decisions[engine].code)
        assert code == foreseen
        self.codes.add(code)
        self.check_limits(call, caller, code)
        if code != "ok":
            self.agreed(lambda engine: seen(decisions[engine].result))
            return
        run = SimpleNamespace(call=call, tenant=caller.tenant, at=self.clock.now, decisions=decisions)
        run.spent, run.resolved = True, False
        self.admitted.append(run)
        self.held.append(run)
        if ending:
            self.settle(-1, ending)

    def check_limits(self, call, caller, code):
        def lately(runs, seconds):
            return [run for run in runs if run.call.name == call.name and self.clock.now < run.at + seconds]

        ours = [run for run in self.admitted if run.tenant == caller.tenant]
        full = {}
        if call.name == "read":
            full["rate_limited"] = len(lately(ours, MINUTE)) >= RATE
            full["concurrency_limit"] = len(lately(self.held, TIMEOUT)) >= SLOTS
        elif call.name == "pay":
            counted = [call, *(run.call for run in lately(ours, WINDOW) if run.spent)]
            full["budget_exhausted"] = sum(Fraction(str(c.arguments["amount"])) for c in counted) > BUDGET
        assert full.get(code, True), "refused with room to spare"
        assert code != "ok" or not any(full.values()), "admitted past a limit"

    @precondition(lambda self: self.held)
    @rule(which=st.integers(0, 5), ending=endings)
    def settle(self, which, ending):
        run = self.held.pop(which % len(self.held))

        def end(engine):
            decision = run.decisions[engine]
            return seen(decision.succeed({"at": run.at}) if ending == "ok" else decision.fail(ending("no")))

        self.agreed(end)
        if ending in (ToolError, TransientError) and not run.resolved:
            run.spent = False

    @rule(seconds=st.sampled_from([0.5, 9.5, TIMEOUT, 30, MINUTE, WINDOW, 3600]))
    def wait(self, seconds):
        self.clock.now += seconds

    @precondition(lambda self: self.engines[0].approvals.pending())
    @rule(verb=st.sampled_from(["approve", "deny"]), by=st.sampled_from([MIA, ANN, ZED]), ending=endings)
    def answer(self, verb, by, ending):
        asked = self.engines[0].approvals.pending()[0]

        def attempt(engine):
            try:
                return getattr(engine.approvals, verb)(engine.approvals.pending()[0].id, by=by)
            except ApprovalError as error:
                return str(error)

        self.agreed(attempt)
        self.evaluate(asked.call, asked.caller, ending)

    @precondition(lambda self: self.engines[0].effects.unknown())
    @rule(happened=st.booleans())
    def resolve(self, happened):
        for engine in self.engines:
            effect = engine.effects.unknown()[0]
            engine.effects.resolve(effect.id, happened)
        run = [r for r in self.admitted if (r.tenant, r.call) == (effect.tenant, effect.call)][-1]
        run.spent, run.resolved = happened, True

    @rule(session=sessions, caller=callers)
    def end_session(self, session, caller):
        self.agreed(lambda engine: engine.end_session(session, caller))

    @invariant()
    def people_see_the_same_lists(self):
        self.agreed(lambda engine: [(a.call, a.caller, a.expires_at) for a in engine.approvals.pending()])
        self.agreed(lambda engine: [(e.call, e.caller, e.started_at) for e in engine.effects.unknown()])

    def teardown(self):
        for run in self.held:
            for decision in run.decisions.values():
                decision.succeed()
        for engine in self.engines:
            engine.close()


@pytest.mark.parametrize("store_kind", ["sqlite", "redis"])
def test_random_histories_get_the_same_answers(load, new_store_url):
    engine, codes = load(POLICY, store="memory://"), set()
    run_state_machine_as_test(
        lambda: Histories(engine, new_store_url(), codes),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=50),
    )
    assert codes >= {"rate_limited", "budget_exhausted", "concurrency_limit", "outcome_unknown", "replayed"}
