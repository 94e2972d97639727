"""Lossless repairs of the values that fail a schema."""

import json
import re
from decimal import Decimal
from typing import Any

from callgate.checks.arguments import parse_value
from callgate.checks.mismatches import Child, Finder
from callgate.checks.positions import Position
from callgate.checks.verdicts import cache_verdicts, invalidate_verdicts
from callgate.policy.schema.graph import type_of

# More than a refusal can list. Past this, each object or array is abandoned at its first unrepairable value.
_MAX_FAILURES = 200
_MAY_BE_JSON = re.compile(r"\s*(?:[-0-9\[{]|true|false|null)").match  # but no string, which is no repair


class Repair:
    """One depth-first pass over one call's arguments."""

    def __init__(self, decode_strings: bool) -> None:
        self._decode_strings = decode_strings
        self._failure_count = 0

    def apply(self, arguments: dict[str, Any], finder: Finder, root: Position, levels: int) -> bool:
        """Repair in place, nesting at most `levels` deep in all. Returns whether anything changed."""
        with cache_verdicts() as self._verdicts:
            return self._repair_container(arguments, finder, root, levels - 1)

    def _repair_container(self, value: Any, finder: Finder, position: Position, levels: int) -> bool:
        changed = False
        # A repair can uncover others, under a branch that now fits. The mark lasts until `value` changes.
        while finder not in self._verdicts[id(value)]:
            self._verdicts[id(value)][finder] = True
            for fault in finder.find_faults(value):
                if not isinstance(fault, Child) or _is_resolved(value, fault):
                    continue
                if self._repair_child(value, fault, position, levels):
                    changed = True
                    invalidate_verdicts(value)
                if not _is_resolved(value, fault):
                    self._failure_count += 1
                    if self._failure_count > _MAX_FAILURES:
                        break
        return changed

    def _repair_child(self, parent: Any, child: Child, position: Position, levels: int) -> bool:
        step = child.step
        if parent[step] is None:
            is_optional = step in position.optional_names
            if is_optional:
                del parent[step]
            return is_optional
        changed = self._decode_strings and _decode_string(parent, step, position, levels)
        if isinstance(parent[step], dict | list):
            changed |= self._repair_container(
                parent[step], child.finder, position.get_child(step), levels - 1
            )
        return changed


def _is_resolved(parent: Any, child: Child) -> bool:
    return (isinstance(parent, dict) and child.step not in parent) or child.finder.is_valid(
        parent[child.step]
    )


def _decode_string(parent: Any, step: str | int, position: Position, levels: int) -> bool:
    value = parent[step]
    if not isinstance(value, str) or not _MAY_BE_JSON(value):
        return False
    types = position.get_child(step).types
    if types <= {"string"}:
        return False
    try:
        decoded = parse_value(value, levels)
        if not isinstance(decoded, int):
            _EXACTLY.decode(value)
    except ValueError, ArithmeticError:
        return False
    if type_of(decoded) not in types:
        return False
    parent[step] = decoded
    return True


def _refuse_if_rounded(text: str) -> None:
    number = Decimal(text)
    if number != number.to_integral_value() and number != Decimal(repr(float(text))):
        raise ValueError("a float cannot hold this decimal")


_EXACTLY = json.JSONDecoder(parse_float=_refuse_if_rounded, parse_int=str)
