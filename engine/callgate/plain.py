"""Turning a host's values into plain JSON data."""

from collections.abc import Mapping
from typing import Any

import msgspec


def _simplify(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic, without importing it
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "tolist"):  # NumPy, array
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


to_json = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number").encode
"""JSON for data, dataclasses, Pydantic models, dates, decimals, UUIDs and enums."""


def to_plain(value: Any) -> Any:
    """A copy made of dicts, lists, strings, numbers, booleans and None."""
    return msgspec.json.decode(to_json(value))


def plain_or_none(value: Any) -> Any:
    if type(value) in (str, int, bool):
        return value
    try:
        return to_plain(value)
    except Exception:  # a host's object may raise anything
        return None
