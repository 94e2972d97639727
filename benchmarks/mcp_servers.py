"""The other processes of the gateway's load test: `mcp_servers.py echo|proxy stdio|http [UPSTREAM_URL]`."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
import workload
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent, Tool
from uvicorn.loops.auto import auto_loop_factory

TOOL = "echo"


def command(*words: str) -> list[str]:
    return [sys.executable, __file__, *words]


async def echo(transport: str) -> None:
    async def list_tools(*_: object) -> ListToolsResult:
        return ListToolsResult(tools=[Tool(name=TOOL, input_schema=workload.SCHEMA)])

    async def call_tool(_: object, params: CallToolRequestParams) -> CallToolResult:
        text = TextContent(text=json.dumps(params.arguments))
        return CallToolResult(content=[text], structured_content=params.arguments)

    server = Server("echo", on_list_tools=list_tools, on_call_tool=call_tool)
    if transport == "http":
        return await _listen(server.streamable_http_app(json_response=True))
    async with stdio_server() as (incoming, outgoing):
        return await server.run(incoming, outgoing, server.create_initialization_options())


async def proxy(transport: str, url: str | None = None) -> None:
    import fastmcp
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    fastmcp.settings.check_for_updates = "off"
    logging.getLogger("fastmcp").setLevel(logging.WARNING)
    program, *arguments = command("echo", "stdio")
    # Given a client that is already connected, the proxy keeps that one session for every call.
    async with fastmcp.Client(url or StdioTransport(program, arguments, keep_alive=False)) as upstream:
        server = create_proxy(upstream)
        if transport == "http":
            return await _listen(server.http_app(json_response=True))
        return await server.run_stdio_async(show_banner=False)


async def _listen(app: Any) -> None:
    config = uvicorn.Config(app, host="127.0.0.1", port=0, access_log=False, timeout_keep_alive=75)
    await uvicorn.Server(config).serve()


if __name__ == "__main__":
    role: Callable[..., Any] = {"echo": echo, "proxy": proxy}[sys.argv[1]]
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:  # the same loop as the gateway's
        runner.run(role(*sys.argv[2:]))
