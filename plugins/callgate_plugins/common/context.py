"""Finding the caller and session in an agent framework's context."""

from collections.abc import Callable, Mapping
from typing import Any

from callgate import Caller

type CallerSource = Caller | Callable[[Any], Caller] | None
"""One caller for every run, a function of the framework's run context, or None for the one in the app's."""

type SessionSource = str | Callable[[Any], object] | None
"""One session for every run, a function of the framework's run context, or None for the framework's own."""


def find_session(source: SessionSource, run_context: Any, default: object = None) -> str | None:
    """As text, since apps name conversations by UUIDs and numbers too."""
    found = source(run_context) if callable(source) else source
    found = default if found is None else found
    return None if found is None else str(found)


def find_caller(source: CallerSource, run_context: Any, app_context: Any, advice: str) -> Caller:
    """The app's context is the `Caller`, or has it as `caller`. With none, nothing may run."""
    if source is not None:
        found: Any = source if isinstance(source, Caller) else source(run_context)
    elif isinstance(app_context, Mapping):
        found = app_context.get("caller")
    else:
        found = getattr(app_context, "caller", app_context)
    if not isinstance(found, Caller):
        raise TypeError(f"callgate needs a Caller, and found {type(found).__name__}: {advice}")
    return found
