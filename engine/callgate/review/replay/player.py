"""Puts recorded calls through a policy, filling in what the record does not say."""

import json
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from callgate.admission.ticket import NO_RESULT
from callgate.calls import Call, Caller
from callgate.engine import Engine
from callgate.errors import ApprovalError, ToolError
from callgate.policy.model import Policy, Tool
from callgate.policy.reads import paths_read
from callgate.review.replay.records import Recorded
from callgate.review.roles import roles_named
from callgate.review.sandbox import Sandbox
from callgate.runtime.decision import Decision

MOST_OPEN = 10_000  # sessions without times whose state is kept
_REACH = {"approval_required": 1, "replayed": 2, "fallback": 2, "ok": 3}


class Answer(Struct, frozen=True):
    code: str
    rule: str | None = None
    source: str | None = None

    @property
    def reach(self) -> int:
        """How far the call got: refused, left to a person, answered without running, or run."""
        return _REACH.get(self.code, 0)


OK = Answer("ok")


def _attributes_read(tool: Tool) -> set[str]:
    read = {str(p.steps[1]) for p in paths_read(tool) if p.root == "caller" and len(p.steps) > 1}
    return read - {"id", "tenant", "roles"}


class Replayer:
    """`assumed` counts the calls for which each kind of gap had to be filled."""

    def __init__(self, policy: Policy, roles: Sequence[str] | None, tenant: str | None) -> None:
        self.assumed: Counter[str] = Counter()
        self._tools, self._roles, self._tenant = policy.tools, roles, tenant
        self._every_role = sorted(roles_named(policy))
        self._attributes = {name: _attributes_read(tool) for name, tool in policy.tools.items()}
        self._shadowing = {
            name
            for name, tool in policy.tools.items()
            if any(rule.shadow for rule in tool.rules) or any(limit.shadow for limit in tool.limits)
        }
        sandbox = Sandbox(policy)
        sandbox.answer(dict.fromkeys(sandbox.checks, True))
        self._now: float | None = None
        self._timed = sandbox.engine.fresh(clock=lambda: self._now or 0)
        self._untimed: OrderedDict[Hashable, Engine] = OrderedDict()
        self._conversation: int | None = None
        self._unnamed: set[tuple[str, Caller]] = set()  # sessions that end with this conversation

    def play(self, recorded: Recorded) -> tuple[Answer, list[Answer]]:
        """The call's answer, and what fired in shadow mode."""
        if recorded.kind == "unsupported":
            return Answer("cannot_judge"), []
        setting = recorded.setting
        if setting.conversation != self._conversation:
            self._end_conversation()
            self._conversation = setting.conversation
        # With no id, the engine would record no calls and remember no values.
        session = setting.session or f"conversation {setting.conversation}"
        caller = self._caller(recorded, session)
        if not setting.session and setting.conversation is None:
            self.assumed["session"] += 1
        elif not setting.session:
            self._unnamed.add((session, caller))

        engine = self._engine(setting.time, session, caller)
        key, marks = recorded.idempotency_key, recorded.marks
        call = Call(recorded.name, recorded.arguments, session, idempotency_key=key, marks=marks)
        decision = engine.evaluate(call, caller)
        answer = OK if decision.allowed else Answer(decision.code, decision.rule, decision.source)
        shadowed = self._shadowed(decision) if recorded.name in self._shadowing else []
        if decision.code == "approval_required":
            decision = self._approved(engine, decision, call, caller)
        if decision.allowed:
            self._settle(decision, recorded)
        return answer, shadowed

    def _caller(self, recorded: Recorded, session: str) -> Caller:
        who = recorded.setting.who
        roles = self._roles if who.roles is None else who.roles
        if roles is None:
            roles = self._every_role
            self.assumed["roles"] += bool(roles)
        if not who.attrs.keys() >= self._attributes.get(recorded.name, set()):
            self.assumed["attrs"] += 1
        name = f"caller of {session}" if who.id is None else str(who.id)
        return Caller(name, roles, self._tenant if who.tenant is None else str(who.tenant), who.attrs)

    def _engine(self, time: float | None, session: str, caller: Caller) -> Engine:
        """Calls with times share state. Nothing relates the others, so each session has state of its own."""
        if time is not None:
            if self._now is not None and time < self._now:
                self.assumed["order"] += 1
            else:
                self._now = time
            return self._timed
        self.assumed["time"] += 1
        key = (caller.key, session)
        if key in self._untimed:
            self._untimed.move_to_end(key)
        else:
            self._untimed[key] = self._timed.fresh(clock=lambda: 0)
            if len(self._untimed) > MOST_OPEN:
                self._untimed.popitem(last=False)
                self.assumed["forgotten"] += 1
        return self._untimed[key]

    def _end_conversation(self) -> None:
        while self._unnamed:
            session, caller = self._unnamed.pop()
            self._untimed.pop((caller.key, session), None)
            self._timed.end_session(session, caller)

    def _shadowed(self, decision: Decision) -> list[Answer]:
        fired = (verdict for verdict in decision.verdicts if verdict.outcome == "shadow")
        return [Answer(v.detail, v.check.removeprefix("rule "), str(v.source)) for v in fired]

    def _approved(self, engine: Engine, asked: Decision, call: Call, caller: Caller) -> Decision:
        """The recorded conversation went on from this call having run, so the replay does too."""
        self.assumed["approval"] += 1
        for approver in (caller, Caller(f"approver of {caller.id}", self._every_role, caller.tenant)):
            with suppress(ApprovalError):  # it needs one of the two, or both
                engine.approvals.approve(asked.approval_id or "", by=approver)
        return engine.evaluate(call, caller)

    def _settle(self, decision: Decision, recorded: Recorded) -> None:
        tool = self._tools[recorded.name]
        self.assumed["checks"] += bool(tool.checks)
        if recorded.failed:
            decision.fail(ToolError())
        elif any(path.root == "result" for path in tool.remember.values()):
            self.assumed["result"] += recorded.result is NO_RESULT
            decision.succeed(_parsed(recorded.result))
        else:  # nothing reads it, so only whether there was one is kept
            decision.succeed(NO_RESULT if recorded.result is NO_RESULT else "")


def _parsed(result: Any) -> Any:
    """Most providers carry a handler's result as JSON text."""
    if isinstance(result, str):
        with suppress(ValueError, RecursionError):
            return json.loads(result)
    return result
