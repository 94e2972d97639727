"""Words schema mismatches for a model. Every word comes from the policy, and none from the call."""

import json
from collections.abc import Iterable
from typing import Any

from callgate.checks.mismatches import Mismatch, Site

MAX_FAULTS = 5
MAX_SENTENCE = 600  # characters
_MAX_LIST = 400
_MAX_PATH = 160
_MAX_EXAMINED = 200  # mismatches, since those under free-form keys can all read the same

_TYPES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_DEMANDS = {
    "const": "be {}",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be greater than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "minLength": "have at least {} character{s}",
    "maxLength": "have at most {} character{s}",
    "minItems": "have at least {} item{s}",
    "maxItems": "have at most {} item{s}",
    "minProperties": "have at least {} key{s}",
    "maxProperties": "have at most {} key{s}",
    "uniqueItems": "not repeat an item",
    "propertyNames": "have only keys that fit {}",
    "not": "not fit {}",
}
_FORMAT_EXAMPLES = {
    "date": "2030-01-31",
    "time": "09:30:00Z",
    "date-time": "2030-01-31T09:30:00Z",
    "duration": "P1DT2H",
    "email": "name@example.com",
    "uri": "https://example.com/page",
}


def explain(mismatches: Iterable[Mismatch]) -> str:
    """One sentence for each of the first few faults."""
    sentences: dict[str, None] = {}
    for count, mismatch in enumerate(mismatches):
        sentence = _sentence(mismatch)
        if len(sentences) == MAX_FAULTS and sentence not in sentences:
            return " ".join([*sentences, "There are more faults."])
        sentences[sentence] = None
        if count == _MAX_EXAMINED:
            break
    return " ".join(sentences)


def _sentence(mismatch: Mismatch) -> str:
    site, advice = mismatch.site, ""
    where = "".join(
        f"[{child.step}]" if isinstance(child.step, int) else f".{child.step}" if child.is_declared else ".*"
        for child in mismatch.path
    )
    if site.missing is not None:
        needing = [
            name for name, needs in site.node.get("dependentRequired", {}).items() if site.missing in needs
        ]
        reason = f" with {_names(needing, ' or ')}" if site.keyword == "dependentRequired" else ""
        text = f"{_subject(f'{where}.{site.missing}')} is required{reason}"
    elif site.keyword == "false" and where:
        text = f"{_subject(where)} is not allowed" + " with the other values given" * site.in_closure
    else:
        text = f"{_subject(where)} must {_demand(site)}"
        advice = ", or be omitted instead of null" * mismatch.is_optional_null
    return f"{_cut(text, MAX_SENTENCE - len(advice))}{advice}."


def _subject(where: str) -> str:
    where = where.removeprefix(".")
    if len(where) > _MAX_PATH:
        where = f"...{where[-_MAX_PATH:]}"
    return f"`{where}`" if where else "The arguments"


def _demand(site: Site) -> str:
    """What the value must do, to follow the word "must"."""
    keyword, node = site.keyword, site.node
    value: Any = node.get(keyword)
    if site.missing is not None:
        return f"have `{site.missing}`"
    if keyword in _DEMANDS:
        return _DEMANDS[keyword].format(_json(value), s="" if value == 1 else "s")
    match keyword:
        case "type":
            names = {value} if isinstance(value, str) else set(value)
            names -= {"integer"} if "number" in names else set()
            return "be " + " or ".join(words for name, words in _TYPES.items() if name in names)
        case "enum" if value:
            options = list(dict.fromkeys(map(_json, value)))
            return f"be one of {_listed(options, ', ')}" if len(options) > 1 else f"be {options[0]}"
        case "pattern":
            return f"match the pattern `{_cut(value, _MAX_LIST)}`"
        case "format":
            example = f", such as {_FORMAT_EXAMPLES[value]}" if value in _FORMAT_EXAMPLES else ""
            return f"be a valid {value}{example}"
        case "anyOf":
            return _listed(list(dict.fromkeys(map(_demand, site.alternatives))), ", or ")
        case "oneOf":
            return "fit exactly one of the allowed forms, not several"
        case "contains" | "minContains" | "maxContains":
            most = f" and at most {node['maxContains']}" if "maxContains" in node else ""
            return (
                f"have at least {node.get('minContains', 1)}{most} of its items fit {_json(node['contains'])}"
            )
        case "additionalProperties":
            keys = [f"`{name}`" for name, sub in node.get("properties", {}).items() if sub is not False]
            keys += [f"those matching `{pattern}`" for pattern in node.get("patternProperties", ())]
            return f"have no keys other than {_listed(keys, ', ')}" if keys else "be empty"
        case "unevaluatedProperties" if value is False:
            described = _names(list(node["properties"]), ", ")
            return "have only keys that apply here" + f", out of {described}" * bool(described)
        case "unevaluatedProperties":
            return f"have any further keys fit {_json(value)}"
        case "unevaluatedItems":
            return f"have any further items fit {_json(value)}" if value else "have fewer items"
        case "items":
            return f"be left out: the array has room for {len(node.get('prefixItems', ()))}"
    return "fit the schema, which allows nothing here"


def _json(value: Any) -> str:
    return _cut(json.dumps(value, ensure_ascii=False), _MAX_LIST)


def _names(names: list[str], separator: str) -> str:
    return _listed([f"`{name}`" for name in names], separator)


def _listed(items: list[str], separator: str) -> str:
    length = 0
    for count, item in enumerate(items):
        length += len(item) + len(separator)
        if count and length > _MAX_LIST:
            return f"{separator.join(items[:count])} and {len(items) - count} more"
    return separator.join(items)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."
