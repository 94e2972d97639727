"""Paths such as `args.files[*].path`, and the values that they name."""

import re
from typing import Any, Final

from msgspec import Struct

EVERY: Final = "[*]"
"""The step into every item of a list."""

_NAME = r"[^.\[\]]+"
_PATH = re.compile(rf"{_NAME}(?:\.{_NAME}|\[\*\])*")
_STEP = re.compile(rf"\[\*\]|{_NAME}")


class ValuePath(Struct, frozen=True, order=True):
    """A route into `{args, caller, session, result}`; the first step says which."""

    steps: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> ValuePath | None:
        return cls(tuple(_STEP.findall(text))) if _PATH.fullmatch(text) else None

    @property
    def root(self) -> str:
        return self.steps[0]

    @property
    def is_list(self) -> bool:
        return EVERY in self.steps

    def holds(self, other: ValuePath) -> bool:
        """Whether the other is this path, or leads on from it."""
        return other.steps[: len(self.steps)] == self.steps

    def overlaps(self, other: ValuePath) -> bool:
        return self.holds(other) or other.holds(self)

    def read(self, document: Any) -> Any:
        """The value here, or None if there is none.

        With `[*]` it is one flat list, in which None stands for each item that lacks the value.
        """
        return _read(document, self.steps)

    def __str__(self) -> str:
        return "".join(step if step == EVERY else f".{step}" for step in self.steps)[1:]


def _read(value: Any, steps: tuple[str, ...]) -> Any:
    for index, step in enumerate(steps):
        if step != EVERY:
            value = value.get(step) if isinstance(value, dict) else None
        elif not isinstance(value, list):
            return None
        else:
            rest = steps[index + 1 :]
            found = [_read(item, rest) for item in value]
            if EVERY in rest:
                return [leaf for leaves in found for leaf in ([None] if leaves is None else leaves)]
            return found
    return value
