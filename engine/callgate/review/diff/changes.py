"""What a comparison finds."""

from collections.abc import Iterator
from typing import Any, Final, Literal

from msgspec import Struct

from callgate.errors import Source

type Direction = Literal["wider", "narrower", "undecided"]
WIDER: Final = "wider"
NARROWER: Final = "narrower"
UNDECIDED: Final = "undecided"


class Example(Struct, frozen=True, omit_defaults=True):
    """A call that both engines have judged, with their codes."""

    caller: dict[str, Any]  # id, roles, tenant and attrs
    arguments: dict[str, Any]
    before: str
    after: str
    marks: tuple[str, ...] = ()  # on the session


class Change(Struct, frozen=True):
    tool: str | None  # None for the session's bounds
    direction: Direction
    summary: str
    source: Source | None
    example: Example | None = None


type Finding = tuple[Direction, str]
"""A direction and its summary, for a caller that knows the tool and the place."""


def either_way(wider: str | None, narrower: str | None) -> Iterator[Finding]:
    if wider:
        yield WIDER, wider
    if narrower:
        yield NARROWER, narrower
