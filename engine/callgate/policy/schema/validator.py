"""The one place that configures the run-time validator."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jsonschema_rs import (
    Draft202012,
    Draft202012Validator,
    FancyRegexOptions,
    RegexOptions,
    Validator,
    known_formats,
)

from callgate.policy.schema.addresses import build_address_test

ASSERTED_FORMATS = known_formats(Draft202012)
NEEDS_BACKTRACKING = (
    "this pattern needs backtracking (a look-ahead, look-behind or back-reference), "
    "which a crafted value can make very slow"
)

_LINEAR = RegexOptions()
_ADDRESS_FORMATS = {name: build_address_test(name) for name in ("email", "idn-email")}


def compile_schema(schema: dict[str, Any] | bool, keywords: dict[str, Any] | None = None) -> Validator:
    """A 2020-12 validator that asserts formats, matches in linear time and fetches nothing."""
    return Draft202012Validator(
        schema,
        offline=True,
        validate_formats=True,
        pattern_options=_LINEAR,
        formats=_ADDRESS_FORMATS,
        keywords=keywords,
    )


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Searches a text just as the `pattern` keyword does."""
    return compile_schema({"pattern": pattern}).is_valid


def pattern_fault(pattern: str) -> str | None:
    """Why this pattern cannot be used, or None if it can."""
    if re.search(r"(?<![\x00-\x1f-])\x08(?![\x00-\x1f-])", pattern):  # among its kind, it is meant
        return r"in double quotes \b is a backspace; for the edge of a word, write \\b"
    try:
        matcher(pattern)
    except ValueError:
        return _diagnose(pattern)
    return None


def _diagnose(pattern: str) -> str:
    bare = re.sub(r"\\[^1-9k]", "", pattern)
    if re.search(r"\(\?<?[=!]|\\[1-9k]", bare) and _compiles_with_backtracking(pattern):
        return NEEDS_BACKTRACKING
    if re.search(r"\[[^\]]*(\\[wds]-[^\]]|[^\[]-\\[wds])", pattern):
        reason = ": inside [...], put a plain hyphen last"
    elif re.search(r"\{\d{3,}|,\d{3,}\}", bare):
        reason = ", or it repeats too many times"
    else:
        reason = ": check its brackets and backslashes"
    return f"this pattern is not a valid regular expression{reason}"


def _compiles_with_backtracking(pattern: str) -> bool:
    try:
        Draft202012Validator({"pattern": pattern}, pattern_options=FancyRegexOptions())
    except ValueError:
        return False
    return True
