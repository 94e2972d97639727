"""One connection to an MCP server, in whichever era it speaks."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, Self

import anyio
import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, stdio_client
from mcp.client.session import IncomingMessage
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import (
    ElicitationCapability,
    FormElicitationCapability,
    Implementation,
    PaginatedRequestParams,
    Tool,
    ToolListChangedNotification,
)

from callgate_plugins.gateway.config.settings import McpServer
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.mcp_servers.failures import check_status, innermost
from callgate_plugins.gateway.mcp_servers.questions import Calls

log = logging.getLogger("callgate.gateway")

_MOST_PAGES = 1000
_LARGEST_EVENT = 64 << 20
_RELISTEN_AFTER = 5


class Connection:
    session: ClientSession

    def __init__(self, server: McpServer) -> None:
        self.calls = Calls()
        self.stale = asyncio.Event()  # its tools may have changed, or it may be gone
        self.has_exited = False
        self._server = server
        self._has_warned = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        for name in ("mcp.client", "client", "httpx2"):  # they log URLs, and results that do not parse
            logging.getLogger(name).setLevel(logging.CRITICAL)
        async with AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(self._client("auto"))
            except Exception as error:
                if self._server.url or not isinstance(innermost(error), ConnectionClosedError):
                    raise
                # Some older servers exit when their first request is the newer era's probe.
                self.has_exited = False
                client = await stack.enter_async_context(self._client("legacy"))
            self.session = client.session
            yield

    @property
    def server_name(self) -> str:
        """What the server calls itself."""
        return self.session.server_info.name if self.session.server_info else ""

    def offers(self, capability: str) -> bool:
        return getattr(self.session.server_capabilities, capability, None) is not None

    async def tools(self) -> list[Tool]:
        try:
            return await all_pages(self.session.list_tools, "tools")
        except MCPError as error:
            if self.offers("tools") or type(error) is not MCPError:
                raise
            return []

    async def listen(self) -> None:
        """In the newer era, a server tells of changes only on a stream that the client keeps open."""
        found = self.session.discover_result
        while found and found.capabilities.tools and found.capabilities.tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with listen(self.session, tools_list_changed=True) as changes:
                    self.stale.set()  # for a change before it began
                    async for _ in changes:
                        self.stale.set()
            self.stale.set()
            await anyio.sleep(_RELISTEN_AFTER)

    def _client(self, mode: str) -> Client:
        return Client(
            self._http(self._server.url) if self._server.url else self._stdio(),
            mode=mode,
            client_info=Implementation(name="callgate", version=version("callgate")),
            message_handler=self._on_message,
            elicitation_callback=self.calls.on_question,
            elicitation_capabilities=ElicitationCapability(form=FormElicitationCapability()),
            validate_tool_results=False,  # a tool whose result is misshapen has still run
            cache=None,
        )

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=self._server.headers,
                timeout=httpx2.Timeout(None, connect=5),  # the policy times a call
                # An idle connection is dropped before a server would drop it under a call.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=1),
                event_hooks={"response": [check_status]},
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        server = self._server
        program, *arguments = server.command
        if server.cwd and not server.cwd.is_dir():
            raise BackendError(f"its folder {str(server.cwd)!r} does not exist")
        parameters = StdioServerParameters(command=program, args=arguments, env=server.env, cwd=server.cwd)
        async with AsyncExitStack() as stack:
            try:
                read, write = await stack.enter_async_context(
                    stdio_client(parameters, sys.__stderr__ or sys.stderr)
                )
            except OSError as error:
                raise BackendError(f"{program!r} cannot be run: {error.strerror}") from None
            yield _Output(read, self._on_exit), write

    def _on_exit(self) -> None:
        self.has_exited = True
        self.stale.set()

    async def _on_message(self, message: IncomingMessage) -> None:
        if isinstance(message, ToolListChangedNotification):
            self.stale.set()
        elif isinstance(message, Exception) and not self._has_warned:
            self._has_warned = True
            log.warning("%s: ignoring output that is not an MCP message", self._server.name)


class _Output:
    """A program's messages. The SDK tells nobody when they end, so an idle server's death would be missed."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __aiter__(self) -> Any:
        return self._stream

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()


async def all_pages(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items: list[Any] = []
    params = None
    for _ in range(_MOST_PAGES):
        page = await list_page(params=params)
        items += getattr(page, field)
        if not page.next_cursor:
            return items
        params = PaginatedRequestParams(cursor=page.next_cursor)
    raise BackendError(f"its list of {field} goes on past {_MOST_PAGES} pages")
