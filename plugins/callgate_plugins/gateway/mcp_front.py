"""The gateway as an MCP server, for clients of both protocol eras and on any transport."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from mcp.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp_types import CallToolRequestParams, ListToolsResult, NotificationParams, Tool, ToolAnnotations
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callgate import Call, Caller, ToolDefinition
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.mcp_servers import relay
from callgate_plugins.gateway.mcp_servers.backend import McpBackend
from callgate_plugins.mcp import keeps_output_schema, named_session
from callgate_plugins.mcp.calls import Reply
from callgate_plugins.mcp.identity import Request


class McpFront(Server[Any]):
    """`session` is that of calls which name none. `stateless` is for a transport that keeps no connection."""

    def __init__(
        self,
        gateway: Gateway,
        caller_of: Callable[[Request], Caller],
        *,
        session: str | None = None,
        stateless: bool = False,
    ) -> None:
        self._gateway, self._caller_of = gateway, caller_of
        self._session, self._stateless = session, stateless
        self._bus = InMemorySubscriptionBus()
        self._announcing: set[asyncio.Task[None]] = set()
        self.listeners = ListenHandler(self._bus)
        super().__init__(
            "callgate",
            version=version("callgate"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=self.listeners,
            get_tool_input_schema=self._schema,  # or the SDK lists every tool for each call
            **relay.handlers(gateway.mcp_backends, caller_of, gateway.engine),
        )
        self.middleware.clear()  # the SDK's span would double the engine's
        if not stateless:
            self.add_notification_handler("notifications/initialized", NotificationParams, self._keep_told)
        gateway.on_change.append(self._announce)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=not self._stateless))

    async def _call_tool(self, request: Request, params: CallToolRequestParams) -> Reply:
        named = named_session(request) if self._gateway.settings.sessions == "named" else None
        call = Call(params.name, params.arguments, named or self._session, str(request.request_id))
        return await self._gateway.answer(call, self._caller_of(request), request)

    async def _list_tools(self, request: Request, _params: object) -> ListToolsResult:
        modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        tools = self._gateway.tools(self._caller_of(request))
        return ListToolsResult(tools=[self._listed(tool, modern) for tool in tools])

    def _listed(self, tool: ToolDefinition, modern: bool) -> Tool:
        listed = Tool(name=tool.name, description=tool.description or None, input_schema=_input(tool.schema))
        hints = ToolAnnotations()
        backend = self._gateway.backend(tool.name)
        if isinstance(backend, McpBackend):
            own = backend.tools[tool.name]
            listed.title, hints = own.title, own.annotations or hints
            sendable = modern or (own.output_schema or {}).get("type") == "object"
            if sendable and keeps_output_schema(self._gateway.engine, tool.name):
                listed.output_schema = own.output_schema
        # Clients skip their own prompts on these hints, so the policy's word outranks the backend's.
        listed.annotations = hints.model_copy(
            update={
                "read_only_hint": tool.retry == "read_only",
                "idempotent_hint": tool.retry != "side_effecting",
            }
        )
        return listed

    def _schema(self, name: str) -> dict[str, Any] | None:
        tool = self._gateway.engine.policy.tools.get(name)
        return tool.schema if tool else None

    def _announce(self) -> None:
        task = asyncio.create_task(self._bus.publish(ToolsListChanged()))
        self._announcing.add(task)
        task.add_done_callback(self._announcing.discard)

    async def _keep_told(self, request: Request, _params: object) -> None:
        """Runs for as long as a handshake-era connection does, whose end cancels it."""
        changed = asyncio.Event()
        unsubscribe = self._bus.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await request.session.send_tool_list_changed()
        finally:
            unsubscribe()


def _input(schema: dict[str, Any]) -> dict[str, Any]:
    """MCP wants `type: object` at the root, and an object, never a boolean, for each property."""
    properties: dict[str, Any] = {
        name: ({} if sub else {"not": {}}) if isinstance(sub, bool) else sub
        for name, sub in schema.get("properties", {}).items()
    }
    return schema | {"type": "object", "properties": properties}
