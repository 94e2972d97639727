"""The contract of `state/plan.py`, written for clarity alone: no totals, heaps or sweeps."""

from callgate.state import plan as ops
from callgate.state.plan import Record, Reply


class NaiveStore:
    def __init__(self, clock):
        self.clock = clock
        self.entries = {}  # (group, name, holder): (expiry, weight)
        self.records = {}  # (group, name): Record

    def apply(self, plan, holder):
        now = self.clock()
        found = None
        for index, step in enumerate(plan):
            op, group, name, ttl, cap, weight, _ = step
            at = (group, name)
            self._expire(now)
            if op in (ops.TAKE, ops.COUNT, ops.CHECK, ops.DROP):
                self.entries.pop((*at, holder), None)
            if op in (ops.TAKE, ops.COUNT, ops.CHECK):
                if self.total(at) + weight > cap:
                    fits = [e for e, _ in self._window(at) if self.total(at, after=e) + weight <= cap]
                    return self._refuse(plan, index, holder, min(fits) - now if fits else None)
                if op != ops.CHECK:
                    self.entries[*at, holder] = (now + ttl, weight)
            elif op == ops.EXPECT:
                if cap != (self.records[at].version if at in self.records else None):
                    return self._refuse(plan, index, holder, None)
            elif op in (ops.READ, ops.LIST):
                found = (found or {}) | {
                    a: r for a, r in self.records.items() if a == at or (op == ops.LIST and a[0] == group)
                }
            elif op == ops.PUT:
                self.records[at] = Record(cap, weight, now, now + ttl)
            elif op == ops.TOUCH and (old := self.records.get(at)):
                self.records[at] = Record(old.version, old.value, old.written, now + ttl)
            elif op == ops.DELETE:
                self.records.pop(at, None)
            elif op == ops.CLEAR:
                for cells in (self.entries, self.records):
                    for key in [key for key in cells if key[0] == group and not (name and key[1] == name)]:
                        del cells[key]
        self._expire(now)
        return None if found is None else Reply(now, found)

    def total(self, at, after=None):
        after = self.clock() if after is None else after
        return sum(weight for expiry, weight in self._window(at) if expiry > after)

    def _window(self, at):
        return [entry for key, entry in self.entries.items() if key[:2] == at]

    def _expire(self, now):
        self.entries = {key: entry for key, entry in self.entries.items() if entry[0] > now}
        self.records = {at: record for at, record in self.records.items() if record.expires > now}

    def _refuse(self, plan, index, holder, wait):
        for step in plan[:index]:
            if step[0] == ops.TAKE:
                self.entries.pop((*step[1:3], holder), None)
        asked = {step[1:3] for step in plan if step[0] in (ops.EXPECT, ops.READ)}
        return Reply(
            self.clock(), {at: r for at, r in self.records.items() if at in asked}, plan[index], wait
        )
