"""From a file of traffic to its JSON values, each with its line."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile, islice
from typing import Any

from callgate.policy.hints import json_hint
from callgate.policy.text import decode_stream

LONGEST = 64_000_000  # characters in a line, or in a document that spans lines

type Complain = Callable[[int, str], None]

_UNREADABLE = (ValueError, RecursionError)
_SPACE = re.compile(r"\s*")
_UNDECODED = re.compile("[\udc80-\udcff]")


class TrafficError(Exception):
    """The traffic cannot be read any further."""


def read_values(file: io.BufferedReader, complain: Complain) -> Iterator[tuple[int, Any]]:
    source: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    try:
        with decode_stream(source, errors="surrogateescape") as stream:
            yield from _values(stream, complain)
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeDecodeError) as error:
        raise TrafficError("the traffic file is damaged or cut short") from error


def _values(stream: io.TextIOWrapper, complain: Complain) -> Iterator[tuple[int, Any]]:
    lines = dropwhile(lambda numbered: numbered[1].isspace(), _lines(stream, complain))
    head = list(islice(lines, 2))
    if head and _opens_a_document(head[0][1].strip(), head[-1][1].rstrip()):
        yield from _documents(head[0][0], chain(head, lines), complain)
        return
    for number, line in chain(head, lines):
        if not line.isspace():
            try:
                value = json.loads(line.lstrip("\ufeff"))  # files that were joined keep their marks
            except _UNREADABLE as error:
                complain(number, _why(error))
            else:
                yield number, value


def _opens_a_document(first: str, second: str) -> bool:
    record_cut_short = first[0] + first[-1] == "{," and second.startswith("{") and second.endswith("}")
    return first[0] in "{[" and first[-1] in "{[," and not record_cut_short


def _lines(stream: io.TextIOWrapper, complain: Complain) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            raise TrafficError(f"line {number} is over {LONGEST:,} characters; write one record a line")
        if line.isascii() or not _UNDECODED.search(line):
            yield number, line
        else:
            complain(number, "this is not UTF-8 text")
            yield number, "\n"


def _documents(
    number: int, lines: Iterator[tuple[int, str]], complain: Complain
) -> Iterator[tuple[int, Any]]:
    """Pretty-printed JSON, which must be read whole."""
    buffer = io.StringIO()
    for _, line in lines:
        buffer.write(line)
        if buffer.tell() > LONGEST:
            raise TrafficError(f"the JSON document is over {LONGEST:,} characters; write one record a line")
    text, start, counted, opening = buffer.getvalue(), 0, 0, number
    while (space := _SPACE.match(text, start)) and (start := space.end()) < len(text):
        number, counted = number + text.count("\n", counted, start), start
        try:
            value, start = json.JSONDecoder().raw_decode(text, start)
        except _UNREADABLE as error:
            line_number = opening + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else number
            complain(line_number, f"{_why(error)}; the document that starts on line {number} was not read")
            return
        yield number, value


def _why(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        hint = json_hint(error.doc, error.pos)
        return f"this is not JSON: {error.msg.removesuffix(' at').lower()}" + (hint and f"; {hint}")
    return "this JSON is nested too deeply, or has too long a number"
