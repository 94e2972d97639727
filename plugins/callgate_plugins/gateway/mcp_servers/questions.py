"""Takes an MCP server's questions to the caller's own human, across the two eras."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from mcp import MCPError
from mcp_types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callgate import ToolError
from callgate_plugins.gateway.mcp_servers.failures import NEEDS_INPUT
from callgate_plugins.mcp.approvals import can_ask
from callgate_plugins.mcp.identity import Request

_MOST_ROUNDS = 10
_ABANDONED_FOR = 300


@dataclass(eq=False, slots=True)
class OpenCall:
    request: Request | None
    left_unasked: bool = False


_sender: ContextVar[OpenCall | None] = ContextVar("sender", default=None)


class Calls:
    """A connection's calls in flight. In the handshake era, a question does not name the one it is for."""

    def __init__(self) -> None:
        self.open: set[OpenCall] = set()
        self._unsure_until = 0.0

    @contextmanager
    def one(self, request: Request | None) -> Iterator[OpenCall]:
        call = OpenCall(request)
        self.open.add(call)
        token = _sender.set(call)
        try:
            yield call
        except asyncio.CancelledError:
            self._unsure_until = monotonic() + _ABANDONED_FOR  # the server may go on with it, and ask
            raise
        finally:
            self.open.remove(call)
            _sender.reset(token)

    async def on_question(self, context: object, params: object) -> ElicitResult:
        call = _sender.get()  # over HTTP, a question comes on its call's own stream
        if call is None and len(self.open) == 1 and monotonic() >= self._unsure_until:
            (call,) = self.open
        if call and call in self.open:
            if answer := await _ask(call.request, params):
                return answer
            call.left_unasked = True
        return ElicitResult(action="cancel")


async def converse(send: Callable[..., Awaitable[Any]], request: Request | None) -> Any:
    """The reply to `send`. A server of the newer era answers with its questions, and is called again."""
    params = (request and request.params) or {}
    responses, state = params.get("inputResponses"), params.get("requestState")
    for _ in range(_MOST_ROUNDS):
        reply = await send(input_responses=responses, request_state=state, allow_input_required=True)
        if not isinstance(reply, InputRequiredResult):
            return reply
        questions = reply.input_requests or {}
        if questions and not (request and can_ask(request) and all(map(_is_form, questions.values()))):
            break
        if request and request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return reply
        responses = {key: await _ask(request, question.params) for key, question in questions.items()}
        if None in responses.values():
            break
        state = reply.request_state
        await asyncio.sleep(0 if questions else 0.25)  # with no question, it only wants time
    raise ToolError(NEEDS_INPUT)


def _is_form(question: object) -> bool:
    return isinstance(question, ElicitRequest) and isinstance(question.params, ElicitRequestFormParams)


async def _ask(request: Request | None, form: object) -> ElicitResult | None:
    """Asks in mid-call, which only the handshake era allows."""
    if request is None or request.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return None
    if can_ask(request) and isinstance(form, ElicitRequestFormParams):
        with suppress(MCPError, ValueError):
            answer = await request.session.elicit_form(
                form.message, form.requested_schema, request.request_id
            )
            return ElicitResult(action=answer.action, content=answer.content)
    return None
