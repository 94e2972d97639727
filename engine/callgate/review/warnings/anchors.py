"""Whether a regular expression accepts more than it seems to, because it searches."""

import re
from collections.abc import Iterator
from itertools import islice, product

from callgate.policy.hints import quoted

type _Branch = "list[str | list[_Branch]]"

_TOKEN = re.compile(
    r"""\(\?[a-zA-Z-]+\)                            # flags
      | \((?:\?P?<\w+>|\?[a-zA-Z-]*:)?              # a group opens
      | \.[*+]\??                                   # anything
      | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]     # a class
      | \{[\d,]*\} | \\?.""",
    re.VERBOSE | re.DOTALL,
)
# An end is meant to be open if it says "anything", or stops at a separator, as `^https://` and `\.pdf$` do.
_MEANT = re.compile(r"\.[*+]\??|\\?[-/:@_#= ]|\\[.\\]")
_ANCHORS = {0: ("^", r"\A"), -1: ("$", r"\z")}
_MAX_GLOBS = 64
_NOT_BLANK = (r"\S", r"[^\s]", ".", "")


def unanchored(pattern: str) -> tuple[str, str] | None:
    """The cause and the fix, if the pattern looks meant for a whole value but matches a part."""
    if pattern in _NOT_BLANK:
        return None
    branches = _branches(iter(_TOKEN.findall(pattern)))
    sides = [side for side, end in (("before", 0), ("after", -1)) if _is_open(branches, end)]
    if not sides:
        return None
    cause = f"the pattern {quoted(pattern)} allows any text {' and '.join(sides)} its match"
    how = (
        "write ^(...)$ around the alternatives" if len(branches) > 1 else "start it with ^ and end it with $"
    )
    return cause, f"{how}, or write .* where any text is meant"


def convert_to_globs(pattern: str) -> list[str]:
    """Approximates the first alternatives of `pattern`: `*` is any text, and `x` stands for a class."""
    globs = []
    for text in _expand_branches(_branches(iter(_TOKEN.findall(pattern)))):
        text = ("" if text.startswith("^") else "*") + text + ("" if text.endswith("$") else "*")
        globs.append(re.sub(r"\*+", "*", re.sub(r"[$^]", "", text)))
    return globs


def _expand_branches(branches: list[_Branch]) -> list[str]:
    def expand_piece(piece: str | list[_Branch]) -> list[str]:
        return _expand_branches(piece) if isinstance(piece, list) else [_convert_token(piece)]

    texts = ("".join(pieces) for branch in branches for pieces in product(*map(expand_piece, branch)))
    return list(islice(texts, _MAX_GLOBS))


def _convert_token(token: str) -> str:
    if token in _ANCHORS[0] or token in _ANCHORS[-1]:
        return "^" if token in _ANCHORS[0] else "$"
    if re.fullmatch(r"\.[*+]\??", token):
        return "*"
    if re.fullmatch(r"[*+?]|\{.+|\\b", token):
        return ""
    literal = re.fullmatch(r"\\([^\w*^$])|\[([^*^$])\]|(.)", token, re.DOTALL)
    return "".join(literal.groups("")) if literal else "x"


def _branches(tokens: Iterator[str]) -> list[_Branch]:
    branches: list[_Branch] = [[]]
    for token in tokens:
        if token == ")":
            break
        if token == "|":
            branches.append([])
        elif not token.startswith("("):
            branches[-1].append(token)
        elif not token.endswith(")"):
            branches[-1].append(_branches(tokens))
    return branches


def _is_open(branches: list[_Branch], end: int) -> bool:
    edges = (branch[end] if branch else "" for branch in branches)
    return any(
        _is_open(edge, end)
        if isinstance(edge, list)
        else not (edge in _ANCHORS[end] or _MEANT.fullmatch(edge))
        for edge in edges
    )
