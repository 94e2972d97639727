"""A `ToolNode` that can pause one call of several."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Interrupt

from callgate_plugins.langchain.questions import CHECKPOINTER, alone


class PausingToolNode(ToolNode):
    """Each call is a task, whose result LangGraph keeps. So resuming the node runs no finished call again."""

    def _func(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        whole = super()._func
        if not (parts := self._parts(input, config)):
            return whole(input, config, runtime)

        @task
        def tool_call(place: int) -> Any:
            return whole(parts[place], alone(get_config()), runtime)

        futures: list[Any] = [tool_call(place) for place in range(len(parts))]
        return self._joined(input, [future.exception() or future.result() for future in futures])

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        whole = super()._afunc
        if not (parts := self._parts(input, config)):
            return await whole(input, config, runtime)

        @task
        async def tool_call(place: int) -> Any:
            return await whole(parts[place], alone(get_config()), runtime)

        futures: list[Any] = [tool_call(place) for place in range(len(parts))]
        return self._joined(input, await asyncio.gather(*futures, return_exceptions=True))

    def _parts(self, input: Any, config: RunnableConfig) -> list[Any]:
        calls, _ = self._parse_input(input)
        if len(calls) < 2 or not config.get("configurable", {}).get(CHECKPOINTER):
            return []
        state = self._extract_state(input, config)
        return [{"__type": "tool_call_with_context", "tool_call": call, "state": state} for call in calls]

    def _joined(self, input: Any, outcomes: list[Any]) -> Any:
        questions: list[Interrupt] = []
        for outcome in outcomes:
            if isinstance(outcome, GraphInterrupt):
                questions += outcome.args[0]
            elif isinstance(outcome, BaseException):
                raise outcome
        if questions:
            raise GraphInterrupt(questions)
        updates = [part for each in outcomes for part in (each if isinstance(each, list) else [each])]
        outputs = [u if isinstance(u, Command) else u[self._messages_key] for u in updates]
        return self._combine_tool_outputs(outputs, self._parse_input(input)[1])
