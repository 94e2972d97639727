"""Turns a pattern into an automaton.

Only its structure is read here. Which characters a class such as `[^\\s]` or `(?i)k` takes is asked of the
validator, for one character from each stretch of Unicode that the patterns in hand treat alike.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, Final, NamedTuple

from callgate.policy.patterns import scan_tokens
from callgate.policy.schema.validator import matcher

MAX_STATES: Final = 20_000
WORD_CHARACTERS: Final = frozenset(f"{ascii_lowercase}{ascii_uppercase}{digits}_")  # as `\b` sees them

_CODE_POINT: Final = re.compile(r"\\(?:[xuU]\{(\w+)\}|x(\w\w)|u(\w{4})|U(\w{8})|.)", re.S)
_REPEATS: Final = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}
_ANCHORS: Final = {"^": "^", r"\A": "^", "$": "$", r"\z": "$", r"\b": "b", r"\B": "B"}
_LINE_ANCHORS: Final = {"^": "<", "$": ">"}  # under the `m` flag
# Spaces, and the two letters that fold to ASCII ones.
_SPECIAL: Final = [0x85, 0xA0, 0x17F, 0x1680, 0x180E, *range(0x2000, 0x200C), 0x2028, 0x2029, 0x202F]
_SPECIAL.extend([0x205F, 0x212A, 0x3000, 0xFEFF])
_READABLE: Final = f"{ascii_lowercase}{digits[1:]}0{ascii_uppercase}-_./ {bytes(range(33, 127)).decode()}é"


class Unreadable(Exception):
    """The pattern is too large, or uses something that is not read here."""


class Position(NamedTuple):
    """The states that can read the next character, by its sort, and whether a text that ends here matches."""

    before_word: frozenset[int]
    before_other: frozenset[int]
    before_newline: frozenset[int]
    matches: bool

    def get_states(self, character: str) -> frozenset[int]:
        if character == "\n":
            return self.before_newline
        return self.before_word if character in WORD_CHARACTERS else self.before_other


MATCHED: Final = Position(frozenset([1]), frozenset([1]), frozenset([1]), True)


class Automaton:
    """Searches as `pattern` does. State 0 is the start; once state 1 is reached, the text matches."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.is_exact = True  # if not, it is good for suggesting texts but not for proofs
        self.code_points: set[int] = set()
        self.moves: dict[int, tuple[str, int]] = {}
        self._skips: dict[int, list[tuple[str, int]]] = defaultdict(list)
        self._size = 2
        self._tokens = list(scan_tokens(pattern))[::-1]
        self._anchors: set[str] = set()
        tree = self._read_branches()
        if self._tokens:
            raise Unreadable
        self._skips[self._build(tree, 0)].append(("", 1))

    def _read_branches(self) -> list[list[Any]]:
        """Branches, each a list of pieces. A piece is a class, an anchor, branches or (piece, min, max)."""
        branches: list[list[Any]] = [[]]
        while self._tokens and self._tokens[-1][0] != ")":
            token, flags = self._tokens.pop()
            if token == "|":
                branches.append([])
            elif (
                token in ("(?", "(?)", "[", "{", r"\<", r"\>")
                or not flags.issubset("ims")
                or re.fullmatch(r"\(\?.*u.*[:)]", token)
            ):
                raise Unreadable
            elif token[0] == "(" and token[-1] == ")":
                continue
            elif token[0] == "(":
                branches[-1].append(self._read_branches())
                del self._tokens[-1:]
            elif token in _REPEATS or token[0] == "{":
                if not branches[-1]:
                    raise Unreadable
                least, comma, most = _REPEATS.get(token, token)[1:-1].partition(",")
                limit = int(most) if most else None if comma else int(least)
                branches[-1].append((branches[-1].pop(), int(least), limit))
                if self._tokens and self._tokens[-1][0] == "?":
                    self._tokens.pop()
            elif anchor := ("m" in flags and _LINE_ANCHORS.get(token)) or _ANCHORS.get(token):
                self.is_exact &= token != r"\B"  # the validator may also try it inside a character's bytes
                self._anchors.add(anchor)
                branches[-1].append(anchor)
            else:
                branches[-1].append(self._read_class(token, "(?i)" * ("i" in flags)))
        return branches

    def _read_class(self, token: str, flags: str) -> str:
        written = [int(code, 16) for codes in _CODE_POINT.findall(token) for code in codes if code]
        wide = {code for code in (*map(ord, token), *written) if code > 0x7F}
        if re.search(r"\\[pP]", token) or (wide and flags and "-" in token):
            self.is_exact = False
        if flags:
            wide.update(*[_case_mates().get(chr(code).casefold(), ()) for code in wide])
        self.code_points |= wide
        return f"{flags}^{token}$"

    def _after(self, *states: int, anchor: str = "") -> int:
        """A new state, reached from these without reading a character."""
        if self._size >= MAX_STATES:
            raise Unreadable
        for state in states:
            self._skips[state].append((anchor, self._size))
        self._size += 1
        return self._size - 1

    def _build(self, piece: Any, state: int) -> int:
        if isinstance(piece, list):
            ends = []
            for branch in piece:
                ends.append(state)
                for inner in branch:
                    ends[-1] = self._build(inner, ends[-1])
            return self._after(*ends)
        if isinstance(piece, tuple):
            inner, least, most = piece
            for _ in range(least):
                state = self._build(inner, state)
            if most is None:
                loop = self._after(state)
                self._skips[self._build(inner, loop)].append(("", loop))
                return self._after(loop)
            ends = [state]
            for _ in range(most - least):
                ends.append(self._build(inner, ends[-1]))
            return self._after(*ends)
        if piece in self._anchors:
            return self._after(state, anchor=piece)
        source, target = self._after(state), self._after()
        self.moves[source] = (piece, target)
        return target

    def _reach(self, states: Iterable[int], anchors: str) -> set[int]:
        reached = set(states)
        waiting = list(reached)
        for state in waiting:
            for anchor, target in self._skips.get(state, ()):
                if anchor in anchors and target not in reached:
                    reached.add(target)
                    waiting.append(target)
        return reached

    def position(self, states: Iterable[int], last: str) -> Position:
        """Where these states lead, just after the character `last`, which is empty at the start."""
        to_word, to_other = ("B", "b") if last in WORD_CHARACTERS else ("b", "B")
        start, states = {"": "^<", "\n": "<"}.get(last, ""), [0, *states]
        other = self._reach(states, start + to_other)
        word = other if self._anchors.isdisjoint("bB") else self._reach(states, start + to_word)
        newline = self._reach(other, f"{start}{to_other}>") if ">" in self._anchors else other
        matches = 1 in self._reach(newline, f"{start}{to_other}>$")
        return Position(self._reading(word), self._reading(other), self._reading(newline), matches)

    def _reading(self, states: set[int]) -> frozenset[int]:
        return frozenset([1] if 1 in states else filter(self.moves.__contains__, states))

    def is_lost(self, position: Position) -> bool:
        """Whether no text that starts this way can match."""
        return not any(position) and self._anchors.isdisjoint("bB<>")


@lru_cache(maxsize=256)
def automaton(pattern: str) -> Automaton | None:
    try:
        return Automaton(pattern)
    except Unreadable:
        return None


@cache
def _case_mates() -> dict[str, list[int]]:
    mates = defaultdict(list)
    for code in range(0x20000):  # no later character has a case
        if (char := chr(code)).lower() != char.upper() or char.casefold() != char:
            mates[char.casefold()].append(code)
    return mates


@lru_cache(maxsize=64)
def alphabet(code_points: frozenset[int]) -> str:
    """All of ASCII and the first character of each stretch beyond it, the most readable first."""
    edges = {edge for code in (*code_points, *_SPECIAL) for edge in (code, code + 1)} | {0xE000}
    wide = [code for code in sorted(edges) if code <= sys.maxunicode and not 0xD800 <= code < 0xE000]
    return "".join(dict.fromkeys([*_READABLE, *map(chr, [*wide, *range(0x81)])]))


@lru_cache(maxsize=4096)
def members(character_class: str, characters: str) -> frozenset[str]:
    return frozenset(filter(matcher(character_class), characters))
