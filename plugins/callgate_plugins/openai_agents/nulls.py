"""In strict mode a function may require an argument, as null, that the policy reads as absent."""

from typing import Any

from callgate_plugins.common.retyping import forms


def with_nulls(value: Any, schema: Any, root: dict[str, Any], sent: Any) -> Any:
    """`value`, with the nulls that the model `sent` put back wherever the tool's own schema takes one."""
    shapes = list(forms(schema, root))
    if isinstance(value, list) and isinstance(sent, list) and len(value) == len(sent):
        items = {"anyOf": [form.get("items") for form in shapes]}
        return [with_nulls(item, items, root, raw) for item, raw in zip(value, sent, strict=True)]
    if not (isinstance(value, dict) and isinstance(sent, dict)):
        return value
    restored = dict(value)
    for name, raw in sent.items():
        field = {"anyOf": [form.get("properties", {}).get(name) for form in shapes]}
        if name in value:
            restored[name] = with_nulls(value[name], field, root, raw)
        elif raw is None and any("null" in form.get("type", "") for form in forms(field, root)):
            restored[name] = None
    return restored
