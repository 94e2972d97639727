"""A model's turn, for any provider: its calls go to the engine, and each gets one reply."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypedDict, Unpack

from callgate.calls import Call, Caller, Result
from callgate.engine import Engine, Handlers
from callgate.formats.shapes import ToolUse, loaded

# No policy lets these arguments run, so the engine refuses, counts and audits such a call like any other.
_CUT_OFF, _NOT_AN_OBJECT = "{", "null"


class CallOptions(TypedDict, total=False):
    """Given to every `Call` of a turn."""

    session: str | None
    marks: Collection[str]
    deadline: float | timedelta | datetime | None


class Replies(list[Any]):
    """What to append to the conversation, after the model's own message. Empty if it made no calls.

    `calls` and `results` are for the host, and have one item for each call, in order.
    """

    def __init__(self, messages: Iterable[Any], calls: list[Call], results: list[Result]) -> None:
        super().__init__(messages)
        self.calls, self.results = calls, results


@dataclass(frozen=True)
class Format:
    """One provider's shapes."""

    expects: str  # what `recognises` accepts, in words
    recognises: Callable[[Any], bool]
    read_calls: Callable[[Any], Iterable[ToolUse]]
    reply: Callable[[ToolUse, Result], Any]
    messages: Callable[[list[Any]], list[Any]] = list  # puts one turn's replies into messages
    null_is_absent: bool = False

    def calls(self, response: Any, **options: Unpack[CallOptions]) -> list[Call]:
        """The calls that await a reply, ready for the engine. One that must not run is sure to be refused."""
        return self._calls(self._awaiting(response), options)

    def replies(self, response: Any, results: Iterable[Result], **options: Unpack[CallOptions]) -> Replies:
        """The replies to a response, given a result for each of its `calls`, in order."""
        uses, results = self._awaiting(response), list(results)
        if len(results) != len(uses):
            raise ValueError(f"each call needs one result: got {len(results)} for {len(uses)}")
        if not all(isinstance(result, Result) for result in results):
            raise TypeError("replies takes Results: use decision.result once the decision is settled")
        return self._replies(uses, self._calls(uses, options), results)

    def answer(
        self,
        engine: Engine,
        response: Any,
        caller: Caller,
        *,
        handlers: Handlers = None,
        **options: Unpack[CallOptions],
    ) -> Replies:
        """Judges and runs a response's calls. `handlers` is as for `Engine.run_all`."""
        uses = self._awaiting(response)
        calls = self._calls(uses, options)
        return self._replies(uses, calls, engine.run_all(calls, caller, handlers))

    async def aanswer(
        self,
        engine: Engine,
        response: Any,
        caller: Caller,
        *,
        handlers: Handlers = None,
        **options: Unpack[CallOptions],
    ) -> Replies:
        uses = self._awaiting(response)
        calls = self._calls(uses, options)
        return self._replies(uses, calls, await engine.arun_all(calls, caller, handlers))

    def _awaiting(self, response: Any) -> list[ToolUse]:
        response = loaded(response)
        if not self.recognises(response):  # finding no calls in it would look like the end of the loop
            raise TypeError(f"expected {self.expects}, but this {type(response).__name__} is not one")
        return [use for use in self.read_calls(response) if use.kind != "provider"]

    def _calls(self, uses: list[ToolUse], options: CallOptions) -> list[Call]:
        return [Call(u.name, _arguments(u), id=u.id, strict=self.null_is_absent, **options) for u in uses]

    def _replies(self, uses: list[ToolUse], calls: list[Call], results: list[Result]) -> Replies:
        # Paired by position, since ids can be empty or reused.
        replies = list(map(self.reply, uses, results, strict=False))
        return Replies(self.messages(replies) if replies else (), calls, results)


def _arguments(use: ToolUse) -> Any:
    if use.kind == "unsupported":
        return _NOT_AN_OBJECT
    return _CUT_OFF if use.cut_off else use.arguments
