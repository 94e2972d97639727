"""What is wrong with one keyword of a schema, in words for the person who wrote it."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from callgate.policy.hints import quoted
from callgate.policy.schema import keywords as kw
from callgate.policy.schema.validator import ASSERTED_FORMATS, pattern_fault

type Complaint = tuple[tuple[str | int, ...], str, str]
"""The steps from the keyword's value to the fault, its cause, and the likely fix."""

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
TYPE_FOR = {
    **dict.fromkeys(("str", "text"), "string"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("list", "tuple", "set"), "array"),
    **dict.fromkeys(("dict", "map", "mapping"), "object"),
    "bool": "boolean",
    "none": "null",
}
_KEYWORD_HINTS = {
    "nullable": 'to allow null, write type: [string, "null"]',
    "optional": "remove it: an argument is optional unless its object lists it under 'required'",
    "additionalItems": "use 'prefixItems' for the first items and 'items' for the rest",
    "min": "did you mean 'minimum', 'minLength' or 'minItems'?",
    "max": "did you mean 'maximum', 'maxLength' or 'maxItems'?",
    "regex": "did you mean 'pattern'?",
    **dict.fromkeys(("choices", "options", "values", "allowed"), "did you mean 'enum'?"),
}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is(kind: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


_NAMED = kw.REFERENCES | {"$id", "id", "$anchor", "$dynamicAnchor", "pattern", "format"}
_EXPECTED: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(kw.TEXTS | _NAMED, (_is(str), "text")),
    **dict.fromkeys(kw.FLAGS | {"uniqueItems", "$recursiveAnchor"}, (_is(bool), "true or false")),
    **dict.fromkeys(kw.BOUNDS, (_is_number, "a number")),
    **dict.fromkeys(
        kw.COUNTS, (lambda n: _is_number(n) and n >= 0 and n % 1 == 0, "a whole number, 0 or more")
    ),
    **dict.fromkeys(
        kw.SCHEMA_LISTS,
        (lambda items: isinstance(items, list) and bool(items), "a list of one or more schemas"),
    ),
    **dict.fromkeys(kw.SCHEMA_MAPS, (_is(dict), "a mapping of names to schemas")),
    **dict.fromkeys(("enum", "examples"), (_is(list), "a list of values")),
    "multipleOf": (lambda n: _is_number(n) and n > 0, "a number above 0"),
    "dependentRequired": (_is(dict), "a mapping of names to lists of names"),
}


def _nearest(word: str, names: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_letters = {re.sub("[-_ ]", "", name.lower()): name for name in sorted(names)}
    found = get_close_matches(re.sub("[-_ ]", "", word.lower()), by_letters, n=1, cutoff=cutoff)
    return by_letters[found[0]] if found else None


def unknown_keyword(key: str, value: Any, draft: int) -> tuple[str, str]:
    """The cause and the fix for a key that this draft does not know."""
    if draft < kw.LATEST and key in kw.KNOWN_IN[kw.LATEST]:
        cause = f"{quoted(key)} would be ignored: the draft that '$schema' names does not have it"
        return cause, "remove '$schema' to use JSON Schema 2020-12"
    nearest = _nearest(key, kw.KNOWN_IN[draft])
    if isinstance(value, dict) and "type" in value and nearest not in kw.ONE_SCHEMA | kw.SCHEMA_MAPS:
        fix = "if it is an argument, put it under 'properties'"
    elif key in _KEYWORD_HINTS:
        fix = _KEYWORD_HINTS[key]
    elif nearest:
        fix = f"did you mean '{nearest}'?"
    else:
        fix = f"remove it, or keep it as a note by naming it 'x-{key}'"
    return f"unknown schema keyword {quoted(key)}", fix


def vet_value(key: str, value: Any, draft: int) -> list[Complaint]:
    """The faults of a known keyword's value, less those inside its subschemas."""
    if key == "type":
        return [] if value in TYPES else list(_vet_types(value))
    if key == "required":
        return list(vet_names(key, value))
    if key == "$schema" and kw.draft_named(value) is None:
        cause = "'$schema' must name draft 4, 6, 7, 2019-09 or 2020-12 of JSON Schema"
        return [((), cause, "remove it to use 2020-12")]
    if key == "items" and isinstance(value, list) and draft == kw.LATEST:
        fix = "remove the list around it, or use 'prefixItems' to give each position its own schema"
        return [((), "'items' must be one schema, not a list", fix)]
    if key.startswith("exclusive") and isinstance(value, bool):
        fix = f"give the bound itself, as in {key}: 10"
        return [] if draft == 4 else [((), f"{quoted(key)} must be a number", fix)]
    if key in _EXPECTED:
        fits, expected = _EXPECTED[key]
        if not fits(value):
            return [((), f"{quoted(key)} must be {expected}", _quoting_fix(value, expected))]
    if key == "pattern" and (cause_found := pattern_fault(value)):
        return [((), cause_found, "")]
    if key == "format" and (meant := _format_meant(value)):
        return [
            ((), f"unknown format {quoted(value)}, so nothing would be checked", f"did you mean '{meant}'?")
        ]
    if key == "dependentRequired":
        return [
            ((name, *steps), cause, fix)
            for name, names in value.items()
            for steps, cause, fix in vet_names(key, names)
        ]
    return []


def _quoting_fix(value: Any, expected: str) -> str:
    if expected == "text":
        return "put it in quotes"
    if isinstance(value, str) and "list" not in expected and re.fullmatch(r"-?[\d.]+|true|false", value):
        return "remove the quotes"
    return ""


def vet_names(key: str, names: Any) -> Iterator[Complaint]:
    if not isinstance(names, list):
        fix = f"write [{names}]" if isinstance(names, str) else ""
        if key == "required" and isinstance(names, bool):
            fix = "remove it, and list the required names beside 'properties', as in required: [order_id]"
        yield (), f"{quoted(key)} must be a list of names", fix
        return
    seen = set()
    for index, name in enumerate(names):
        if not isinstance(name, str):
            yield (index,), f"a name in {quoted(key)} must be text", "put it in quotes"
        elif name in seen:
            yield (index,), f"{quoted(name)} is listed twice", "remove one"
        else:
            seen.add(name)


def _vet_types(value: Any) -> Iterator[Complaint]:
    listed = isinstance(value, list) and bool(value)
    names = value if listed else [value]
    for index, name in enumerate(names):
        steps = (index,) if listed else ()
        if name is None:
            yield steps, "a type must be text", 'for the type null, write "null" in quotes'
        elif not isinstance(name, str):
            misplaced = "if 'type' is an argument, put it under 'properties'"
            yield steps, "'type' must be a type's name, or a list of them", misplaced * isinstance(name, dict)
        elif name not in TYPES:
            meant = TYPE_FOR.get(name.lower()) or _nearest(name, TYPES)
            fix = f"did you mean '{meant}'?" if meant else f"the choices are: {', '.join(TYPES)}"
            yield steps, f"unknown type {quoted(name)}", fix
        elif names.index(name) < index:
            yield steps, f"{quoted(name)} is listed twice", "remove one"


@lru_cache(maxsize=256)
def _format_meant(name: str) -> str | None:
    if name in ASSERTED_FORMATS or re.fullmatch(r"uuid\d", name):  # pydantic writes `uuid4` on purpose
        return None
    return "uri" if name.lower() == "url" else _nearest(name, ASSERTED_FORMATS, cutoff=0.8)
