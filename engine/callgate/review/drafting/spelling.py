"""Spells values as YAML that reads the same under YAML 1.1 and 1.2.

PyYAML's writer follows 1.1 alone: it leaves `1e3` and `0o7` bare, which a policy reads as numbers.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from callgate.policy.hints import harmless

_PLAIN = re.compile(r"[A-Za-z_$][\w$./-]*(?: [\w./()'-]+)*", re.ASCII)
_WORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})


def flow(value: Any) -> str:
    """A JSON value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else harmless(text, limit=len(text))  # Python's escapes are YAML's too


def schema_lines(schema: dict[str, Any]) -> Iterator[str]:
    """A line for each keyword, and for each argument."""
    for key, value in schema.items():
        if key == "properties" and value:
            yield "properties:"
            yield from (f"  {flow(name)}: {flow(node)}" for name, node in value.items())
        else:
            yield f"{flow(key)}: {flow(value)}"


def comment(text: str) -> str:
    return f"# {harmless(text, limit=600)}"
