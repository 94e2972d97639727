"""The text of regular expressions in the validator's dialect: tokens, flags, literals and line breaks."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Final

_ESCAPE: Final = r"\\(?:[pPxuU]\{[^}]*\}|[pPc].|x..|u....|U.{8}|.)"
# As in ECMAScript, the first bare `]` ends a class: classes do not nest, and `[]` and `[^]` are whole.
_TOKEN: Final = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^]\\])*\]|\(\?P?<[^>=!]+>|\(\?[a-zA-Z-]*[:)]|\(\?|\{{\d+(?:,\d*)?\}}|.", re.S
)
_FLAG_GROUP: Final = re.compile(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)[:)]")
_METACHARACTER: Final = re.compile(r"[\\^$.|?*+()\[\]{}]")  # escaping more is an error in some dialects
_LITERALS_PER_PATTERN: Final = 500  # keeps a long list within the size limit of a compiled pattern

# The engine's `m` flag knows only LF, and it has no lookaround, so an anchor consumes any other line break.
_OTHER_LINE_BREAK: Final = r"[\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]"
_ANY_CHARACTER: Final = r"[\s\S]"  # the validator ignores the `s` flag


def escape_literal(text: str) -> str:
    return _METACHARACTER.sub(r"\\\g<0>", text)


def join_literals(literals: Iterable[str], prefix: str, suffix: str) -> list[str]:
    """Patterns that together match any of `literals`, between the pattern fragments `prefix` and `suffix`."""
    batches = batched(map(escape_literal, sorted(set(literals))), _LITERALS_PER_PATTERN, strict=False)
    return [prefix + (f"(?:{'|'.join(batch)})" if batch[1:] else batch[0]) + suffix for batch in batches]


def scan_tokens(pattern: str, flags: str = "") -> Iterator[tuple[str, frozenset[str]]]:
    """Each token outside a comment, with the flags in effect there. `flags` are those set at the start."""
    scopes, index = [frozenset(flags)], 0
    while match := _TOKEN.match(pattern, index):
        token, index = match[0], match.end()
        if token == "#" and "x" in scopes[-1]:
            index = pattern.find("\n", index) + 1 or len(pattern)
            continue
        if token[0] == "(" and token[-1] != ")":
            scopes.append(scopes[-1])
        elif token == ")" and len(scopes) > 1:
            scopes.pop()
        if group := _FLAG_GROUP.fullmatch(token):
            scopes[-1] = scopes[-1].union(group[1]).difference(group[2])
        yield token, scopes[-1]


def expand_readings(pattern: str) -> tuple[str, str]:
    """The plain reading of `pattern`, and the reading that is both multiline and dot-all.

    Either flag only adds matches, so every other reading lies between these two.
    """
    plain = (_expand_dot(token, flags) for token, flags in scan_tokens(pattern))
    widest = (
        f"(?:(?m:{token})|{_OTHER_LINE_BREAK})"
        if token in ("^", "$") and "m" in flags
        else _expand_dot(token, flags)
        for token, flags in scan_tokens(pattern, "ms")
    )
    return "".join(plain), "".join(widest)


def _expand_dot(token: str, flags: frozenset[str]) -> str:
    return _ANY_CHARACTER if token == "." and "s" in flags else token
