"""How a side effect is stored.

An admitted side effect writes one record that describes it, and a lock at each address where a repeat
of it would look: its caller's identical call, and each idempotency key. All have the effect's id as their
version and change together. Settling removes them, or leaves the keys holding the result. If nobody
settles, they stay, and once their lease has run out they read as unknown. The locks hold the current state
and lease, so that a renewal does not write the arguments again.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from callgate.admission.repeats import get_remembered_name, result_name
from callgate.admission.tenant_index import build_entry, get_index_group
from callgate.admission.ticket import Exchange
from callgate.calls import Caller
from callgate.errors import EffectError
from callgate.state.plan import (
    CLEAR,
    DELETE,
    DROP,
    DURABLY,
    LIST,
    READ,
    TOUCH,
    UNLIMITED,
    Address,
    Plan,
    Record,
    Reply,
    add,
    expect,
    put,
    step,
)

GROUP = "effects"
RUNNING, UNKNOWN, DONE = "running", "unknown", "done"

type Effect = dict[str, Any]


def is_leased(record: Record, now: float) -> bool:
    """Whether its handler is known to be running."""
    return bool(now < record.written + record.value["lease"])


def state_of(record: Record, now: float) -> str:
    state: str = record.value["state"]
    return UNKNOWN if state == RUNNING and not is_leased(record, now) else state


def get_waiters_group(effect_id: str) -> str:
    return f"waiters:{effect_id}"


def get_twin_addresses(effect: Effect) -> tuple[Address, ...]:
    """Where its caller's identical call would look."""
    return (effect["twin"], effect["exact"]) if "exact" in effect else (effect["twin"],)


def get_unknown_window(effect: Effect) -> Address:
    return (effect["twin"][0], f"unknown:{effect['tool']}")


def get_dropped_group(caller_key: str) -> str:
    return f"dropped:{caller_key}"


def get_lock_address(effect: Effect) -> Address:
    group, name = effect["twin"]
    return (group, name)


def _lock(effect: Effect, state: str, **more: Any) -> dict[str, Any]:
    return {
        "state": state,
        "digest": effect["digest"],
        "who": effect["who"],
        **effect.get("tags", {}),
        **more,
    }


def get_ttl(effect: Effect, lease: float) -> float:
    return lease + (UNLIMITED if effect["unknown_for"] is None else float(effect["unknown_for"]))


def get_lock_addresses(effect: Effect) -> list[Address]:
    return [*get_twin_addresses(effect), *[(group, "") for group, _ in effect["keys"]]]


def _write_locks(effect: Effect, lock: dict[str, Any], ttl: float) -> Plan:
    plan = [put(group, name, ttl, effect["id"], lock) for group, name in get_lock_addresses(effect)]
    if similar := lock.get("similar"):
        plan.append(add(effect["twin"][0], similar, ttl))
    return plan


def build_claim(effect: Effect, state: str, lease: float) -> Plan:
    ttl, lock, address = get_ttl(effect, lease), _lock(effect, state, lease=lease), (GROUP, effect["id"])
    return [
        put(*address, ttl, effect["id"], effect | lock),
        build_entry(address, effect["tenant"], effect, ttl),
        *_write_locks(effect, lock, ttl),
    ]


def build_extension(effect: Effect, state: str, lease: float, owner: object) -> Plan:
    """Return a plan that gives a claimed effect a new `state` and `lease`. `owner` hears if it is gone."""
    ttl, version = get_ttl(effect, lease), effect["id"]
    plan = [
        expect(GROUP, version, version, owner),
        *_write_locks(effect, _lock(effect, state, lease=lease), ttl),
    ]
    if ttl != UNLIMITED:
        plan += [
            step(TOUCH, group, version, ttl) for group in (GROUP, get_index_group(GROUP, effect["tenant"]))
        ]
    return plan


def build_reclaim(effect: Effect, state: str, lease: float) -> Plan:
    """Return a plan that claims an effect again after its lease lapsed, unless another call has since."""
    return [
        *[expect(*address, None) for address in get_lock_addresses(effect)],
        *build_claim(effect, state, lease),
    ]


class FinishedRun(Struct, frozen=True):
    """What a repeat of a finished side effect is given."""

    result: str | None = None  # JSON, after `output`
    remembered: dict[str, Any] | None = None  # as read before `output`


def build_completion(effect: Effect, run: FinishedRun, keys: bool = True) -> Plan:
    """Counts the run in its own session, and lets its keys replay it."""
    lock = _lock(effect, DONE, result=run.result)
    if run.remembered:
        lock["remembered"] = run.remembered
    plan = [put(group, "", ttl, effect["id"], lock) for group, ttl in effect["keys"] if keys]
    return plan + _count(effect, effect["repeats"], run)


def _count(effect: Effect, group: str, run: FinishedRun) -> Plan:
    plan: Plan = []
    within, version = effect["within"], effect["id"]
    for _, digest in get_twin_addresses(effect):
        plan += (add(group, digest, within), put(group, result_name(digest), within, version, run.result))
        if run.remembered:
            plan.append(put(group, get_remembered_name(digest), within, version, run.remembered))
    return plan


def build_conclusion(
    effect: Effect, run: FinishedRun | None, waiters: Reply | None, owner: object = None
) -> Plan:
    """`run` is None if the effect did not happen.

    `waiters` is a listing of the sessions that were told to wait; the plan fails if it is out of date.
    """
    version, group = effect["id"], get_waiters_group(effect["id"])
    waiting = dict(waiters.records) if waiters else {}
    latest = waiting.pop((group, ""), None)
    plan = [
        expect(GROUP, version, version, owner),
        expect(group, "", latest, owner),
        step(DELETE, GROUP, version),
        step(DELETE, get_index_group(GROUP, effect["tenant"]), version),
    ]
    for twin in get_twin_addresses(effect):
        plan.append(step(DELETE, *twin))
    if similar := effect.get("tags", {}).get("similar"):
        plan.append(step(DROP, effect["twin"][0], similar))
    if latest:
        plan.append(step(CLEAR, group))
    if run is None:
        return plan + [step(DELETE, key) for key, _ in effect["keys"]]
    for (_, repeats), waiter in waiting.items():
        plan += _count(effect, repeats, run if waiter.value == effect["who"] else FinishedRun())
    return plan + build_completion(effect, run)


def resolve(exchange: Exchange, happened: bool, by: Caller | None) -> Iterator[Plan]:
    """Settles the unknown outcome that has the exchange's id, and leaves its description as the reply."""
    address = (GROUP, exchange.id)
    while True:
        yield [step(READ, *address), step(LIST, get_waiters_group(exchange.id))]
        found: Reply = exchange.reply
        record = found.records.pop(address, None)
        if record is None or (by and by.tenant != record.value["tenant"]):
            raise EffectError("no side effect with that id has an unknown outcome")
        effect, lock_address = record.value, get_lock_address(record.value)
        yield [step(READ, *lock_address)]
        if is_leased(exchange.reply.records.get(lock_address, record), exchange.reply.now):
            raise EffectError("that side effect's handler is still running")
        released = [get_unknown_window(effect), *([] if happened else effect["sums"])]
        plan = build_conclusion(effect, FinishedRun() if happened else None, found)
        yield [*plan, *[step(DROP, *address) for address in released], DURABLY]
        if exchange.reply is None:
            exchange.reply = record.value
            return
