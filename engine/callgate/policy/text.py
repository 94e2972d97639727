"""From bytes to text, for every file that people write: UTF-8 or UTF-16, with or without a mark."""

import io
from json import detect_encoding
from typing import Any

from callgate.policy.nodes import Mark, mark_after


class NotText(ValueError):
    cause = "this line is not UTF-8 or UTF-16 text"
    fix = "save the file as UTF-8"

    def __init__(self, mark: Mark) -> None:
        super().__init__(f"line {mark[0]}, column {mark[1]}: {self.cause}; {self.fix}")
        self.mark = mark


def decode(data: bytes) -> str:
    try:
        return data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        raise NotText(mark_after(error.object[: error.start].decode(error.encoding, "replace"))) from None


def decode_stream(stream: Any, errors: str) -> io.TextIOWrapper:
    """The same for a log, which may be too long to hold. The stream must have `peek`."""
    return io.TextIOWrapper(stream, detect_encoding(stream.peek(4)[:4]), errors)
