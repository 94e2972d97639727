"""One tool call, between LangGraph and the engine."""

from collections.abc import Callable
from typing import Any

from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest

from callgate import Call, Engine, Result, ToolError, current
from callgate.plugin import Paused
from callgate_plugins.common.threads import to_its_end
from callgate_plugins.langchain import replies
from callgate_plugins.langchain.unparsed import UNPARSED
from callgate_plugins.langchain.watch import Watch


class Dispatch:
    """`run` and `arun` are the engine's handlers."""

    def __init__(
        self, engine: Engine, request: ToolCallRequest, execute: Callable[..., Any], session: str | None
    ) -> None:
        made = request.tool_call
        arguments = made["args"]
        self._unparsed = UNPARSED in arguments
        self.call = Call(
            made["name"], str(arguments[UNPARSED]) if self._unparsed else arguments, session, made["id"]
        )
        self._engine, self._request, self._execute = engine, request, execute
        self._watches: dict[int, Watch] = {}  # by attempt, since one that timed out may still finish

    def _prepare(self, arguments: dict[str, Any]) -> tuple[Watch, ToolCallRequest]:
        request = self._request
        if self._unparsed:
            raise ToolError("It did not run: its arguments could not be read.")
        if request.tool is None:
            raise ToolError("It did not run: this agent does not have that tool.")
        watch = self._watches[current().attempt] = Watch(request.tool, arguments)
        return watch, request.override(tool=watch.tool, tool_call={**request.tool_call, "args": arguments})

    def run(self, /, **arguments: Any) -> Any:
        watch, request = self._prepare(arguments)
        with watch.settling():
            watch.output = self._execute(request)
        return self._value(watch)

    async def arun(self, /, **arguments: Any) -> Any:
        watch, request = self._prepare(arguments)
        with watch.settling():
            watch.output = await to_its_end(self._execute(request), lambda: watch.on_thread)
        return self._value(watch)

    def _value(self, watch: Watch) -> Any:
        value = watch.value(self.call.id)
        return replies.with_added_messages(value, watch.output, self._request) if self._filters() else value

    def _filters(self) -> bool:
        tool = self._engine.policy.tools.get(self.call.name)
        return tool is None or bool(tool.output)  # None: a reload has just removed it

    def reply(self, result: Result) -> Any:
        """Returns or raises what LangGraph should get."""
        if isinstance(result.error, Paused) and result.error.__cause__:
            raise result.error.__cause__
        if result.code != "ok":
            return replies.message(self._request, result)
        output = self._watches[result.attempts].output
        if self._filters():
            output = replies.filtered(output, self._request, result)
        if isinstance(output, ParentCommand):
            raise output
        return output
