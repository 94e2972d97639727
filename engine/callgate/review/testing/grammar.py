"""The keys of a file of policy tests."""

from callgate.policy.grammar import Grammar, key
from callgate.review.testing.suite import HANDLERS

MAX_TIMES = 100_000

CODES = [
    *("ok", "replayed", "fallback"),
    *("session_limit", "unknown_tool", "forbidden", "denied"),
    *("too_large", "malformed_arguments", "invalid_arguments"),
    *("idempotency_conflict", "in_progress", "outcome_unknown", "duplicate_call", "repeat_limit"),
    *("circuit_open", "rate_limited", "budget_exhausted", "concurrency_limit"),
    *("approval_required", "approval_denied"),
    *("tool_error", "tool_unavailable", "timeout", "internal_error"),
]

STEP_KINDS = ("call", "wait", "approve", "deny", "resolve", "release")
"""A step has exactly one of these keys, and is read as the section `KIND step`."""

_AS = key("string", "The caller; the first by default.")
_LAST = key("string", "Which one: last.", allowed=["last"])
_OUTCOME = key("string", "Either ok (the default) or refused.", allowed=["ok", "refused"])

GRAMMAR: Grammar = {
    "test file": {
        "policy": key("string dict", "A path, or a policy itself; this file's folder by default."),
        "callers": key(
            "dict",
            "Who calls, such as {sam: {roles: [support]}}.",
            values="caller",
            required=True,
            empty=False,
        ),
        "tests": key("list", "A list of {name, steps}.", items="test", required=True, empty=False),
    },
    "caller": {
        "roles": key("names", "The caller's roles."),
        "tenant": key("name", "The caller's tenant."),
        "attrs": key("dict", "What rules read as caller.NAME."),
    },
    "test": {
        "name": key("string", "What the test shows.", required=True),
        "steps": key("list", "What happens, in order.", required=True, empty=False),
    },
    "call step": {
        "call": key("string", "The tool."),
        "expect": key("string", "The code that the call must get.", allowed=CODES, required=True),
        "as": _AS,
        "args": key("dict string", "The arguments, or raw text.", nullable=True),
        "session": key("string", "The session's id. By default the test's own; empty for a call with none."),
        "id": key("string", "The provider's call id."),
        "key": key("string", "The host's idempotency key."),
        "marks": key("names", "Marks that the call puts on the session."),
        "rule": key("name", "The id of the rule that must decide."),
        "received": key("dict", "The arguments that the handler must get."),
        "returns": key("any", "What the handler returns.", nullable=True),
        "checks": key("dict", "Answers in place of Python checks.", values="boolean"),
        "times": key("integer", f"Use a number from 1 to {MAX_TIMES}.", min=1, max=MAX_TIMES),
        "handler": key("string", "How the call ends; ok by default.", allowed=list(HANDLERS)),
    },
    "wait step": {"wait": key("delay", "How far the clock moves.")},
    "approve step": {"approve": _LAST, "as": _AS, "expect": _OUTCOME},
    "deny step": {"deny": _LAST, "as": _AS, "expect": _OUTCOME},
    "resolve step": {
        "resolve": _LAST,
        "happened": key("boolean", "Either true or false.", required=True),
        "expect": _OUTCOME,
    },
    "release step": {"release": key("string", "Which held calls succeed: all.", allowed=["all"])},
}
