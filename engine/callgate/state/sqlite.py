"""The store for the processes of one machine."""

import json
import time
from pathlib import Path
from sqlite3 import Connection

from callgate.errors import StoreError
from callgate.state.database import Database
from callgate.state.plan import (
    CHECK,
    CLEAR,
    DELETE,
    DROP,
    DURABLY,
    EXPECT,
    LIST,
    PATIENCE,
    PUT,
    READ,
    TAKE,
    TOUCH,
    UNLIMITED,
    WAIT_SCAN,
    Address,
    Clock,
    Plan,
    Record,
    Reply,
    Step,
    Store,
    decode_name,
    encode_name,
    encode_value,
)

_LIMB = 10**15
_SWEEP_EVERY = 32  # plans
_SWEEP_BATCH = 500  # rows of each table: more than that many plans make
_NO_SYNC = "?synchronous=normal"

_AT = "grp = ? AND name = ?"
_DROP = f"DELETE FROM entries WHERE {_AT} AND holder = ?"
_RECORDS = "SELECT name, version, value, written, expires FROM records WHERE expires > ? AND grp = ?"
_SWEEPS = [
    f"DELETE FROM {table} WHERE ({key}) IN "
    f"(SELECT {key} FROM {table} WHERE expires <= ? LIMIT {_SWEEP_BATCH})"
    for table, key in [("records", "grp, name"), ("entries", "grp, name, holder")]
]


class SQLiteStore(Store):
    shared = True
    max_concurrency = 1

    def __init__(self, url: str, clock: Clock | None = None, create: bool = True) -> None:
        path = url.removesuffix(_NO_SYNC).removeprefix("sqlite:///")
        if not url.startswith("sqlite:///") or path in ("", ":memory:") or "?" in path:
            raise StoreError(
                "a SQLite store is sqlite:///RELATIVE/PATH or sqlite:////ABSOLUTE/PATH, "
                f"optionally followed by {_NO_SYNC}"
            )
        if path.endswith("/"):
            raise StoreError(f"{path} is a folder; name a file in it")
        try:
            self._database = Database(Path(path).expanduser().absolute())
        except RuntimeError:
            raise StoreError(f"cannot use {path}: there is no such home folder") from None
        if not (create or self._database.exists()):
            raise StoreError(f"there is no store at {self._database.path}")
        self._syncs = not url.endswith(_NO_SYNC)
        self._clock = clock or time.time
        self._until_sweep, self._swept_at = 0, 0.0
        # Now, so that a bad path or format is reported at load. Many workers may be starting at once.
        self._apply([], 5 * PATIENCE)

    def apply(self, plan: Plan, holder: str) -> Reply | None:
        return self._apply([(plan, holder)], PATIENCE)[0]

    def apply_batch(self, batch: list[tuple[Plan, str]]) -> list[Reply | None]:
        return self._apply(batch, PATIENCE)

    def busy(self) -> bool:
        return self._database.lock.locked()

    def close(self) -> None:
        with self._database.lock:
            self._database.disconnect()

    def _apply(self, batch: list[tuple[Plan, str]], timeout: float) -> list[Reply | None]:
        def work(connection: Connection) -> list[Reply | None]:
            now = self._clock()  # inside the transaction, so that time never runs backwards between plans
            self._sweep(connection, now)
            return [_Transaction(connection, holder, now).apply(plan) for plan, holder in batch]

        is_durable = self._syncs and any(DURABLY in plan for plan, _ in batch)
        return self._database.transact(work, time.monotonic() + timeout, is_durable)

    def _sweep(self, connection: Connection, now: float) -> None:
        self._until_sweep -= 1
        if self._until_sweep <= 0 or now > self._swept_at + 60:
            swept = max(connection.execute(sweep, [now]).rowcount for sweep in _SWEEPS)
            self._until_sweep, self._swept_at = 0 if swept == _SWEEP_BATCH else _SWEEP_EVERY, now


