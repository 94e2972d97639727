"""Carries a limit's spending over to its `id`.

A limit with an id is counted under that id, so that edits keep the count. What it spent before it had the id
is in the window named by its terms at that time: its origin. The store records the origin when it first
meets the id, and calls count in both windows until that earlier spending has expired.
"""

from collections.abc import Iterator

from msgspec import Struct

from callgate.admission.limits import get_group_prefix
from callgate.admission.ticket import Exchange
from callgate.policy.model import Limit, Policy
from callgate.state.plan import READ, UNLIMITED, Plan, put, step

_GROUP = "limit-origins"


class LimitOrigin(Struct, frozen=True):
    prefix: str
    key: str
    expires: float = UNLIMITED  # on the engine's clock
    shared_every: float | None = None  # the window's length, if another limit now counts in it


def _get_limits_by_id(policy: Policy) -> dict[str, Limit]:
    return {limit.id_key: limit for tool in policy.tools.values() for limit in tool.limits if limit.id_key}


def assume_origins(policy: Policy) -> dict[str, LimitOrigin]:
    """Return each limit's present terms as its origin, which serves while the store cannot be read."""
    limits = _get_limits_by_id(policy)
    return {id_key: LimitOrigin(get_group_prefix(limit), limit.key) for id_key, limit in limits.items()}


def load_origins(
    exchange: Exchange, policy: Policy, origins: dict[str, LimitOrigin], now: float
) -> Iterator[Plan]:
    """Replace the assumed `origins` with the stored ones, and store those that are new."""
    if not (limits := _get_limits_by_id(policy)):
        return
    yield [step(READ, _GROUP, id_key) for id_key in limits]
    reply, writes = exchange.reply, []
    every_by_key = {limit.key: limit.every for tool in policy.tools.values() for limit in tool.limits}
    for id_key, limit in limits.items():
        if record := reply.records.get((_GROUP, id_key)):
            (prefix, key), ttl = record.value, record.expires - reply.now
        else:
            prefix, key, ttl = get_group_prefix(limit), limit.key, limit.every
            writes.append(put(_GROUP, id_key, ttl, key, [prefix, key]))
        shared_every = every_by_key.get(key) if key != limit.key else None
        origins[id_key] = LimitOrigin(prefix, key, now + ttl, shared_every)
    if writes:
        yield writes
