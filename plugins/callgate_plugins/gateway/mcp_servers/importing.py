"""`callgate init --mcp`: asks a live server for its tools."""

from collections.abc import Sequence
from typing import Any

from callgate.plugin import needs_extra
from callgate.plugin.commands import CouldNotRun

with needs_extra("gateway"):
    import anyio
    from mcp_types import Tool

    from callgate_plugins.gateway.config.settings import inline_server
    from callgate_plugins.gateway.mcp_servers.connection import Connection
    from callgate_plugins.gateway.mcp_servers.failures import describe

_RECORDED = {"name", "description", "input_schema", "output_schema", "annotations"}


def list_tools(command: Sequence[str], timeout: float) -> dict[str, Any]:
    """What the server calls itself, and every page of its tools: `{"server": NAME, "tools": [...]}`."""
    try:
        return anyio.run(_ask, Connection(inline_server(command)), timeout)
    except Exception as error:
        cause = f"cannot list the tools of {command[0]!r}: {describe(error)}"
        raise CouldNotRun(f"{cause}. The command must start an MCP server on standard input") from error


async def _ask(connection: Connection, timeout: float) -> dict[str, Any]:
    with anyio.fail_after(timeout):
        async with connection.open():
            tools = [as_recorded(tool) for tool in await connection.tools()]
            return {"server": connection.server_name, "tools": tools}


def as_recorded(tool: Tool) -> dict[str, Any]:
    return tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_RECORDED)
