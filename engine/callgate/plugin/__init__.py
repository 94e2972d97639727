"""What a plugin may use, beside the names that `callgate` itself exports."""

from collections.abc import Iterator
from contextlib import contextmanager

from callgate.audit.log import Observer
from callgate.calls import CALLER_SESSION
from callgate.checks.redaction.parsed import attach_source
from callgate.checks.redaction.redactor import Redactor
from callgate.errors import Paused, UnnamedStoreError
from callgate.forks import forget_on_fork
from callgate.hosts import DECLINED, aconfirm, ask, confirm, reply_data, reply_text
from callgate.plain import to_json, to_plain
from callgate.policy.reads import find_session_reader
from callgate.runtime.executor import run_in_thread
from callgate.state import plan

__all__ = [
    "CALLER_SESSION",
    "DECLINED",
    "Observer",
    "Paused",
    "Redactor",
    "UnnamedStoreError",
    "aconfirm",
    "ask",
    "attach_source",
    "confirm",
    "find_session_reader",
    "forget_on_fork",
    "needs_extra",
    "plan",
    "reply_data",
    "reply_text",
    "run_in_thread",
    "to_json",
    "to_plain",
]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps a plugin's third-party imports, so that a missing one names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'install the extra "callgate[{extra}]"; in a clone: pip install ".[{extra}]"'
        raise ModuleNotFoundError(f"{error.name} is missing; {advice}", name=error.name) from error
