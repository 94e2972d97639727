"""The tools that a caller may use, in terms that a provider accepts."""

import re
from typing import Any, NamedTuple

from callgate.calls import Caller
from callgate.engine import Engine, ToolDefinition
from callgate.errors import PolicyError, Problem
from callgate.formats.schemas import Dialect, object_schema, strict_schema


class Names(NamedTuple):
    """The tool names that a provider accepts."""

    provider: str
    pattern: str
    rule: str


def short_names(provider: str, longest: int = 64) -> Names:
    return Names(provider, rf"[\w-]{{1,{longest}}}", f"up to {longest} ASCII letters, digits, _ and -")


def usable(engine: Engine, caller: Caller, names: Names) -> list[ToolDefinition]:
    """Raises `PolicyError` for the names that the provider would reject."""
    written, tools = engine.policy.tools, engine.tools(caller)
    problems = [
        Problem(
            written[tool.name].source,
            f"{names.provider} would reject the tool name {tool.name!r}",
            f"Rename it, with {names.rule}.",
        )
        for tool in tools
        if not re.fullmatch(names.pattern, tool.name, re.ASCII)
    ]
    if problems:
        raise PolicyError(problems)
    return tools


def definition(tool: ToolDefinition, schema_key: str, dialect: Dialect | None = None) -> dict[str, Any]:
    """Name, any description, and schema. It has `strict` only if the dialect can express the schema."""
    described = {"name": tool.name} | ({"description": tool.description} if tool.description else {})
    if dialect and (schema := strict_schema(tool.schema, dialect)):
        return described | {schema_key: schema, "strict": True}
    return described | {schema_key: object_schema(tool.schema)}
