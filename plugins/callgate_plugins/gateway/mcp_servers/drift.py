"""How the MCP servers' tools differ from those that the policy was written for."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from callgate import Engine
from callgate_plugins.gateway.mcp_servers.backend import McpBackend
from callgate_plugins.gateway.mcp_servers.importing import as_recorded

_RECORDS = "*.offered.json"
_MOST_NAMED = 20
_ACCEPT = "review, then accept with `callgate init --mcp --record`"


def find(engine: Engine, backends: Iterable[Any]) -> list[str]:
    """A line for each difference. A server that has not been reached yet has none."""
    records, lines = _read_records(engine)
    backends = list(backends)
    schemas = {name: tool.schema for name, tool in engine.policy.tools.items()}
    servers = [backend for backend in backends if isinstance(backend, McpBackend)]
    reached = [backend for backend in servers if backend.server_name is not None]
    for backend in reached:
        prefix = backend.settings.prefix
        live = {name: as_recorded(tool) for name, tool in backend.tools.items()}
        comparisons = [
            list(_since({prefix + name: tool for name, tool in tools.items()}, live, schemas))
            for server_name, tools in records
            if server_name == backend.server_name
        ]
        found = min(comparisons, key=len) if comparisons else _unlisted(live, schemas)
        for name in live:
            if name in schemas:
                found += _misfits(name, schemas[name], live[name]["inputSchema"])
        lines += [f"{backend.name}: {line}" for line in found]
    if reached == servers:
        lines += [
            f"no backend offers the tool {name!a}, which the policy lists: it was dropped, or is misnamed"
            for name in schemas
            if not any(backend.serves(name) for backend in backends)
        ]
    return lines


def _read_records(engine: Engine) -> tuple[list[tuple[str, dict[str, Any]]], list[str]]:
    records, problems = [], []
    folders = {Path(file).parent for file in engine.policy.files}
    for path in sorted(path for folder in folders for path in folder.glob(_RECORDS)):
        try:
            record = json.loads(path.read_bytes())
            records.append((record["server"], {tool["name"]: tool for tool in record["tools"]}))
        except OSError, ValueError, LookupError, TypeError, RecursionError:
            problems.append(f"{path} cannot be read; write it again with `callgate init --mcp --record`")
    return records, problems


def _since(then: dict[str, Any], now: dict[str, Any], listed: dict[str, Any]) -> Iterator[str]:
    """A tool that the policy left out may change unremarked."""
    for name in now:
        if name not in then:
            if name not in listed:
                yield f"added the tool {name!a}, which the policy does not list; {_ACCEPT}"
        elif name in listed and now[name] != then[name]:
            old, new = then[name], now[name]
            parts = [part for part in {**old, **new} if old.get(part) != new.get(part)]
            yield f"changed the {', '.join(parts)} of {name!a}; {_ACCEPT}"


def _unlisted(live: dict[str, Any], listed: dict[str, Any]) -> list[str]:
    names = [ascii(name) for name in live if name not in listed]
    shown = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
    return [f"offers tools that the policy does not list: {shown}; {_ACCEPT}"] if names else []


def _misfits(name: str, allowed: dict[str, Any], offered: dict[str, Any]) -> Iterator[str]:
    """Where the policy allows what the server does not take. A policy that allows less is only stricter."""
    ours, theirs = _arguments(allowed), _arguments(offered)
    if ours is None:
        return
    if theirs is not None:
        for argument in sorted(ours - theirs):
            yield f"{name!a} has no argument {argument!a}, which the policy allows"
    required = offered.get("required")
    for argument in required if isinstance(required, list) else ():
        if str(argument) not in ours:
            yield f"{name!a} requires the argument {argument!a}, which the policy does not allow"


def _arguments(schema: dict[str, Any]) -> set[str] | None:
    """Their names; None where `properties` may not hold them all."""
    properties = schema.get("properties")
    composed = schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"}
    if composed or not isinstance(properties, dict) or schema.get("additionalProperties", False) is not False:
        return None
    return set(properties)
