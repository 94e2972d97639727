"""The exceptions that cross callgate's boundary."""

from collections.abc import Iterable

from msgspec import Struct


class Source(Struct, frozen=True, order=True):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(Struct, frozen=True, order=True):
    """One fault in a file that a person wrote: where, why, and the likely fix."""

    source: Source
    cause: str
    fix: str = ""
    source_line: str = ""

    def __str__(self) -> str:
        lines = [f"{self.source}:{self.source.column}: {self.cause}"]
        if self.source_line:
            lines.append(f"    {self.source_line}")
        if self.fix:
            lines.append(f"  {self.fix}")
        return "\n".join(lines)


class PolicyError(ValueError):
    """A policy cannot be used. `problems` holds every fault found, in file order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class UnnamedStoreError(PolicyError):
    """The policy keeps state, and no store was named. A host can say how to name one in its own terms."""


class ToolError(Exception):
    """Raised by a handler: nothing happened, and the model may read this message."""


class TransientError(Exception):
    """Raised by a handler: nothing happened, and a later try may work. The text is never shown.

    `retry_after` is the seconds that the backend asked for. A `ConnectionError` may have that attribute too.
    """

    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class Paused(Exception):
    """Raised by a plugin's handler: the framework stopped the call, and will make it again from the start.

    All that the call took is given back, its approval too.
    """


class StoreError(Exception):
    """A store cannot be opened or reached. `may_have_applied` is false if the request was never sent."""

    may_have_applied = True


class ApprovalError(PermissionError):
    """An approval does not exist, has expired, or is not this person's to decide."""


class EffectError(LookupError):
    """No such outcome is unknown, or its handler is still running."""
