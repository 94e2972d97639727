"""The store for one process.

A signal handler may raise, as Ctrl-C does, on entry to a function, after a call, or at the end of a loop's
turn. So changes that belong together have none of those between them, and an interrupted plan is completed.
"""

import time
from heapq import heapify, heappop, heappush, heapreplace
from threading import Lock
from typing import Any

from msgspec import Struct

from callgate.forks import forget_on_fork
from callgate.state.plan import (
    CHECK,
    CLEAR,
    COUNT,
    DELETE,
    DROP,
    EXPECT,
    LIST,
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
)

_SWEEP_BATCH = 32  # groups for each plan: far more than a plan makes, yet no long pause
_FIRST_SWEEP = 3600
_LONGEST_SWEEP = 86400
_NO_CELLS: dict[str, Any] = {}


class _Window(Struct, gc=False):
    """Expired entries count in `total` until the window seems full, or is swept.

    Most windows never fill and hold no weights. Such a one is stored as just its `expiries`.
    """

    expiries: dict[str, float]
    total: int = 0
    weights: dict[str, int] | None = None  # those that are not 1
    soonest: list[tuple[float, str]] | None = None  # a heap, made when the window first fills

    def drop(self, holder: str) -> None:
        if holder in self.expiries:
            weights, weight = self.weights, 1
            if weights and holder in weights:
                weight = weights[holder]
                del weights[holder]
            del self.expiries[holder]
            self.total -= weight

    def has_room(self, weight: int, cap: float, now: float) -> bool:
        if self.total + weight > cap:
            self.expire(now)
        return self.total + weight <= cap

    def add(self, holder: str, weight: int, expiry: float) -> None:
        self.expiries[holder] = expiry
        self.total += weight
        if weight != 1:
            self.weights = self.weights or {}
            self.weights[holder] = weight
        if self.soonest is not None:
            heappush(self.soonest, (expiry, holder))
            if len(self.soonest) > 2 * len(self.expiries) + 8:  # mostly entries that were dropped
                self.soonest = None

    def expire(self, now: float) -> None:
        heap, self.soonest = self.soonest, None  # so that an interrupt leaves no partial heap
        if heap is None:
            heap = [(expiry, holder) for holder, expiry in self.expiries.items()]
            heapify(heap)
        while heap and heap[0][0] <= now:
            expiry, holder = heappop(heap)
            if self.expiries.get(holder) == expiry:
                self.drop(holder)
        self.soonest = heap

    def time_to_shed(self, excess: int) -> float | None:
        """When entries that weigh `excess` will have expired, if the soonest few tell. Follows `expire`."""
        heap, self.soonest = self.soonest or [], None
        seen: dict[str, float] = {}
        while heap and excess > 0 and len(seen) < WAIT_SCAN:
            expiry, holder = heappop(heap)
            if self.expiries.get(holder) == expiry and holder not in seen:
                seen[holder] = expiry
                excess -= self.weights.get(holder, 1) if self.weights else 1
        for holder, expiry in seen.items():
            heappush(heap, (expiry, holder))
        self.soonest = heap
        return max(seen.values()) if excess <= 0 else None

    def sweep(self, now: float) -> float:
        """Drops what has expired. Returns the last expiry left, or `now`."""
        last = max(self.expiries.values(), default=now)
        if last > now:
            for holder in [holder for holder, expiry in self.expiries.items() if expiry <= now]:
                self.drop(holder)
        return last


def _window(cell: _Window | dict[str, float] | None) -> _Window:
    """It shares the cell's entries."""
    return cell if isinstance(cell, _Window) else _Window({} if cell is None else cell, len(cell or ()))


