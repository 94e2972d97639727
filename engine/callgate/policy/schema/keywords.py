"""The keywords of JSON Schema, by what they hold and by the drafts that know them."""

from collections.abc import Callable, Iterator
from typing import Any, Final

LATEST: Final = 2020
DEFS: Final = "#/$defs/"

_DRAFTS = {
    "json-schema.org/draft-04/schema": 4,
    "json-schema.org/draft-06/schema": 6,
    "json-schema.org/draft-07/schema": 7,
    "json-schema.org/draft/2019-09/schema": 2019,
    "json-schema.org/draft/2020-12/schema": LATEST,
    "json-schema.org/schema": LATEST,
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ONE_SCHEMA = _words(
    "items additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties "
    "propertyNames not if then else contentSchema"
)
SCHEMA_LISTS = _words("allOf anyOf oneOf prefixItems")
DEFINITIONS = _words("$defs definitions")
SCHEMA_MAPS = _words("properties patternProperties dependentSchemas dependencies") | DEFINITIONS
IN_PLACE = _words("allOf anyOf oneOf not if then else dependentSchemas dependencies")
"""Their subschemas judge the very value that their parent judges."""

REFERENCES = _words("$ref $dynamicRef $recursiveRef")
IDENTIFIERS = _words("$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary")
COUNTS = _words("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties")
BOUNDS = _words("minimum maximum exclusiveMinimum exclusiveMaximum")
TEXTS = _words("title description $comment contentEncoding contentMediaType")
FLAGS = _words("deprecated readOnly writeOnly")
# Beside the standard ones, those that OpenAPI, pydantic and editors write. None refuses a value.
ANNOTATIONS = (
    TEXTS
    | FLAGS
    | _words("default examples example discriminator externalDocs markdownDescription")
    | _words("enumNames enumDescriptions")
)
_OTHERS = _words("type enum const required dependentRequired pattern format multipleOf uniqueItems")
KNOWN = ONE_SCHEMA | SCHEMA_LISTS | SCHEMA_MAPS | REFERENCES | IDENTIFIERS
KNOWN |= COUNTS | BOUNDS | ANNOTATIONS | _OTHERS

_FIRST_DRAFT = {
    **dict.fromkeys(_words("$id const contains propertyNames"), 6),
    **dict.fromkeys(_words("if then else"), 7),
    **dict.fromkeys(_words("$anchor $recursiveRef $recursiveAnchor minContains maxContains"), 2019),
    **dict.fromkeys(_words("dependentRequired dependentSchemas"), 2019),
    **dict.fromkeys(_words("unevaluatedItems unevaluatedProperties"), 2019),
    **dict.fromkeys(_words("prefixItems $dynamicRef $dynamicAnchor"), LATEST),
}
_LAST_DRAFT = {"id": 4, "additionalItems": 2019, "$recursiveRef": 2019, "$recursiveAnchor": 2019}
KNOWN_IN = {
    draft: frozenset(
        key for key in KNOWN if _FIRST_DRAFT.get(key, 4) <= draft <= _LAST_DRAFT.get(key, LATEST)
    )
    for draft in _DRAFTS.values()
}


def draft_named(uri: Any) -> int | None:
    """The draft that a `$schema` value names."""
    return _DRAFTS.get(uri.partition("://")[2].rstrip("#")) if isinstance(uri, str) else None


def subschemas(schema: dict[str, Any]) -> Iterator[Any]:
    """The schemas directly inside a linked schema, less its definitions."""
    for key, value in schema.items():
        if key in ONE_SCHEMA:
            yield value
        elif key in SCHEMA_LISTS:
            yield from value
        elif key in SCHEMA_MAPS and key != "$defs":
            yield from value.values()


def map_subschemas(schema: dict[str, Any], convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    """A copy of a linked schema, with `convert(keyword, subschema)` for each subschema and definition."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in ONE_SCHEMA:
            copy[key] = convert(key, value)
        elif key in SCHEMA_LISTS:
            copy[key] = [convert(key, sub) for sub in value]
        elif key in SCHEMA_MAPS:
            copy[key] = {name: convert(key, sub) for name, sub in value.items()}
    return copy


def with_definitions(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """The schema, with just those of the definitions that it reaches."""
    reached: set[str] = set()
    waiting: list[Any] = [schema] if definitions else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            waiting.extend(subschemas(node))
            if "$ref" in node and (name := node["$ref"].removeprefix(DEFS)) not in reached:
                reached.add(name)
                waiting.append(definitions[name])
    whole = {key: value for key, value in schema.items() if key != "$defs"}
    if reached:
        whole["$defs"] = {name: node for name, node in definitions.items() if name in reached}
    return whole
