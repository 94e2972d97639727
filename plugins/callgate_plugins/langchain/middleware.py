"""The hooks that LangChain and LangGraph call."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest

from callgate import Caller, Engine, Result
from callgate.plugin import DECLINED, aconfirm, confirm, run_in_thread
from callgate_plugins.common.context import CallerSource, SessionSource, find_caller, find_session
from callgate_plugins.langchain import questions
from callgate_plugins.langchain.dispatch import Dispatch
from callgate_plugins.langchain.node import PausingToolNode
from callgate_plugins.langchain.unparsed import with_unparsed_calls

_ADVICE = (
    'pass context={"caller": Caller(...)} to every invoke, resumes too, or caller= to CallgateMiddleware'
)


class CallgateMiddleware(AgentMiddleware[Any, Any]):
    """Judges every tool call of an agent. Put it last in `middleware`, next to the tools.

    `caller` and `session` are values, or functions of LangGraph's runtime. By default the caller is in the
    run's `context`, and the session is its `thread_id`.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        caller: CallerSource = None,
        session: SessionSource = None,
    ) -> None:
        self._engine, self._caller, self._session = engine, caller, session

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """For a graph of your own, in place of `ToolNode(tools, **options)`."""
        return PausingToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return _with_unparsed(handler(self._narrowed(request)), request)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return _with_unparsed(await handler(self._narrowed(request)), request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        engine, caller = self._engine, self._caller_of(request.runtime)
        dispatch = Dispatch(engine, request, handler, self._session_of(request.runtime))
        if answer := questions.last_answer(request):
            asked, agreed = answer
            confirm(engine, dispatch.call, caller, agreed, asked)
            if not agreed:
                return dispatch.reply(DECLINED)
        result = engine.run(dispatch.call, caller, dispatch.run)
        if (waiting := _to_ask(request, result)) and (approval := engine.approvals.get(waiting)):
            questions.ask(request, approval)
        return dispatch.reply(result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        engine, caller = self._engine, self._caller_of(request.runtime)
        dispatch = Dispatch(engine, request, handler, self._session_of(request.runtime))
        if answer := questions.last_answer(request):
            asked, agreed = answer
            await aconfirm(engine, dispatch.call, caller, agreed, asked)
            if not agreed:
                return dispatch.reply(DECLINED)
        result = await engine.arun(dispatch.call, caller, dispatch.arun)
        waiting = _to_ask(request, result)
        if waiting and (approval := await run_in_thread(engine.approvals.get, waiting)):
            questions.ask(request, approval)
        return dispatch.reply(result)

    def _caller_of(self, runtime: Any) -> Caller:
        return find_caller(self._caller, runtime, runtime.context, _ADVICE)

    def _session_of(self, runtime: ToolRuntime[Any, Any]) -> str | None:
        return find_session(self._session, runtime, runtime.config["configurable"].get("thread_id"))

    def _narrowed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        engine, caller = self._engine, self._caller_of(request.runtime)

        def is_shown(tool: BaseTool | dict[str, Any]) -> bool:
            name = _name(tool)
            # A dict that the policy does not name is the provider's own tool, such as web search.
            return engine.may_use(name, caller) or (
                isinstance(tool, dict) and name not in engine.policy.tools
            )

        return request.override(tools=list(filter(is_shown, request.tools)))


def _name(tool: BaseTool | dict[str, Any]) -> str:
    return str(tool.get("function", tool).get("name", "")) if isinstance(tool, dict) else tool.name


def _to_ask(request: ToolCallRequest, result: Result) -> str | None:
    return result.approval_id if result.code == "approval_required" and questions.can_pause(request) else None


def _with_unparsed(response: ModelResponse[Any], request: ModelRequest[Any]) -> ModelResponse[Any]:
    names = set(map(_name, request.tools))  # not the tool for structured output, which no node answers
    result = [with_unparsed_calls(m, names) if isinstance(m, AIMessage) else m for m in response.result]
    return replace(response, result=result)
