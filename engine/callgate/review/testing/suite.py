"""A file of policy tests, once read."""

from typing import Any

from msgspec import Struct

from callgate.calls import Call, Caller
from callgate.errors import Source, ToolError, TransientError
from callgate.policy.model import Policy

HANDLER_ERRORS: dict[str, type[Exception]] = {
    "tool_error": ToolError,
    "transient": TransientError,
    "crash": RuntimeError,
    "timeout": TimeoutError,
}
HANDLERS = ("ok", *HANDLER_ERRORS, "hold")


class CallStep(Struct, frozen=True, kw_only=True):
    call: Call
    caller: Caller
    expect: str
    rule: str | None
    received: dict[str, Any] | None
    returns: Any
    checks: dict[str, bool]
    times: int
    handler: str
    source: Source


class Wait(Struct, frozen=True, kw_only=True):
    seconds: float
    source: Source


class Answer(Struct, frozen=True, kw_only=True):
    """Approves or denies the latest request for approval."""

    approve: bool
    by: Caller
    expect: str
    source: Source


class Resolve(Struct, frozen=True, kw_only=True):
    """Says whether the latest side effect of unknown outcome happened."""

    happened: bool
    expect: str
    source: Source


class Release(Struct, frozen=True, kw_only=True):
    """Lets every held call succeed."""

    source: Source


type Step = CallStep | Wait | Answer | Resolve | Release


class PolicyTest(Struct, frozen=True):
    name: str
    steps: tuple[Step, ...]


class Suite(Struct, frozen=True):
    policy: Policy
    tests: tuple[PolicyTest, ...]
