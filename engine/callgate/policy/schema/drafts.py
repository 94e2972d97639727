"""Rewrites the keywords of older drafts as 2020-12 spells them."""

from typing import Any

from callgate.policy.schema.keywords import LATEST


def modernise(schema: dict[str, Any], draft: int) -> dict[str, Any]:
    """One schema object, whose subschemas are already rewritten. Keys keep their order."""
    if draft == LATEST and "dependencies" not in schema:
        return schema
    modern: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "items" and isinstance(value, list):
            modern["prefixItems"] = value
        elif key == "additionalItems":
            if isinstance(schema.get("items"), list):
                modern["items"] = value
        elif key in ("minimum", "maximum") and schema.get(f"exclusive{key.title()}") is True:
            modern[f"exclusive{key.title()}"] = value
        elif key != "dependencies" and not (key.startswith("exclusive") and isinstance(value, bool)):
            modern[key] = value
    for name, needs in schema.get("dependencies", {}).items():
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        if name in modern.setdefault(key, {}):
            modern.setdefault("allOf", []).append({key: {name: needs}})
        else:
            modern[key][name] = needs
    return modern
