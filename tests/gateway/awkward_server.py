"""An MCP server whose tools misbehave on request: `awkward_server.py NOTES [legacy] [PORT]`.

Each call, and each cancellation, adds a line to the file NOTES.
"""

import os
import re
import sys

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.responses import Response

NOTES, *OPTIONS = sys.argv[1:]
SECRET = "hunter2"
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}
names = ["echo", "fail", "die", "hang", "misshapen", "progress", "ask", "grow", "status"]
bus = InMemorySubscriptionBus()


def note(line):
    with open(NOTES, "a") as notes:  # noqa: PTH123
        print(line, file=notes)


def text(value, **fields):
    return types.CallToolResult(content=[types.TextContent(text=value)], **fields)


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names[start : start + 4]]
    for tool in tools:
        if tool.name == "misshapen":
            tool.output_schema = {"type": "object", "required": ["id"]}
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 4) if names[start + 4 :] else None)


async def call_tool(ctx, params):
    note(params.name)
    arguments, modern = params.arguments, ctx.protocol_version >= "2026"
    match params.name:
        case "echo":
            headers = dict(getattr(ctx.request, "headers", {}))
            seen = {"arguments": arguments, "meta": ctx.meta, "headers": headers, "modern": modern}
            return text("", structured_content=seen | {"pid": os.getpid()})
        case "fail" if "code" in arguments:
            raise MCPError(arguments["code"], arguments.get("text", SECRET))
        case "fail":
            return text(arguments["text"], is_error=True)
        case "die":
            os._exit(1)
        case "hang":
            try:
                await anyio.sleep_forever()
            finally:
                note("cancelled")
        case "progress":
            await ctx.session.report_progress(1, 2, SECRET)
            await anyio.sleep(0.05)
        case "ask" if not modern:
            answer = await ctx.session.elicit_form("Who?", FORM, ctx.request_id)
            return text(answer.content["name"] if answer.content else answer.action)
        case "ask" if params.request_state == "asked":
            return text(params.input_responses["who"].content["name"])
        case "ask":
            form = types.ElicitRequestFormParams(message="Who?", requested_schema=FORM)
            questions = {"who": types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=questions, request_state="asked")
        case "grow":
            names.append("grown")
            await (bus.publish(ToolsListChanged()) if modern else ctx.session.send_tool_list_changed())
    return text("done")


async def list_resources(ctx, params):
    return types.ListResourcesResult(resources=[types.Resource(name="motto", uri="note://motto")])


async def read_resource(ctx, params):
    if params.uri != "note://motto":
        raise MCPError(types.INVALID_PARAMS if params.uri == "note://none" else types.INTERNAL_ERROR, SECRET)
    contents = [types.TextResourceContents(uri=params.uri, text="Measure twice.")]
    return types.ReadResourceResult(contents=contents, cache_scope="public", ttl_ms=60_000)


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])


async def get_prompt(ctx, params):
    content = types.TextContent(text=f"{params.name} {params.arguments['who']}")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])


server = Server(
    "Awkward Server",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_subscriptions_listen=ListenHandler(bus),
)


async def on_stdio():
    async with stdio_server() as (read, write):
        if "legacy" in OPTIONS:  # it refuses the newer era's probe, as an older server does
            probe = await read.receive()
            refusal = types.ErrorData(code=types.METHOD_NOT_FOUND, message="Method not found")
            await write.send(
                type(probe)(types.JSONRPCError(jsonrpc="2.0", id=probe.message.id, error=refusal))
            )
        await server.run(read, write, server.create_initialization_options(NotificationOptions(True)))


def on_http(app):
    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if "legacy" in OPTIONS and headers.get(b"mcp-method") == b"server/discover":
            return await Response(status_code=400)(scope, receive, send)
        unread = [await receive()]
        if status := re.search(rb'"status":(\d+)', unread[0].get("body", b"")):
            note("status")
            return await Response(None, int(status[1]), {"location": "/mcp"})(scope, receive, send)

        async def again():
            return unread.pop() if unread else await receive()

        return await app(scope, again, send)

    uvicorn.run(guarded, port=int(OPTIONS[-1]), log_level="critical")


if OPTIONS and OPTIONS[-1].isdigit():
    on_http(server.streamable_http_app())
else:
    print("awkward server starting", file=sys.stderr)
    anyio.run(on_stdio)
