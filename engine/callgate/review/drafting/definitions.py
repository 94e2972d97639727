"""A tool as its source defines it, and what a person should know of its import."""

from typing import Any, Literal

from msgspec import Struct

from callgate.policy.hints import harmless
from callgate.policy.model import RetryClass


class DraftError(ValueError):
    """A source, a tool or a role cannot be used, or a draft cannot be written."""


class Definition(Struct, frozen=True):
    name: str
    description: str = ""
    schema: Any = None  # in any dialect that `mend_schema` reads; None if the tool takes no arguments
    retry: RetryClass = "side_effecting"
    retry_reason: str = ""  # becomes a comment beside the class


class Note(Struct, frozen=True):
    kind: Literal["not imported", "loosened", "assumed"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {harmless(self.subject, 140)}: {harmless(self.text)}"
