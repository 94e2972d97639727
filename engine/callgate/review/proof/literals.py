"""Patterns that are lists of literals, which can be compared item by item without an automaton."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from callgate.policy.patterns import join_literals

_LITERAL: Final = r"(?:[^\\^$.|?*+()\[\]{}]|\\[\\^$.|?*+()\[\]{}])++"
_LIST: Final = re.compile(rf"(\(\?i\))?(\^)?(?:({_LITERAL})|\(\?:({_LITERAL}(?:\|{_LITERAL})*+)\))(\$)?")


class LiteralList(NamedTuple):
    literals: tuple[str, ...]
    flags: str  # `(?i)` or empty
    start: str  # `^` or empty
    end: str  # `$` or empty

    def can_cover(self, other: LiteralList) -> bool:
        """Whether matching a literal of `other` implies matching every text that this literal matches."""
        return self.start in other.start and self.end in other.end and other.flags in self.flags

    def build_pattern(self) -> str:
        return self.flags + "|".join(join_literals(self.literals, self.start, self.end))


@lru_cache(maxsize=1024)
def parse_literals(pattern: str) -> LiteralList | None:
    if not (match := _LIST.fullmatch(pattern)):
        return None
    flags, start, single, several, end = match.groups("")
    literals = tuple(re.sub(r"\\(.)", r"\1", text) for text in re.findall(_LITERAL, single or several))
    return LiteralList(literals, flags, start, end)
