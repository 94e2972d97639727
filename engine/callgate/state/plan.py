"""The contract between admission and a store.

A store holds cells, each at an address `(group, name)`. A cell is one of two things:

- a *window*: weighted entries, at most one for each holder, each with its own expiry;
- a *record*: a JSON value with a version and an expiry.

A store applies a plan, which is a list of steps, atomically and in order. It stops at the first claim
that fails and takes back what the plan's TAKE steps took. Everything else that was done stays, so a
plan puts its claims before its writes. An entry or record is gone once `now >= expiry`.
"""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import count
from typing import Any, Final

from msgspec import Struct

from callgate.forks import forget_on_fork

# Window steps: (op, group, name, ttl, cap, weight, owner). Each first drops the holder's own entry.
TAKE: Final = 0  # claim: the weight fits under the cap; add it
COUNT: Final = 1  # the same, but it stays if a later claim fails
CHECK: Final = 2  # claim: the weight would fit
DROP: Final = 3

# Record steps: (op, group, name, ttl, version, value, owner).
EXPECT: Final = 4  # claim: the record has this version, or with None, is absent
READ: Final = 5
LIST: Final = 6  # read every record of the group; see `list_page`
PUT: Final = 7
TOUCH: Final = 8  # give the record a new ttl
DELETE: Final = 9

CLEAR: Final = 10  # delete every cell of the group, except the one named
SYNC: Final = 11  # the plan must survive a power cut, where the store can promise that

UNLIMITED: Final = math.inf
"""As a cap or a ttl."""

type Clock = Callable[[], float]
type Address = tuple[str, str]
type Step = tuple[int, str, str, float, Any, Any, Any]
"""A bare tuple, because several are built for every call. A store never looks at `owner`."""
type Plan = list[Step]


class Record(Struct, frozen=True, gc=False):
    version: str
    value: Any  # never changed in place
    written: float
    expires: float


class Reply(Struct, frozen=True):
    now: float
    records: dict[Address, Record]  # those that READ and LIST found; after a failure, EXPECT's too
    failed: Step | None = None
    wait: float | None = None  # until a failed window claim would fit; None if it never will
    cursor: str = ""  # where the next page of a paged LIST starts; empty after the last


class Store(ABC):
    shared: bool
    """Whether state outlives this process. If so, `apply` does I/O, and async callers use threads."""

    max_concurrency: int = 16
    """How many of those threads may be in `apply` at once."""

    @abstractmethod
    def apply(self, plan: Plan, holder: str) -> Reply | None:
        """None if every claim held and the plan reads nothing. Raises `StoreError` within `PATIENCE`."""

    def apply_batch(self, batch: list[tuple[Plan, str]]) -> list[Reply | None]:
        """Apply each `(plan, holder)` in turn. It renews leases, so it should not queue behind calls."""
        return [self.apply(plan, holder) for plan, holder in batch]

    def require_durability(self) -> None:  # noqa: B027 - most stores have nothing to check
        """Raise `StoreError` if a crash would undo a plan with a SYNC step: now, and at each such plan."""

    @abstractmethod
    def busy(self) -> bool:
        """Whether this thread may be inside `apply`, so that a finalizer must not call it."""

    @abstractmethod
    def close(self) -> None: ...


PATIENCE: Final = 2.0
"""How many seconds a store may take over a plan before it gives up."""

WAIT_SCAN: Final = 64
"""How many entries a store looks at to work out `Reply.wait`. Past that it answers the step's ttl."""


def step(op: int, group: str, name: str = "", ttl: float = 0) -> Step:
    """A step that needs only an address."""
    return (op, group, name, ttl, None, None, None)


def list_page(group: str, cursor: str, page_size: int) -> Step:
    """A LIST of about `page_size` records from `cursor`, which is empty at first. A store may return more."""
    return (LIST, group, cursor, 0, page_size, None, None)


def add(group: str, name: str, ttl: float) -> Step:
    return (COUNT, group, name, ttl, UNLIMITED, 1, None)


def expect(group: str, name: str, seen: Record | str | None, owner: object = None) -> Step:
    """`seen` is the record as it was read, or its version."""
    return (EXPECT, group, name, 0, seen.version if isinstance(seen, Record) else seen, None, owner)


def put(group: str, name: str, ttl: float, version: str, value: Any) -> Step:
    return (PUT, group, name, ttl, version, value, None)


def without_writes(plan: Plan) -> Plan:
    """The plan as a question: it fails where the real one would, and changes nothing."""
    return [(CHECK, *s[1:]) if s[0] <= COUNT else s for s in plan if s[0] < PUT and s[0] != DROP]


DURABLY: Final = step(SYNC, "")

_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
encode_value: Final = _json.encode
"""A record's value as ASCII JSON."""


def encode_name(name: str) -> bytes:
    """A group, name or holder. It may be any Python text, lone surrogates included."""
    return name.encode(errors="surrogatepass")


def decode_name(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


class _Ids:
    """Holder ids and versions that no other process, a forked one included, will ever make."""

    def __init__(self) -> None:
        forget_on_fork(self)

    def forget(self) -> None:
        self.prefix = hex(int.from_bytes(os.urandom(8)) | 1 << 63)
        # Counting on from a random number makes an id one call, in C.
        self.new: Callable[[], str] = map(hex, count(int(self.prefix, 16) << 64)).__next__


ids = _Ids()