class _Transaction:
    def __init__(self, connection: Connection, holder: str, now: float) -> None:
        self._execute, self._holder, self._now = connection.execute, holder, now

    def apply(self, plan: Plan) -> Reply | None:
        execute, now = self._execute, self._now
        reply = None
        for index, step in enumerate(plan):
            op, ttl, cap, weight = step[0], *step[3:6]
            at = _address(step)
            if op <= DROP:
                execute(_DROP, (*at, self._holder))
                if op == DROP:
                    continue
                if cap != UNLIMITED and (excess := self._excess(at, weight, cap)) > 0:
                    return self._refuse(plan, index, None if weight > cap else self._wait(at, excess, ttl))
                if op != CHECK and weight:
                    entry = (*at, self._holder, *divmod(weight, _LIMB), now + ttl)
                    execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", entry)
            elif op == EXPECT:
                found = execute(
                    f"SELECT version FROM records WHERE {_AT} AND expires > ?", (*at, now)
                ).fetchone()
                if cap != (found and found[0]):
                    return self._refuse(plan, index, None)
            elif op <= LIST:
                reply = reply or Reply(now, {})
                records = self._read(step)
                reply.records.update(records)
                if op == LIST and len(records) == cap:
                    reply = Reply(now, reply.records, cursor=next(reversed(records))[1] + "\0")
            elif op == PUT:
                record = (*at, cap, encode_value(weight), now, now + ttl)
                execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)", record)
            elif op == TOUCH:
                execute(f"UPDATE records SET expires = ? WHERE {_AT} AND expires > ?", (now + ttl, *at, now))
            elif op == DELETE:
                execute(f"DELETE FROM records WHERE {_AT}", at)
            elif op == CLEAR:
                for table in ("records", "entries"):
                    execute(f"DELETE FROM {table} WHERE grp = ? AND name IS NOT ?", (at[0], at[1] or None))
        return reply

    def _total(self, at: tuple[bytearray, bytearray]) -> int:
        high, low = self._execute(f"SELECT high, low FROM totals WHERE {_AT}", at).fetchone() or (0, 0)
        return int(high * _LIMB + low)

    def _excess(self, at: tuple[bytearray, bytearray], weight: int, cap: int) -> int:
        if self._total(at) + weight <= cap:
            return 0
        self._execute(
            f"DELETE FROM entries INDEXED BY entries_by_window WHERE {_AT} AND expires <= ?", (*at, self._now)
        )
        return self._total(at) + weight - cap

    def _wait(self, at: tuple[bytearray, bytearray], excess: int, ttl: float) -> float:
        soonest = f"SELECT high, low, expires FROM entries WHERE {_AT} ORDER BY expires LIMIT ?"
        for high, low, expires in self._execute(soonest, (*at, min(excess, WAIT_SCAN))).fetchall():
            excess -= high * _LIMB + low
            if excess <= 0:
                return float(expires - self._now)
        return ttl

    def _read(self, step: Step) -> dict[Address, Record]:
        group, name = _address(step)
        if step[0] == LIST and step[4]:
            page = f"{_RECORDS} AND name >= ? ORDER BY name LIMIT ?"
            rows = self._execute(page, (self._now, group, name, step[4]))
        elif step[0] == LIST:
            rows = self._execute(_RECORDS, (self._now, group))
        else:
            rows = self._execute(f"{_RECORDS} AND name = ?", (self._now, group, name))
        return {
            (step[1], decode_name(name)): Record(version, json.loads(value), written, expires)
            for name, version, value, written, expires in rows
        }

    def _refuse(self, plan: Plan, index: int, wait: float | None) -> Reply:
        for step in plan[:index]:
            if step[0] == TAKE:
                self._execute(_DROP, (*_address(step), self._holder))
        records = [self._read(step) for step in plan if EXPECT <= step[0] <= READ]
        return Reply(self._now, {a: r for found in records for a, r in found.items()}, plan[index], wait)


def _address(step: Step) -> tuple[bytearray, bytearray]:
    """Not bytes, for which the sqlite3 module first searches its adapters."""
    return bytearray(encode_name(step[1])), bytearray(encode_name(step[2]))
