"""A FastMCP server, and a real client of each protocol era in the model's place."""

import asyncio
import threading
from functools import cache, partial

from fastmcp import Client, FastMCP
from fastmcp.client.elicitation import ElicitResult
from mcp_types import ElicitResult as Response
from mcp_types import InputRequiredResult

from callgate_plugins.fastmcp import CallgateMiddleware, client_session
from hosts.desk import Turn


@cache
def background_loop():
    """A server's loop outlives a turn: a question stays open on it, and an overrunning tool goes on."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Host:
    """Each turn has a new server, so only the engine's store carries anything from one to the next."""

    def __init__(self, mode, engine, functions):
        self.mode, self.engine, self.functions = mode, engine, functions
        self.loop = background_loop()

    def client(self, caller, on_question=None):
        gate = CallgateMiddleware(self.engine, caller=caller, session=client_session)
        server = FastMCP("desk", tools=self.functions, middleware=[gate])
        return Client(server, mode=self.mode, elicitation_handler=on_question)

    def wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(20)

    def visible(self, caller):
        async def names():
            async with self.client(caller) as client:
                return [tool.name for tool in await client.list_tools()]

        return self.wait(names())

    async def send(self, calls, caller, session, on_question, **options):
        options |= {"meta": {"callgate/session": session}, "allow_input_required": True}
        async with self.client(caller, on_question) as client:
            return await asyncio.gather(*(client.session.call_tool(*call, **options) for call in calls))


def replies(results):
    return Turn([result.content[0].text for result in results])


class Modern(Host):
    def turn(self, calls, caller, session, **options):
        async def never(*_):
            raise AssertionError("a modern server sends no requests")

        results = self.wait(self.send(calls, caller, session, never, **options))
        if isinstance(results[0], InputRequiredResult):
            return Turn(paused=(calls, caller, session, results[0]))
        return replies(results)

    def resume(self, turn, agree):
        *again, question = turn.paused
        response = Response(action="accept", content={"approve": agree})
        return self.turn(*again, input_responses=dict.fromkeys(question.input_requests, response))


class Handshake(Host):
    def turn(self, calls, caller, session):
        async def until_asked():
            asked, answer = self.loop.create_future(), self.loop.create_future()

            async def on_question(*_):
                asked.set_result(None)
                return ElicitResult(action="accept", content={"approve": await answer})

            sending = asyncio.create_task(self.send(calls, caller, session, on_question))
            await asyncio.wait([sending, asked], return_when=asyncio.FIRST_COMPLETED)
            return replies(sending.result()) if sending.done() else Turn(paused=(sending, answer))

        return self.wait(until_asked())

    def resume(self, turn, agree):
        async def finish(sending, answer):
            answer.set_result(agree)
            return replies(await sending)

        return self.wait(finish(*turn.paused))


HOSTS = {"fastmcp-modern": partial(Modern, "auto"), "fastmcp-handshake": partial(Handshake, "legacy")}
