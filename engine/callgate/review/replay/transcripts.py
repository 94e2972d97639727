"""The calls in a provider's transcript, each with its result."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from callgate.admission.ticket import NO_RESULT
from callgate.formats import anthropic, bedrock, gemini, openai_chat, openai_responses
from callgate.formats.shapes import ToolReply, ToolUse
from callgate.review.replay.file import Complain
from callgate.review.replay.records import BadRecord, Recorded, Setting, is_call, read_moment

_PROVIDERS = (openai_chat, anthropic, bedrock, gemini, openai_responses)
_HISTORIES = ("messages", "contents", "input", "items", "steps", "history", "conversation", "output")
_ITEM_TYPES = ("message", "reasoning", "_call", "_output", "function_result", "item_reference", "thought")
_MOST_WAITING = 1000  # calls held back until the first of them is answered


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or "calls" in value:
        return False
    if "role" in value:  # a single call may name its caller's role
        bare_call = "name" in value and not value.keys() & {"content", "parts", "tool_calls", "function_call"}
        return not (bare_call or is_call(value) or any(isinstance(value.get(k), list) for k in _HISTORIES))
    kind = value.get("type")
    return "parts" in value or (isinstance(kind, str) and kind != "tool_call" and kind.endswith(_ITEM_TYPES))


def messages_in(record: dict[str, Any]) -> list[Any] | None:
    """The messages of a request, a response or a pair of them; None if the record is none of those."""
    lists = [record[key] for key in _HISTORIES if isinstance(record.get(key), list)]
    output = record.get("output")
    if "choices" in record or "candidates" in record or (isinstance(output, dict) and "message" in output):
        lists.append([{key: record.get(key) for key in ("choices", "candidates")} | {"role": "assistant"}])
        if isinstance(output, dict):
            lists.append([output.get("message", {})])
    for key in ("request", "response"):
        if is_message(part := record.get(key)):
            lists.append([part])
        elif isinstance(part, dict) and (inner := messages_in(part)) is not None:
            lists.append(inner)
    return [message for messages in lists for message in messages] if lists else None


def read_transcript(
    messages: Iterable[tuple[int, Any]], setting: Setting, complain: Complain
) -> Iterator[Recorded]:
    waiting: deque[tuple[int, Recorded]] = deque()
    turn = 0
    for line, message in messages:
        try:
            if not (is_message(message) or (isinstance(message, dict) and _is_other_item(message))):
                raise BadRecord("a transcript holds something that is no known provider's message")
            setting = read_moment(message, setting)
        except BadRecord as bad:
            complain(line, str(bad))
            continue
        uses, replies = _read(message)
        for reply in replies:
            _pair(reply, waiting)
        turn += bool(replies) or message.get("role") == "user"
        for use in uses:
            waiting.append((turn, Recorded(line, use.name, use.arguments, setting, use.id, kind=use.kind)))
        while waiting and (not _is_open(waiting[0][1]) or len(waiting) > _MOST_WAITING):
            yield waiting.popleft()[1]
    yield from (call for _, call in waiting)


def _is_other_item(message: dict[str, Any]) -> bool:
    """Providers keep adding kinds of item. LangChain's messages look like those, but hold calls."""
    return "type" in message and not message.keys() & {"data", "kwargs", "name"}


def _read(message: dict[str, Any]) -> tuple[list[ToolUse], list[ToolReply]]:
    for provider in _PROVIDERS:
        uses, replies = list(provider.read_calls(message)), list(provider.read_replies(message))
        if uses or replies:
            return uses, replies
    return [], []


def _is_open(call: Recorded) -> bool:
    return call.kind == "function" and call.result is NO_RESULT


def _pair(reply: ToolReply, waiting: deque[tuple[int, Recorded]]) -> None:
    """Ids are reused and left out, so a reply goes to the first call that fits it in the latest turn."""
    found: tuple[int, Recorded] | None = None
    for turn, call in reversed(waiting):
        if found and turn < found[0]:
            break
        fits = call.id == reply.id if call.id and reply.id else reply.name in (None, call.name)
        if fits and _is_open(call):
            found = turn, call
    if found:
        found[1].result, found[1].failed = reply.value, reply.failed
