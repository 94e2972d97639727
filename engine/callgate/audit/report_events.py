"""Reads audit events back from a log that may hold anything else too."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from callgate.audit.log import FORMAT

_LONGEST_LINE = 16_000_000
_OPENING = '{"time"'

Name = Literal["decision", "retry", "outcome", "breaker", "approval", "resolve", "reload"]


class ReportError(Exception):
    """The log cannot answer what was asked of it."""


class Event(Struct, gc=False):
    event: Name
    v: Annotated[int, Meta(ge=1, le=FORMAT)]
    time: Annotated[datetime, Meta(tz=True)]
    code: str
    tenant: str | None = None
    caller: str | None = None
    session: str | None = None
    tool: str | None = None
    call_id: str | None = None
    run_id: str = ""
    args_digest: str | None = None
    rule: str | None = None
    approval_id: str | None = None
    attempt: int = 0
    latency_ms: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    error: str | None = None
    late: bool = False
    by: Any = None


_decode = msgspec.json.Decoder(Event).decode
_decode_leading = json.JSONDecoder().raw_decode


class Reader:
    """Yields a stream's events. Afterwards `lines` counts the `events`, and `blank`, `damaged`, `other`."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.lines = Counter(events=0, blank=0, damaged=0, other=0)

    def __iter__(self) -> Iterator[Event]:
        readline, events = self._stream.readline, 0
        while line := readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                while line and not line.endswith("\n"):
                    line = readline(_LONGEST_LINE)
                self.lines["damaged"] += 1
                continue
            start = line.find(_OPENING)
            event: Event | None
            try:
                event = _decode(line[start:] if start > 0 else line)
            except ValueError, RecursionError:
                event = self._salvage(line)
            if event:
                events += 1
                yield event
        self.lines["events"] = events
        if not events:
            raise ReportError(
                f"no audit events found (lines read: {self.lines.total()}); "
                "the log must be uncompressed text, with one JSON event a line"
            )

    def _salvage(self, line: str) -> Event | None:
        """For a formatter's suffix, another order of keys, a lone surrogate, or a torn line."""
        if event := _leading_event(line, line.find('{"')) or _leading_event(line, line.find(_OPENING)):
            return event
        text = line.strip()
        torn = text.startswith('{"time') and not text.endswith("}")
        self.lines["blank" if not text else "damaged" if torn or '"run_id"' in line else "other"] += 1
        try:  # a process that starts after a crash appends to the half line that was left
            return _decode(line[line.rfind(_OPENING) :])
        except ValueError, RecursionError:
            return None


def _leading_event(line: str, start: int) -> Event | None:
    if start < 0:
        return None
    try:
        fields, _ = _decode_leading(line[start:])
        version = fields.get("v")
        if fields.get("event") in get_args(Name) and isinstance(version, int) and version > FORMAT:
            raise ReportError(
                f"the log has format v{version}, and this callgate reads v{FORMAT}; upgrade callgate"
            )
        return msgspec.convert(fields, Event)
    except ValueError, RecursionError:
        return None
