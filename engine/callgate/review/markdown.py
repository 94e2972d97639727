"""Policy text for GitHub Markdown, where it must stay text."""

import re

from callgate.policy.hints import harmless

_WORD = re.compile(r"([^ |`]+)")
# GitHub finds mentions, references, links, emoji and maths in the rendered text, where escapes are gone.
# It leaves code alone.
_LIVE = re.compile(r"[@$]|#\d|gh-\d|://|www\.|:[\w+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]<>&~#!|]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=:]))")


def text(s: str) -> str:
    """One line that shows as written in a paragraph or a table cell, with control characters spelt out."""
    words = _WORD.split(harmless(s, limit=len(s)).strip())
    return _BLOCK_START.sub(r"\1\\", "".join(map(_inert, words)))


def _inert(word: str) -> str:
    if _LIVE.search(word):
        return f"`{word}`"
    # A backtick is an entity, so that it can never pair with those above.
    return _MARKUP.sub(r"\\\g<0>", word).replace("`", "&#96;")
