"""Mappings and lists that know where they were written, so that a problem can point at them."""

import re
from functools import cached_property
from typing import Any

from callgate.errors import Problem, Source
from callgate.policy.hints import harmless

type Mark = tuple[int, int]
"""A line and a column, from 1."""

LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_SHOWN_COLUMNS = 160


class Document:
    """One file. `root` is None if it is empty, or too broken to read, which `problems` then says."""

    def __init__(self, file: str, text: str = "") -> None:
        self.file = file
        self.text = text
        self.root: Any = None
        self.start: Mark = (1, 1)
        self.problems: list[Problem] = []

    @cached_property
    def _lines(self) -> list[str]:
        return LINE_BREAK.split(self.text)

    def line(self, number: int) -> str:
        return self._lines[number - 1] if number <= len(self._lines) else ""

    def problem(self, mark: Mark, cause: str, fix: str = "") -> Problem:
        line, column = mark
        skipped = column - _SHOWN_COLUMNS // 2 if column > _SHOWN_COLUMNS else 0
        shown = self.line(line)[skipped : skipped + 2 * _SHOWN_COLUMNS].strip(" ")
        shown = "..." * bool(skipped) + harmless(shown, _SHOWN_COLUMNS)
        return Problem(Source(self.file, line, column), harmless(cause), harmless(fix), shown)


class Marked:
    """With no key a node speaks of itself; with one, of that value, or with `at_key` of the key."""

    def __init__(self, document: Document, start: Mark) -> None:
        self.document = document
        self.start = start
        self.marks: dict[str | int, tuple[Mark, Mark]] = {}  # of each key, and of its value

    def mark(self, key: str | int | None = None, *, at_key: bool = False) -> Mark:
        if key is None or key not in self.marks:
            return self.start
        return self.marks[key][0 if at_key else 1]

    def source(self, key: str | int | None = None, *, at_key: bool = False) -> Source:
        return Source(self.document.file, *self.mark(key, at_key=at_key))


class Map(Marked, dict[str, Any]):
    """A YAML mapping."""


class Seq(Marked, list[Any]):
    """A YAML list."""


def plain(value: Any) -> Any:
    """A copy made of ordinary dicts and lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value


def mark_after(text: str) -> Mark:
    lines = LINE_BREAK.split(text)
    return len(lines), len(lines[-1]) + 1


def mark_at(value: Any, start: Mark, path: tuple[str | int, ...], *, at_key: bool = False) -> Mark:
    """Where `path` leads from a value that begins at `start`, as far as it can be followed."""
    for depth, step in enumerate(path, 1):
        if not isinstance(value, Map | Seq) or step not in value.marks:
            break
        parent, value = value, value[step]  # type: ignore[index]
        is_last = depth == len(path) or path[depth] not in getattr(value, "marks", ())
        start = parent.mark(step, at_key=at_key and is_last)
    return start
