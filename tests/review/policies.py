"""Policies from plain data, and what their engines answer."""

import json

from callgate import Call, Caller, Engine
from callgate.policy.loader import load_policy

PROGRESS = {"ok": 2, "approval_required": 1}
ROLES = {"agent": {}, "boss": {"includes": ["agent"]}, "intern": {}}


def load(path, policy):
    path.write_text(json.dumps({"version": 1, **policy}))
    return load_policy(path)


def engine_for(policy):
    checks = {check.use: lambda *_, **__: True for tool in policy.tools.values() for check in tool.checks}
    return Engine(policy, store="memory://", checks=checks)


def assert_example_is_real(change, old, new):
    example = change.example
    call = Call(change.tool, json.dumps(example.arguments), marks=example.marks, session="example")
    caller = Caller(**example.caller)
    codes = [engine_for(policy).preview(call, caller).code for policy in (old, new)]
    assert codes == [example.before, example.after]
    gain = PROGRESS.get(example.after, 0) - PROGRESS.get(example.before, 0)
    assert gain > 0 if change.direction == "wider" else gain < 0
