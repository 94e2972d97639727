"""Unicode simple case folding, equal to the regex engine's `(?i)`, for `ignore_case` in Python code."""

from functools import cache, lru_cache
from typing import Final

from callgate.policy.schema.validator import matcher

# The simple foldings that neither `str.casefold` nor `str.lower` gives.
_EXTRA_FOLDINGS: Final = {"\u1fd3": "\u0390", "\u1fe3": "\u03b0", "\ufb05": "\ufb06"}


def fold_case(text: str) -> str:
    """Maps each character to one character, so `ß` stays distinct from `ss`."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    folded = character.casefold()
    if len(folded) > 1:
        folded = _EXTRA_FOLDINGS.get(character) or character.lower()
    is_changed = len(folded) == 1 and folded != character
    return folded if is_changed and _is_engine_folding(character, folded) else character


@cache
def _is_engine_folding(character: str, folded: str) -> bool:
    """Python may have a newer Unicode version than the engine, with more case pairs."""
    return matcher(f"(?i){folded}")(character)
