"""The wording of problems: quoting an author's text safely, and guessing what was meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_LISTED_NAMES = 25

# What other policy languages call a word of ours. Each is offered only where it is valid.
_OTHER_NAMES = {
    "eq": "= == equals equal is",
    "ne": "!= <> not_equals not_equal is_not",
    "gt": "> greater_than more_than above over",
    "gte": ">= ge at_least min minimum",
    "lt": "< less_than below",
    "lte": "<= le at_most max maximum",
    "matches": "regex pattern like",
    "present": "exists",
    "any": "or any_of anyof",
    "all": "and all_of allof",
    "caller": "user",
    "deny": "block reject refuse",
    "ok": "allow allowed pass success",
}
_OUR_NAME = {other: ours for ours, others in _OTHER_NAMES.items() for other in others.split()}

ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_LOOK_ALIKES = {
    **dict.fromkeys(ODD_SPACES, "a no-break, full-width or invisible space; type an ordinary space"),
    "\uff1a": "a full-width colon; type ':' and a space",
    "\uff0c": "a full-width comma; type ','",
}
LOOK_ALIKE = re.compile(f"[{''.join(_LOOK_ALIKES)}]")


def harmless(text: str, limit: int = 400) -> str:
    """Text of bounded length that cannot steer a terminal."""
    if len(text) > limit:
        text = text[:limit] + "..."
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(name: object) -> str:
    return f"'{harmless(str(name), 80)}'"


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def described(value: Any) -> str:
    """A value as its author would call it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return f"the number {harmless(str(value), 40)}"


def nearest(name: str, names: Iterable[str]) -> str | None:
    by_folded = {valid.casefold(): valid for valid in sorted(names)}
    if name.casefold() not in by_folded and (ours := _OUR_NAME.get(name.casefold())) in by_folded.values():
        return ours
    matches = get_close_matches(name[:80].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, names: Iterable[str]) -> str:
    """The nearest valid name, or else the first few."""
    valid = sorted(names)
    if match := nearest(name, valid):
        return f"did you mean {quoted(match)}?"
    listed = ", ".join(valid[:_LISTED_NAMES]) + ", ..." * (len(valid) > _LISTED_NAMES)
    return f"the choices are: {listed}" if valid else ""


def look_alike_hint(text: str) -> str:
    found = LOOK_ALIKE.search(text)
    return f"this has {_LOOK_ALIKES[found[0]]}" if found else ""


def json_hint(text: str, index: int) -> str:
    """The likely slip at the place where a JSON parser stopped."""
    here = text[index : index + 1]
    if here and here in CURLY_QUOTES + "'":
        return 'use straight double quotes: "..."'
    if here == "`":
        return "remove the Markdown fence lines"
    if here in ("/", "#"):
        return "JSON has no comments"
    if here in ("]", "}") and text[:index].rstrip().endswith(","):
        return "remove the comma after the last item"
    return look_alike_hint(here)


def syntax_hint(complaint: str, line: str) -> str:
    """The likely slip behind a YAML parser's complaint about this line."""
    if "\t" in line[: len(line) - len(line.lstrip())] or "tab character" in complaint:
        return "indent with spaces, not tabs"
    if re.search(r"\w\[\*\]", line) and ("flow" in complaint or "alias" in complaint):
        return 'inside {...} or [...], quote a path that has [*]: "args.files[*].path"'
    if line.startswith("```"):
        return "remove the Markdown fence lines"
    if "alias" in complaint:
        return 'quote a value that starts with *, as in ["*"]'
    if "escape" in complaint or "hexdecimal" in complaint:
        return "put text that has backslashes in single quotes, as in '^\\d+$'"
    if hint := look_alike_hint(line):
        return hint
    if {*line} & {*CURLY_QUOTES} and line.count('"') % 2:
        return 'use straight quotes: "..."'
    if "quoted scalar" in complaint:
        return "close the quote"
    if "flow" in complaint:
        return "close each [ and {, put commas between items, and quote text that has any of []{},"
    if "cannot start any token" in complaint:
        return "quote a value that starts with @, % or `"
    return "check the indentation, put a space after each key's colon, and quote text that has ': '"
