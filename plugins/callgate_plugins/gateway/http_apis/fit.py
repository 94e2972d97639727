"""Whether each route fits its tool's schema."""

from collections.abc import Iterator
from typing import Any

from callgate import Engine
from callgate_plugins.gateway.config.settings import Route, Settings
from callgate_plugins.gateway.http_apis.requests import named_in


def check_routes(settings: Settings, engine: Engine) -> list[str]:
    """A line for each route that does not fit its tool's schema. A tool that the policy lacks never runs."""
    return [
        f"{route.place or api.name}: the route of {name} {fault}"
        for api in settings.http
        for name, route in api.tools.items()
        if name in engine.policy.tools
        for fault in _misfits(route, engine.policy.tools[name].schema)
    ]


def _misfits(route: Route, schema: dict[str, Any]) -> Iterator[str]:
    declared, required = _arguments(schema, schema.get("$defs", {}))
    in_path = named_in(route.path.partition("?")[0])
    used = [*named_in(route.path, *route.headers.values()), *route.query, *filter(None, [route.body])]
    for name in dict.fromkeys(used):
        if name not in declared | required:
            yield f"names {name!r}, which its schema lacks; correct the name, or add it to the properties"
        elif name in in_path and name not in required:
            yield f"has {name!r} in its path, but its schema does not require it; add it to required"


def _arguments(schema: Any, definitions: dict[str, Any]) -> tuple[set[str], set[str]]:
    """The names that a schema may take, and those that it surely requires."""
    if not isinstance(schema, dict):
        return set(), set()
    declared, required = set(schema.get("properties", ())), set(schema.get("required", ()))
    referred = definitions.get(schema.get("$ref", "").removeprefix("#/$defs/"))
    choices = [[part] for part in (referred, *schema.get("allOf", ()))]
    choices += [schema.get("anyOf", ()), schema.get("oneOf", ()), [schema.get("then"), schema.get("else")]]
    for branches in filter(None, choices):
        names, needs = zip(*(_arguments(branch, definitions) for branch in branches), strict=True)
        declared = declared.union(*names)
        required |= set.intersection(*needs)
    return declared, required
