"""Drives the OpenAI Agents SDK with its scripted model. Every pause goes through a saved `RunState`."""

import asyncio
import atexit
from dataclasses import dataclass

from agents import Agent, RunConfig, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from callgate import Caller
from callgate_plugins.openai_agents import Gate
from hosts.desk import Turn

set_tracing_disabled(True)
_runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # `asyncio.run` would wait for late threads
atexit.register(_runner.close)
wait = _runner.run


@dataclass
class App:
    caller: Caller
    session_id: str = "s"


def script(*calls):
    """A model that makes these calls at once, and then stops."""
    made = [function_call(name, arguments, call_id=f"c{n}") for n, (name, arguments) in enumerate(calls)]
    return ScriptedModel([*([made] if made else []), [assistant_message("Done.")]])


def replies(result):
    outputs = [item for item in result.to_input_list() if item.get("type") == "function_call_output"]
    return [item["output"] for item in sorted(outputs, key=lambda item: item["call_id"])]


def answered(agent, saved, app, agree, **options):
    state = wait(RunState.from_string(agent, saved, context_override=app))
    for interruption in state.get_interruptions():
        (state.approve if agree else state.reject)(interruption, **options)
    return state


class Async:
    def __init__(self, engine, functions):
        self.gate = Gate(engine)
        self.agent = self.gate.protect(Agent("desk", tools=[function_tool(f) for f in functions]))

    def run(self, given, **options):
        return wait(Runner.run(self.agent, given, **options))

    def _play(self, given, model, app, **options):
        result = self.run(given, run_config=RunConfig(model=model), **options)
        return Turn(replies(result), (result.to_state().to_string(), app) if result.interruptions else None)

    def visible(self, caller):
        model = script()
        self._play("Hello.", model, None, context=caller)
        return [tool.name for tool in model.calls[0].tools]

    def turn(self, calls, caller, session):
        app = App(caller, session)
        return self._play("Go.", script(*calls), app, context=app)

    def resume(self, turn, agree):
        saved, app = turn.paused
        return self._play(answered(self.agent, saved, app, agree), script(), app)


class Sync(Async):
    def run(self, given, **options):
        return Runner.run_sync(self.agent, given, **options)


class Streamed(Async):
    def run(self, given, **options):
        async def stream():
            result = Runner.run_streamed(self.agent, given, **options)
            async for _ in result.stream_events():
                pass
            return result

        return wait(stream())


HOSTS = {"openai_agents": Async, "openai_agents_sync": Sync, "openai_agents_streamed": Streamed}
