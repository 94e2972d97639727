"""Why a call does not run."""

from typing import Any

from msgspec import Struct

from callgate.errors import Source


class Refusal(Struct, frozen=True):
    code: str
    message: str  # for the model, and so built from the policy, never from the call
    check: str  # the check's name in the chain
    source: Source | None = None
    rule: str | None = None
    retry_after: float | None = None
    approval_id: str | None = None
    value: Any = None  # a fallback, or an earlier result
    error: BaseException | None = None


class Reason(Struct, frozen=True):
    """Why a call needs approval."""

    check: str
    key: str  # what a granted approval is matched by
    text: str
    source: Source
    rule: str | None = None
    approvers: frozenset[str] | None = None  # None: the tool's


def internal_error(check: str, error: BaseException, source: Source | None = None) -> Refusal:
    message = "The call could not be checked, so it did not run. Try again later."
    return Refusal("internal_error", message, check, source, error=error)


def duration(seconds: float) -> str:
    """In the largest unit that divides it, as a policy would say it."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= length and seconds % length == 0:
            return f"{int(seconds // length)}{unit}"
    return f"{seconds * 1000:.10g}ms" if seconds else "0s"


def try_again(wait: float | None) -> str:
    return "Do not retry it." if wait is None else f"Try again in {int(-(-wait // 1))}s."
