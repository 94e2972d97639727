"""Resources and prompts. No policy judges them, so they go only to the roles that the gateway file names."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import anyio
from mcp import MCPError
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    GetPromptRequestParams,
    ListPromptsResult,
    ListResourcesResult,
    ListResourceTemplatesResult,
    ReadResourceRequestParams,
    ReadResourceResult,
)

from callgate import Caller, Engine, ToolError
from callgate_plugins.gateway.mcp_servers.backend import McpBackend
from callgate_plugins.gateway.mcp_servers.connection import all_pages
from callgate_plugins.gateway.mcp_servers.failures import describe
from callgate_plugins.gateway.mcp_servers.questions import converse
from callgate_plugins.mcp.identity import Request

log = logging.getLogger("callgate.gateway")

_TIMEOUT = 30
_NOT_FOUND = (INVALID_PARAMS, METHOD_NOT_FOUND, -32002)  # the last is the handshake era's, for a resource


def handlers(
    backends: Iterable[McpBackend], caller_of: Callable[[Request], Caller], engine: Engine
) -> dict[str, Any]:
    """Keyword arguments for `mcp.server.Server`."""
    relay = _Relay(list(backends), caller_of, engine)
    found: dict[str, Any] = {}
    if any(backend.settings.resources for backend in relay.backends):
        found["on_list_resources"] = relay.list_resources
        found["on_list_resource_templates"] = relay.list_templates
        found["on_read_resource"] = relay.read_resource
    if any(backend.settings.prompts for backend in relay.backends):
        found["on_list_prompts"] = relay.list_prompts
        found["on_get_prompt"] = relay.get_prompt
    return found


class _Relay:
    def __init__(
        self, backends: list[McpBackend], caller_of: Callable[[Request], Caller], engine: Engine
    ) -> None:
        self.backends, self._caller_of, self._engine = backends, caller_of, engine

    async def list_resources(self, request: Request, _: object) -> ListResourcesResult:
        return ListResourcesResult(resources=await self._list(request, "resources", "resources"))

    async def list_templates(self, request: Request, _: object) -> ListResourceTemplatesResult:
        templates = await self._list(request, "resources", "resource_templates")
        return ListResourceTemplatesResult(resource_templates=templates)

    async def list_prompts(self, request: Request, _: object) -> ListPromptsResult:
        return ListPromptsResult(prompts=await self._list(request, "prompts", "prompts"))

    async def read_resource(self, request: Request, params: ReadResourceRequestParams) -> Any:
        for backend in self._open_to(request, "resources"):
            if reply := await _get(backend, request, "read_resource", params.uri):
                # The server's leave to cache it for everyone does not hold where roles decide.
                return (
                    ReadResourceResult(contents=reply.contents)
                    if isinstance(reply, ReadResourceResult)
                    else reply
                )
        raise MCPError(INVALID_PARAMS, "There is no such resource.")

    async def get_prompt(self, request: Request, params: GetPromptRequestParams) -> Any:
        for backend in self._open_to(request, "prompts"):
            if params.name.startswith(prefix := backend.settings.prefix):
                name = params.name.removeprefix(prefix)
                if reply := await _get(backend, request, "get_prompt", name, params.arguments):
                    return reply.model_copy(update={"meta": None})
        raise MCPError(INVALID_PARAMS, "There is no such prompt, or it does not take these arguments.")

    def _open_to(self, request: Request, kind: str) -> list[McpBackend]:
        caller = self._caller_of(request)
        return [b for b in self.backends if self._engine.has_role(getattr(b.settings, kind), caller)]

    async def _list(self, request: Request, kind: str, field: str) -> list[Any]:
        """One server that is down does not hide the others' items."""
        found: list[Any] = []
        for backend in self._open_to(request, kind):
            if not (backend.is_ready and backend.connection.offers(kind)):
                continue
            try:
                with anyio.fail_after(_TIMEOUT):
                    items = await all_pages(getattr(backend.connection.session, f"list_{field}"), field)
            except Exception as error:
                if not _is_not_found(error):
                    log.warning("%s: cannot list its %s: %s", backend.name, kind, describe(error))
                continue
            prefix = backend.settings.prefix if kind == "prompts" else ""
            found += [item.model_copy(update={"name": prefix + item.name}) for item in items]
        return found


async def _get(backend: McpBackend, request: Request, method: str, *arguments: object) -> Any:
    """The server's reply, or None if it has no such thing."""
    try:
        connection = backend.connection
        with anyio.fail_after(_TIMEOUT), connection.calls.one(request):
            return await converse(partial(getattr(connection.session, method), *arguments), request)
    except ToolError:
        raise MCPError(INTERNAL_ERROR, "This needs input that cannot be asked for here.") from None
    except Exception as error:
        if _is_not_found(error):
            return None
        log.warning("%s: %s failed: %s", backend.name, method, describe(error))
        raise MCPError(INTERNAL_ERROR, "The server behind the gateway could not answer.") from None


def _is_not_found(error: Exception) -> bool:
    return isinstance(error, MCPError) and error.code in _NOT_FOUND
