"""Drives a real Pydantic AI agent with a scripted model."""

import asyncio
import atexit
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from callgate_plugins.pydantic_ai import Callgate
from hosts.desk import Turn

# It lasts, since closing it waits for a tool that has overrun. The factory leaves `run_sync` its own.
RUNNER = asyncio.Runner(loop_factory=asyncio.new_event_loop)
atexit.register(RUNNER.close)


def scripted(*turns, shown=None):
    """A model that makes each turn's `(name, arguments)` calls, and then says that it is done."""

    def respond(messages, info):
        if shown is not None:
            shown[:] = [tool.name for tool in info.function_tools]
        step = sum(isinstance(message, ModelResponse) for message in messages)
        calls = [
            ToolCallPart(
                name, arguments if isinstance(arguments, str) else json.dumps(arguments), f"{step}-{n}"
            )
            for n, (name, arguments) in enumerate(turns[step] if step < len(turns) else [])
        ]
        return ModelResponse(calls or [TextPart("done")])

    async def stream(messages, info):
        calls = respond(messages, info).tool_calls
        deltas = [DeltaToolCall(c.tool_name, c.args, tool_call_id=c.tool_call_id) for c in calls]
        yield dict(enumerate(deltas)) or "done"

    return FunctionModel(respond, stream_function=stream)


def answers(result):
    parts = [p for message in result.all_messages() for p in message.parts if isinstance(p, ToolReturnPart)]
    return sorted(parts, key=lambda part: part.tool_call_id)


def replies(result):
    return [part.model_response_str(wrap_if_error=False) for part in answers(result)]


class Host:
    def __init__(self, engine, functions):
        self.agent = Agent(
            tools=functions, output_type=[str, DeferredToolRequests], capabilities=[Callgate(engine)]
        )

    def run(self, *prompt, **options):
        result = self.agent.run_sync(*prompt, **options)
        return result, result.output

    def visible(self, caller):
        shown = []
        self.run("hello", model=scripted(shown=shown), deps=caller)
        return shown

    def turn(self, calls, caller, session):
        return self._turn(
            caller, *self.run("go", model=scripted(calls), deps=caller, conversation_id=session)
        )

    def resume(self, turn, agree):
        caller, history, requests = turn.paused
        results = DeferredToolResults(approvals={call.tool_call_id: agree for call in requests.approvals})
        history = ModelMessagesTypeAdapter.validate_json(history)
        ended = self.run(
            model=scripted(), deps=caller, message_history=history, deferred_tool_results=results
        )
        return self._turn(caller, *ended)

    def _turn(self, caller, result, output):
        paused = isinstance(output, DeferredToolRequests)
        return Turn(replies(result), (caller, result.all_messages_json(), output) if paused else None)


class AsyncHost(Host):
    def run(self, *prompt, **options):
        return RUNNER.run(self.arun(*prompt, **options))

    async def arun(self, *prompt, **options):
        result = await self.agent.run(*prompt, **options)
        return result, result.output


class StreamingHost(AsyncHost):
    async def arun(self, *prompt, **options):
        async with self.agent.run_stream(*prompt, **options) as result:
            return result, await result.get_output()


HOSTS = {"pydantic_ai-sync": Host, "pydantic_ai-async": AsyncHost, "pydantic_ai-stream": StreamingHost}
