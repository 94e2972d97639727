"""An MCP server behind the gateway: kept connected, with its tools listed, and called once for each call."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, Self

import anyio
from mcp_types import CallToolResult, TextContent, Tool

from callgate import ToolError, TransientError
from callgate_plugins.gateway.config.settings import McpServer
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.mcp_servers.connection import Connection
from callgate_plugins.gateway.mcp_servers.failures import describe, outcome
from callgate_plugins.gateway.mcp_servers.questions import converse
from callgate_plugins.mcp.calls import Reply
from callgate_plugins.mcp.identity import Request

log = logging.getLogger("callgate.gateway")

FIRST_WAIT = 20.0
_CONNECT_TIMEOUT = 120  # a launcher such as npx may download the server first
_LIST_TIMEOUT = 15
_CHECK_EVERY = 30
_CHECK_AT_MOST_EVERY = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_UNASKED = "The tool had a question for the user, which could not be asked here and was cancelled."


class McpBackend:
    def __init__(self, server: McpServer, on_change: Callable[[], None]) -> None:
        self.name = server.name
        self.settings = server
        self.tools: dict[str, Tool] = {}
        self.server_name: str | None = None  # what it calls itself, once it has been reached
        self._on_change = on_change
        self._connection: Connection | None = None
        self._problem: str | None = None
        self._tried = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._life = anyio.CancelScope()
        self._keeper = asyncio.create_task(self._keep_connected())
        try:
            with anyio.move_on_after(FIRST_WAIT):
                await self._tried.wait()
            if self._problem and self.settings.command and self.server_name is None:
                raise BackendError(f"cannot start the MCP server {self.name!r}: {self._problem}")
        except BaseException:
            await self.__aexit__()
            raise
        if not self._tried.is_set():
            self._tried.set()
            self._report("it has not answered yet")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connection = None
        self._life.cancel()  # unlike `Task.cancel`, it lets the SDK finish stopping the program
        with anyio.CancelScope(shield=True):
            await asyncio.shield(self._keeper)

    @property
    def is_ready(self) -> bool:
        return self._connection is not None and not self._connection.has_exited

    @property
    def connection(self) -> Connection:
        if self._connection is None or self._connection.has_exited:
            raise TransientError(f"{self.name} is not connected")
        return self._connection

    def serves(self, tool: str) -> bool:
        return tool in self.tools

    async def call(
        self, tool: str, arguments: dict[str, Any], request: Request | None, *, progress_text: bool = False
    ) -> Reply:
        """A progress report's text is passed on only if asked for, since nothing redacts it."""
        connection = self.connection
        report = None
        if request and request.meta and request.meta.get("progress_token") is not None:
            report = partial(_report_progress, request, progress_text)
        name = tool.removeprefix(self.settings.prefix)
        send = partial(connection.session.call_tool, name, arguments, progress_callback=report)
        try:
            with connection.calls.one(request) as call:
                reply: Reply = await converse(send, request)
        except ToolError:
            raise
        except Exception as error:
            connection.stale.set()
            log.warning("%s: a call of %s failed: %s", self.name, tool, describe(error))
            raise outcome(error) from None
        if call.left_unasked and isinstance(reply, CallToolResult) and not reply.is_error:
            reply.content.append(TextContent(text=_UNASKED))
        return reply

    async def _keep_connected(self) -> None:
        pause = 0.0
        with self._life:
            async with anyio.create_task_group() as connections:
                while True:
                    began, ended = monotonic(), asyncio.Event()
                    connections.start_soon(self._connect, ended)
                    await ended.wait()
                    if monotonic() - began > _LONGEST_PAUSE:
                        pause = 0.0
                    await anyio.sleep(pause)
                    pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)

    async def _connect(self, ended: asyncio.Event) -> None:
        connection = Connection(self.settings)
        try:
            with anyio.fail_after(_CONNECT_TIMEOUT) as limit:
                async with connection.open(), anyio.create_task_group() as listening:
                    tools = await connection.tools()
                    limit.deadline = float("inf")
                    self._adopt(connection, tools)
                    listening.start_soon(connection.listen)
                    problem = await self._watch(connection)
                    self._connection = None
                    self._report(problem)
                    if self.settings.url:
                        ended.set()
                    while connection.calls.open:  # a server that takes no new calls may still finish these
                        await anyio.sleep(0.05)
                    listening.cancel_scope.cancel()
        except Exception as error:
            if not ended.is_set():
                self._connection = None
                self._report(describe(error))
        ended.set()
        self._tried.set()

    async def _watch(self, connection: Connection) -> str:
        """Keeps the tools up to date, and returns when the connection is of no more use, saying why."""
        while True:
            with anyio.move_on_after(_CHECK_EVERY if self.settings.url else None):
                await connection.stale.wait()
            connection.stale.clear()
            if connection.has_exited:
                return "it exited"
            try:
                with anyio.fail_after(_LIST_TIMEOUT):
                    self._adopt(connection, await connection.tools())
            except Exception as error:
                if self.settings.url:
                    return describe(error)
                if not connection.has_exited:  # it may only be busy, and a restart would cut its calls short
                    log.warning("%s: cannot list its tools: %s", self.name, describe(error))
            await anyio.sleep(_CHECK_AT_MOST_EVERY)

    def _adopt(self, connection: Connection, listed: list[Tool]) -> None:
        if self._problem:
            log.info("%s is connected", self.name)
        tools = {self.settings.prefix + tool.name: tool for tool in listed}
        changed = tools != self.tools or self.server_name is None
        self._connection, self._problem, self.server_name = connection, None, connection.server_name
        self._tried.set()
        if changed:
            self.tools = tools
            asyncio.get_running_loop().call_soon(self._on_change)  # a fault there is not the connection's

    def _report(self, problem: str) -> None:
        is_fatal = self.settings.command and not self._tried.is_set()  # entering raises it
        if problem != self._problem and not is_fatal:
            log.warning("%s is unavailable, and will be tried again: %s", self.name, problem)
        self._problem = problem


async def _report_progress(
    request: Request, with_text: bool, progress: float, total: float | None, message: str | None
) -> None:
    await request.session.report_progress(progress, total, message if with_text else None)
