"""Recorded traffic, in any of its shapes, as one stream of calls."""

import io
from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from msgspec.structs import replace

from callgate.review.replay.file import TrafficError, read_values
from callgate.review.replay.records import (
    BadRecord,
    Recorded,
    Setting,
    is_call,
    read_call,
    read_setting,
    tool_named,
)
from callgate.review.replay.transcripts import is_message, messages_in, read_transcript

MOST_BAD = 100

_ALONE = Setting()


class Traffic:
    """Yields a file's calls. `bad` gathers the line and cause of all that could not be read."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._conversations = count(1)
        self.bad: list[tuple[int, str]] = []

    def __iter__(self) -> Iterator[Recorded]:
        values = read_values(self._file, self._complain)
        for are_messages, run in groupby(values, lambda numbered: is_message(numbered[1])):
            if are_messages:  # a transcript, saved with one message a line
                yield from read_transcript(run, self._new_conversation({}), self._complain)
                continue
            for line, value in run:
                is_batch = isinstance(value, list) and not any(map(is_message, value))
                for record in value if is_batch else [value]:
                    try:
                        yield from self._calls(line, record)
                    except BadRecord as bad:
                        self._complain(line, str(bad))

    def _calls(self, line: int, record: Any) -> Iterator[Recorded]:
        if isinstance(record, list):
            record = {"messages": record}
        if not isinstance(record, dict):
            raise BadRecord("a record must be a JSON object or a list of messages")
        if "calls" in record:
            yield from self._conversation(line, record)
        elif not is_call(record) and (messages := messages_in(record)) is not None:
            numbered = ((line, message) for message in messages)
            yield from read_transcript(numbered, self._new_conversation(record), self._complain)
        elif record.keys() & {"name", "tool", "function"}:
            yield read_call(line, record, _ALONE)
        else:
            raise BadRecord(
                "this is no call, conversation or transcript: it has no `name`, `calls` or `messages`"
            )

    def _conversation(self, line: int, record: dict[str, Any]) -> Iterator[Recorded]:
        if not isinstance(record["calls"], list):
            raise BadRecord("`calls` must be a list")
        setting = self._new_conversation(record)
        for number, written in enumerate(record["calls"], 1):
            try:
                call = read_call(line, written, setting, tool_named(record))
            except BadRecord as bad:
                self._complain(line, f"call {number}: {bad}")
                continue
            if call.setting.time != setting.time:
                setting = replace(setting, time=call.setting.time)
            yield call

    def _new_conversation(self, record: dict[str, Any]) -> Setting:
        return read_setting(record, Setting(conversation=next(self._conversations)))

    def _complain(self, line: int, cause: str) -> None:
        if self.bad[-1:] != [(line, cause)]:
            self.bad.append((line, cause))
        if len(self.bad) >= MOST_BAD:
            raise TrafficError(f"stopped after {MOST_BAD} bad records")
