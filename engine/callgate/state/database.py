"""A SQLite file that many threads and processes share: its connection, format and transactions."""

import os
import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock, RLock
from weakref import WeakSet

from callgate.errors import StoreError

FORMAT = 1
_APPLICATION = 0x63676174  # "cgat"
_OURS_OR_EMPTY = (
    "SELECT application_id = ? OR NOT EXISTS (SELECT * FROM sqlite_master) FROM pragma_application_id"
)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)


def _build_busy_error(message: str) -> StoreError:
    error = StoreError(message)
    error.may_have_applied = False
    return error


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = RLock()  # for its check of ownership; `busy` keeps a finalizer from entering again
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = None
        _databases.add(self)

    def __del__(self) -> None:
        self.disconnect()  # or sqlite3 warns of an engine that was never closed

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 1  # SQLite takes one byte for empty

    def transact[T](self, work: Callable[[sqlite3.Connection], T], give_up: float, durable: bool) -> T:
        """Runs `work` as the only writer. `give_up` is on the monotonic clock."""
        try:
            # Acquired inside the `try`, since an interrupt may come straight after any call.
            if not self.lock.acquire(timeout=max(0, give_up - time.monotonic())):
                raise _build_busy_error(f"{self.path} is too busy")
            return self._retry_while_busy(work, give_up, durable)
        finally:
            try:  # noqa: SIM105 - `suppress` would be a call before the release
                self.lock.release()
            except RuntimeError:  # this thread does not own it
                pass

    def _retry_while_busy[T](
        self, work: Callable[[sqlite3.Connection], T], give_up: float, durable: bool
    ) -> T:
        while True:
            try:
                return self._attempt(work, durable)
            except sqlite3.Error as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF in _BUSY
                if not busy or time.monotonic() > give_up:
                    self.disconnect()
                    raise (_build_busy_error if busy else StoreError)(
                        f"cannot use {self.path}: {error}"
                    ) from error
            except OSError as error:
                raise StoreError(f"cannot use {self.path}: {error.strerror}") from error
            except KeyboardInterrupt, SystemExit:
                self.disconnect()  # its traceback may keep a cursor, and with it an old snapshot, open
                raise
            # SQLite's own pauses grow to 100 ms, which lets busy processes starve a waiting one.
            time.sleep(random.uniform(0.0001, 0.002))

    def _attempt[T](self, work: Callable[[sqlite3.Connection], T], durable: bool) -> T:
        connection = self._connection = self._connection or self._connect()
        if durable != self._durable:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Every time, since a newer release may share the file.
            if connection.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
                self._set_up(connection)
            return work(connection)

    def _connect(self) -> sqlite3.Connection:
        if self.path.is_dir():
            raise StoreError(f"{self.path} is a folder; name a file in it")
        # Only if it is new: closing any descriptor of a file drops all of a process's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(os.path.realpath(self.path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        if self.path.is_file() and not self.exists():
            self.path.chmod(0o600)
        connection = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            if not connection.execute(_OURS_OR_EMPTY, [_APPLICATION]).fetchone()[0]:
                raise StoreError(
                    f"{self.path} is another program's database; give callgate a file of its own"
                )
            # A plan changes a row or two in a dozen pages, so small pages and rare checkpoints write less.
            connection.execute("PRAGMA page_size = 2048")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone does not reach the disk
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        if found := connection.execute("PRAGMA user_version").fetchone()[0]:
            raise StoreError(
                f"{self.path} has format {found}, and this callgate reads format {FORMAT}: upgrade it"
            )
        statement = ""  # one at a time, because executescript would end the transaction
        for line in Path(__file__).with_name("schema.sql").read_text(encoding="utf-8").splitlines(True):
            statement += line
            if sqlite3.complete_statement(statement):
                connection.execute(statement)
                statement = ""
        connection.execute(f"PRAGMA application_id = {_APPLICATION}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")

    def disconnect(self) -> None:
        """The caller holds the lock. The next transaction connects again."""
        connection, self._connection, self._durable = self._connection, None, None
        if connection:
            with suppress(sqlite3.Error):
                connection.close()


_databases: WeakSet[Database] = WeakSet()
_forking = Lock()
_paused: list[Database] = []


def _before_fork() -> None:
    """A child that inherits an open connection believes that it holds its parent's locks."""
    _forking.acquire()
    for database in list(_databases):
        database.lock.acquire()
        _paused.append(database)
        database.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