class MemoryStore(Store):
    shared = False

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or time.time
        self._groups: dict[str, dict[str, Any]] = {}
        self._sweeps: list[tuple[float, str]] = []  # a heap, with each group once
        forget_on_fork(self)

    def forget(self) -> None:
        self._lock = Lock()

    def apply(self, plan: Plan, holder: str) -> Reply | None:
        with self._lock:
            now = self._clock()
            if self._sweeps and self._sweeps[0][0] <= now:
                self._sweep(now)
            return self._apply_steps(plan, plan, holder, now)

    def _apply_steps(self, steps: Plan, plan: Plan, holder: str, now: float) -> Reply | None:
        """Apply `steps`, which are `plan` or its tail. Repeating a step changes nothing."""
        groups = self._groups
        reply = step = None
        try:
            for step in steps:
                op, group, name, ttl, cap, weight, _ = step
                cells = groups.get(group, _NO_CELLS)
                cell = cells.get(name)
                if op <= DROP:
                    if type(cell) is dict:
                        if op == DROP:
                            cell.pop(holder, None)
                            continue
                        if op <= COUNT and weight == 1 and len(cell) < cap:
                            cell[holder] = now + ttl
                            continue
                    elif cell is None and (op == DROP or (weight == 1 and cap >= 1)):
                        if op <= COUNT:
                            if cells is _NO_CELLS:
                                cells = self._new_group(group, now, ttl)
                            cells[name] = {holder: now + ttl}
                        continue
                    if not self._weigh(step, holder, now):
                        return self._refuse(plan, step, holder, now)
                elif op == EXPECT:
                    if cap != (cell.version if cell is not None and cell.expires > now else None):
                        return self._refuse(plan, step, holder, now)
                elif op <= LIST:
                    reply = reply or Reply(now, {})
                    reply.records.update(self._read(step, now))
                elif op == PUT:
                    if cells is _NO_CELLS:
                        cells = self._new_group(group, now, ttl)
                    cells[name] = Record(cap, weight, now, now + ttl)
                elif op == DELETE:
                    cells.pop(name, None)
                elif op == CLEAR and cells:
                    groups[group] = {name: cell} if cell is not None and name else {}
                elif op == TOUCH and cell is not None and cell.expires > now:
                    cells[name] = Record(cell.version, cell.value, cell.written, now + ttl)
        except BaseException:
            if steps is plan and step is not None:
                index = next(index for index, other in enumerate(plan) if other is step)
                self._apply_steps(plan[index:], plan, holder, now)
            raise
        return reply

    def busy(self) -> bool:
        return self._lock.locked()

    def close(self) -> None:
        pass

    def _new_group(self, group: str, now: float, ttl: float) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        due = (now + min(ttl, _FIRST_SWEEP), group)
        self._groups[group] = cells
        heappush(self._sweeps, due)
        return cells

    def _weigh(self, step: Step, holder: str, now: float) -> bool:
        """A window step that needs more than a count."""
        op, group, name, ttl, cap, weight, _ = step
        cells = self._groups.get(group, _NO_CELLS)
        window = _window(cells.get(name))
        if name in cells:
            cells[name] = window
        window.drop(holder)
        if op == DROP:
            return True
        if not window.has_room(weight, cap, now):
            return False
        if op != CHECK:
            window.add(holder, weight, now + ttl)
            (self._new_group(group, now, ttl) if cells is _NO_CELLS else cells)[name] = window
        return True

    def _read(self, step: Step, now: float) -> dict[Address, Record]:
        op, group, name = step[:3]
        cells = self._groups.get(group, _NO_CELLS)
        found = cells.items() if op == LIST else [(name, cells.get(name))]
        return {(group, name): cell for name, cell in found if type(cell) is Record and cell.expires > now}

    def _refuse(self, plan: Plan, failed: Step, holder: str, now: float) -> Reply:
        records: dict[Address, Record] = {}
        reached = False
        for step in plan:
            reached = reached or step is failed
            if EXPECT <= step[0] <= READ:
                records.update(self._read(step, now))
            elif step[0] == TAKE and not reached:
                _window(self._groups[step[1]].get(step[2])).drop(holder)
        op, group, name, ttl, cap, weight, _ = failed
        if op == EXPECT or weight > cap:
            return Reply(now, records, failed)
        window = self._groups[group][name]
        fits_at = window.time_to_shed(window.total + weight - cap)
        return Reply(now, records, failed, ttl if fits_at is None else fits_at - now)

    def _sweep(self, now: float) -> None:
        """Visits a group about when half of the cells that it held at the last visit have expired."""
        for _ in range(_SWEEP_BATCH):
            if not self._sweeps or self._sweeps[0][0] > now:
                return
            _, group = self._sweeps[0]
            cells = self._groups[group]
            ends = {n: c.expires if type(c) is Record else _window(c).sweep(now) for n, c in cells.items()}
            if live := {name: cells[name] for name, end in ends.items() if end > now}:
                live_ends = sorted(
                    now + _FIRST_SWEEP if ends[name] == UNLIMITED else ends[name] for name in live
                )
                due = (min(live_ends[len(live) // 2], now + _LONGEST_SWEEP), group)
                self._groups[group] = live
                heapreplace(self._sweeps, due)
            else:
                del self._groups[group]
                heappop(self._sweeps)
