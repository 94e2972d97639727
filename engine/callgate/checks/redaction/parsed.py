"""Data that a plugin parsed from JSON text, kept with that text so that patterns can see it."""

from typing import Any


class ParsedJson:
    source: str
    unparsed: Any


class _ParsedObject(ParsedJson, dict[str, Any]):
    pass


class _ParsedArray(ParsedJson, list[Any]):
    pass


def attach_source(data: Any, source: str, unparsed: Any) -> Any:
    """`data`, for a handler to return. `output` filters `unparsed` in its place if a pattern needs `source`.

    `unparsed` is the same result with `source` left as a string. `remember` always reads `data`.
    """
    if not isinstance(data, dict | list):
        return data
    parsed = _ParsedObject(data) if isinstance(data, dict) else _ParsedArray(data)
    parsed.source, parsed.unparsed = source, unparsed
    return parsed
