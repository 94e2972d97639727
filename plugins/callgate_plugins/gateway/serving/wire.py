"""The lines that an MCP client on standard input sends and receives."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO

from mcp_types import INVALID_REQUEST, PARSE_ERROR
from msgspec import json

log = logging.getLogger("callgate.gateway")

LONGEST_LINE = 16 << 20  # room for the engine's largest arguments, with every character escaped
_LAST_WRITES = 1  # seconds
_EDGE = 1024  # bytes at each end of a refused line, in which its id is sought

# Clients write the id before `params` or after it. Nothing but plain members may lie between it and the edge.
_ID = r'"id"\s*:\s*(0|-?[1-9][0-9]*|"[ !#-\[\]-~]*")\s*'
_PLAIN = r'"\w+"\s*:\s*"[^"\\]*"\s*'
_ID_FIRST = re.compile(rf"[^{{]*\{{\s*(?:{_PLAIN},\s*)*{_ID},".encode())
_ID_LAST = re.compile(rf",\s*{_ID}(?:,\s*{_PLAIN})*\}}\s*$".encode())


class Wire:
    """Standard input and output, kept for the protocol alone.

    The SDK's own streams cost three thread round trips a call, and cannot be interrupted while they read.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[str | None] = asyncio.Queue()
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self.ended = asyncio.Event()
        self._writer = threading.Thread(target=self._write, args=[os.dup(1)], daemon=True)
        os.dup2(2, 1)
        self._writer.start()
        threading.Thread(target=self._read, args=[os.dup(0)], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), os.fdopen(descriptor, "rb") as lines:
                while line := lines.readline(LONGEST_LINE + 1):
                    self._take(line, lines)
            self._loop.call_soon_threadsafe(self.ended.set)

    def _take(self, line: bytes, lines: BinaryIO) -> None:
        if len(line) > LONGEST_LINE:
            cause = f"is over {LONGEST_LINE:,} bytes"
            self._refuse(line[:_EDGE], _skip_rest(line, lines), INVALID_REQUEST, cause)
            return
        try:
            if text := line.decode("utf-8-sig").strip():
                self._loop.call_soon_threadsafe(self._incoming.put_nowait, text)
        except UnicodeDecodeError:  # to mend it would run a call that the client did not make
            self._refuse(line[:_EDGE], line[-_EDGE:], PARSE_ERROR, "is not UTF-8")

    def _refuse(self, head: bytes, tail: bytes, code: int, cause: str) -> None:
        """Answers under the request's id, since a client waits on if the error has none."""
        log.warning("refused a message that %s", cause)
        is_request = b'"method"' in head + tail  # a response's id is one of the gateway's own
        found = is_request and (_ID_FIRST.match(head) or _ID_LAST.search(tail))
        error = {"code": code, "message": f"The message {cause}, and nothing ran."}
        reply = {"jsonrpc": "2.0", "id": json.decode(found[1]) if found else None, "error": error}
        self._outgoing.put(json.encode(reply) + b"\n")

    def _write(self, descriptor: int) -> None:
        with suppress(OSError), os.fdopen(descriptor, "wb") as output:
            for message in iter(self._outgoing.get, None):
                output.write(message)
                output.flush()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            yield line

    async def write(self, text: str) -> None:
        self._outgoing.put(text.encode())

    async def flush(self) -> None:
        pass

    def stop_reading(self) -> None:
        self._incoming.put_nowait(None)

    def close(self) -> None:
        self._outgoing.put(None)
        self._writer.join(_LAST_WRITES)


def _skip_rest(line: bytes, lines: BinaryIO) -> bytes:
    """Reads to the end of a line that was begun, and returns its last bytes."""
    tail = line[-_EDGE:]
    while not tail.endswith(b"\n") and (more := lines.readline(1 << 16)):
        tail = (tail + more)[-_EDGE:]
    return tail
