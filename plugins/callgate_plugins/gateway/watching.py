"""Notices changes to a policy's files.

It polls by name, which also sees renames, swapped links and network mounts, as change events may not.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from stat import S_ISDIR

from callgate import Engine
from callgate.plugin.commands import plain, read_document

log = logging.getLogger("callgate.gateway")

type Stamp = tuple[int, ...] | None

_PAUSE = 0.5
_QUIET = 0.2  # a file that is half written may be a valid policy, and a laxer one
_RETRY_EVERY = 6  # pauses; a bad policy may be waiting for a schema file whose name is not known here
_YAML = (".yaml", ".yml")


class PolicyWatcher:
    def __init__(self, path: Path, engine: Engine, reload: Callable[[], Awaitable[str | None]]) -> None:
        self._path, self._engine, self._reload = path.absolute(), engine, reload
        self._includes: dict[tuple[Path, Stamp], list[Path]] = {}
        self._seen: dict[Path, Stamp] = {}  # empty, so that an edit made while starting is not missed
        self._fault: str | None = None

    async def run(self) -> None:
        for turn in count():
            await asyncio.sleep(_PAUSE)
            try:
                await self._look(retry=turn % _RETRY_EVERY == 0)
            except Exception as error:  # or no later edit would ever take effect
                self._report(type(error).__name__)

    async def _look(self, retry: bool) -> None:
        stamps = await asyncio.to_thread(self.stamps)
        if stamps == self._seen and not (self._fault and retry):
            return
        await asyncio.sleep(_QUIET)
        if stamps == await asyncio.to_thread(self.stamps):
            self._seen = stamps
            self._report(await self._reload())

    def _report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            log.error("kept the old policy: %s", fault)
        self._fault = fault

    def stamps(self) -> dict[Path, Stamp]:
        """Of every file that the policy was read from, or would be now."""
        stamps = {Path(file): _stamp(Path(file)) for file in self._engine.policy.files}
        known, self._includes = self._includes, {}
        waiting, visited = [self._path], set()
        while waiting:
            path = waiting.pop()
            stamp = stamps[path] = _stamp(path)
            if stamp is None or stamp[:2] in visited:
                continue
            visited.add(stamp[:2])
            if len(stamp) == 2:
                waiting += _entries(path)
            else:
                key = (path, stamp)
                self._includes[key] = known[key] if key in known else _included(path)
                waiting += self._includes[key]
        return stamps


def _stamp(path: Path) -> Stamp:
    """A folder has only its identity, since a log or a database may be changing in it."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    identity = (status.st_dev, status.st_ino)
    if S_ISDIR(status.st_mode):
        return identity
    return (*identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".")]
        return sorted(Path(entry) for entry in shown if entry.name.lower().endswith(_YAML) or entry.is_dir())
    return []


def _included(file: Path) -> list[Path]:
    match read_document(file).root:
        case {"include": names} if isinstance(names := plain(names), list):
            return [file.parent / name for name in names if name and isinstance(name, str)]
    return []
