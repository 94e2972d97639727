"""The secret behind the log's argument digests."""

import secrets

from callgate.errors import StoreError
from callgate.state.plan import TOUCH, Store, expect, put, step

_ADDRESS = ("audit", "key")
_KEPT = 365 * 86400  # after the last engine started


def digest_key(store: Store, wanted: bool) -> str:
    """Workers that share a store share a key, so that their logs can be read as one."""
    key = secrets.token_hex(32)
    if not (wanted and store.shared):
        return key
    try:
        plan = [step(TOUCH, *_ADDRESS, _KEPT), expect(*_ADDRESS, None), put(*_ADDRESS, _KEPT, "key", key)]
        reply = store.apply(plan, "")
    except StoreError:  # a worker may start while the store is down
        return key
    return key if reply is None else str(reply.records[_ADDRESS].value)
