"""The engine with its backends: what every front calls."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from callgate import Call, Caller, Engine, PolicyError, Result, ToolDefinition, ToolError, TransientError
from callgate.plugin import UnnamedStoreError
from callgate_plugins.gateway.config.settings import Settings
from callgate_plugins.gateway.errors import BackendError
from callgate_plugins.gateway.http_apis.backend import HttpBackend
from callgate_plugins.gateway.http_apis.fit import check_routes
from callgate_plugins.gateway.mcp_servers import drift
from callgate_plugins.gateway.mcp_servers.backend import McpBackend
from callgate_plugins.gateway.sessions import require_sessions
from callgate_plugins.gateway.watching import PolicyWatcher
from callgate_plugins.gateway.work import CUT_SHORT, STOPPING, Work
from callgate_plugins.mcp import Data, answer, answer_as_data, results
from callgate_plugins.mcp.calls import Reply
from callgate_plugins.mcp.identity import Request

log = logging.getLogger("callgate.gateway")


def store_url(settings: Settings) -> str | None:
    return settings.store or os.environ.get("CALLGATE_STORE") or None


class Gateway:
    """Making one loads the policy. `async with` starts the backends and follows the policy's files."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine.load(settings.policy, store=settings.store, audit=settings.audit)
        self.mcp_backends = [McpBackend(server, self._changed) for server in settings.mcp]
        self.backends: list[McpBackend | HttpBackend] = [*self.mcp_backends, *map(HttpBackend, settings.http)]
        self.work = Work()
        self.on_change: list[Callable[[], None]] = []  # told when a list of tools may have changed
        self._started = False
        self._reported: list[str] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, self.engine.close)
            require_sessions(self.settings, self.engine)
            for backend in self.backends:
                await stack.enter_async_context(backend)
            self._require_one_backend_each(self.engine.policy.tools)
            self._started = True
            self._changed()
            watcher = PolicyWatcher(self.settings.policy, self.engine, self._reload)
            stack.callback(asyncio.create_task(watcher.run()).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._started = False
        await self._stack.aclose()

    def backend(self, tool: str) -> McpBackend | HttpBackend | None:
        """None too if a second backend has begun to claim the tool: a call must not go to the wrong one."""
        serving = [backend for backend in self.backends if backend.serves(tool)]
        return serving[0] if len(serving) == 1 else None

    def tools(self, caller: Caller) -> list[ToolDefinition]:
        """Those that the caller may use and a backend serves."""
        tools = []
        for tool in self.engine.tools(caller):
            backend = self.backend(tool.name)
            if isinstance(backend, McpBackend) and not tool.description:
                tools.append(replace(tool, description=backend.tools[tool.name].description or ""))
            elif backend:
                tools.append(tool)
        return tools

    async def call(self, call: Call, caller: Caller) -> Result:
        """For REST: the result's value is plain data."""
        if self.work.draining:
            return STOPPING
        answering = answer_as_data(self.engine, call, caller, partial(self._dispatch, call.name))
        result = await self.work.run(answering)
        return CUT_SHORT if result is None else result

    async def answer(self, call: Call, caller: Caller, request: Request) -> Reply:
        """For MCP."""
        if self.work.draining:
            return results.from_result(STOPPING)
        answering = answer(self.engine, call, caller, request, partial(self._dispatch, call.name))
        return await self.work.run(answering) or results.from_result(CUT_SHORT)

    async def _dispatch(self, tool: str, arguments: dict[str, Any], request: Request | None) -> Reply | Data:
        backend = self.backend(tool)
        rules = self.engine.policy.tools.get(tool)
        if isinstance(backend, McpBackend):
            return await backend.call(
                tool, arguments, request, progress_text=bool(rules and not rules.output)
            )
        if backend:
            return Data(await backend.call(tool, arguments, rules.output if rules else None))
        if all(backend.is_ready for backend in self.backends):
            raise ToolError("The gateway has no backend for this tool.")
        raise TransientError

    def _clashes(self, tools: Iterable[str]) -> list[str]:
        return [
            f"the tool {tool!r} is offered by {' and '.join(names)}: give an MCP server a prefix"
            for tool in tools
            if len(names := [backend.name for backend in self.backends if backend.serves(tool)]) > 1
        ]

    def _require_one_backend_each(self, tools: Iterable[str]) -> None:
        if clashes := self._clashes(tools):
            raise BackendError("; ".join(clashes))

    def _changed(self) -> None:
        if not self._started:
            return
        lines = self._clashes(self.engine.policy.tools) + drift.find(self.engine, self.backends)
        lines += check_routes(self.settings, self.engine)
        known, self._reported = set(self._reported), lines
        for line in lines:
            if line not in known:
                log.warning("%s", line)
        for listener in self.on_change:
            listener()

    async def _reload(self) -> str | None:
        """Returns why the files cannot be used, if they cannot."""
        # A trial first, since a reload cannot be taken back, and is audited even if nothing has changed.
        store = "memory://" if store_url(self.settings) else None
        try:
            trial = await asyncio.to_thread(Engine.load, self.settings.policy, store=store, audit=False)
            trial.close()
            if trial.policy.digest == self.engine.policy.digest:
                return None
            require_sessions(self.settings, trial)
            self._require_one_backend_each(trial.policy.tools.keys() - self.engine.policy.tools.keys())
            await asyncio.to_thread(self.engine.reload)
        except UnnamedStoreError as error:
            return f"{error.problems[0].source}: this tool keeps state, so restart the gateway with a store"
        except PolicyError as error:
            return "; ".join(f"{item.source}:{item.source.column}: {item.cause}" for item in error.problems)
        except BackendError as error:
            return str(error)
        log.info("reloaded the policy, now %.12s", self.engine.policy.digest)
        self._changed()
        return None
