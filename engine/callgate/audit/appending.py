"""Opens a file to which several processes append."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path


def _open(path: Path) -> FileIO:
    return FileIO(str(path), "a", opener=lambda name, flags: os.open(name, flags, 0o600))


if sys.platform != "win32":
    open_to_append = _open
else:
    import msvcrt

    _LOCKED_BYTE = 1 << 40  # far past the end, since a lock also keeps readers out
    _PATIENCE = 2  # seconds

    @contextmanager
    def open_to_append(path: Path) -> Iterator[FileIO]:
        """Here an append is a seek and then a write, so writers take turns or overwrite one another."""
        with _open(path) as file:
            give_up = time.monotonic() + _PATIENCE
            file.seek(_LOCKED_BYTE)
            while True:
                try:
                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                    break
                except OSError:
                    if time.monotonic() > give_up:
                        raise
                    time.sleep(0.001)
            try:
                yield file
            finally:
                file.seek(_LOCKED_BYTE)
                msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
