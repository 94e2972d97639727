"""Where audit events go: a standard logger, or a JSON Lines file."""

import _thread
import json
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import msgspec
lazy import structlog  # slow to import, and not needed while nobody listens

from callgate.audit.appending import open_to_append
from callgate.forks import finish_at_exit, forget_on_fork

_FLUSH_AFTER = 0.25
_FLUSH_AT = 2000  # lines; bounds memory when calls come faster than the writer gets a turn
_MOST_HELD = 200_000  # lines kept while the file cannot be written

_encode = msgspec.json.Encoder().encode


def _as_json(_logger: object, _level: str, event: Any) -> bytes:
    try:
        return _encode(event)
    except UnicodeEncodeError:  # a lone surrogate in a name that a model made up
        return json.dumps(event).encode()


def _as_json_text(logger: object, level: str, event: Any) -> str:
    return _as_json(logger, level, event).decode()


def standard_logger(target: logging.Logger) -> Any:
    return structlog.stdlib.BoundLogger(target, [_as_json_text], {})


def file_logger(path: str | os.PathLike[str]) -> Any:
    """It opens the file now, so that a bad path fails at load."""

    class FileLogger(structlog.BoundLoggerBase):
        def log(self, event: str, fields: dict[str, Any]) -> None:
            (line,), _ = self._process_event("info", event, fields)
            self._logger.write(line)

        def flush(self, unless_failing: bool = False) -> None:
            if not (unless_failing and self._logger.is_failing):  # a retry writes every line that waits
                self._logger.finish()

    return FileLogger(LinesFile(Path(path).absolute()), [_as_json], {})


class LinesFile:
    """Appends whole lines in batches, so that processes can share a file and few calls wait for it.

    The file is opened for each batch, so it can be rotated by renaming.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        forget_on_fork(self)
        with open_to_append(path):
            finish_at_exit(self)

    def forget(self) -> None:
        self._lines: deque[bytes] = deque(maxlen=_MOST_HELD)
        self._writing = threading.RLock()
        self._scheduled = False
        self.is_failing = False

    def write(self, line: bytes) -> None:
        self._lines.append(line)
        if not self._scheduled:
            self._schedule()
        elif len(self._lines) > _FLUSH_AT and not self.is_failing:
            self.finish()

    def _schedule(self) -> None:
        self._scheduled = True
        _thread.start_new_thread(self._flush_soon, ())  # takes no lock, so a finalizer may log

    def _flush_soon(self) -> None:
        time.sleep(_FLUSH_AFTER)
        self._scheduled = False
        self.finish()
        if self._lines and not self._scheduled:
            self._schedule()

    def finish(self) -> None:
        with self._writing:
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            if not lines:
                return
            unwritten = memoryview(b"\n".join(lines) + b"\n")
            try:
                with open_to_append(self._path) as file:
                    while unwritten:
                        unwritten = unwritten[file.write(unwritten) :]
            except OSError as error:
                self._lines.extendleft(reversed(bytes(unwritten).split(b"\n")[:-1]))
                if not self.is_failing:
                    logging.getLogger("callgate").error("cannot write the audit log, will retry: %s", error)
                self.is_failing = True
            else:
                self.is_failing = False
