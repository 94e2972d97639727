"""Keeps the claims of running handlers from expiring. Renewals are batched, on a thread of their own."""

import time
from contextlib import suppress
from itertools import batched
from operator import attrgetter
from time import perf_counter

from msgspec import Struct

from callgate.admission.renewals import build_renewal
from callgate.admission.ticket import Ticket
from callgate.forks import forget_on_fork
from callgate.runtime.attempt import Attempt
from callgate.runtime.background import BackgroundThread
from callgate.state.plan import DROP, UNLIMITED, Clock, Store, step

GRACE = 1.8
"""How many seconds a lease lasts past the timeout, or past its last renewal."""

_GRACE_PER_LEASE = (
    0.002  # added for each lease, so that renewing any number takes a bounded share of the time
)
_RENEWALS_PER_GRACE = 5
_EXPIRY_MARGIN = 0.5  # seconds by which the store may have started a lease before this process counted it
_POLL_INTERVAL = 0.2
_BATCH_SIZE = 128


class Lease(Struct, eq=False):
    ticket: Ticket
    renew_at: float  # on `perf_counter`
    expires: float  # on the engine's clock, which may jump
    attempt: Attempt | None = None


def _get_seconds_left(ticket: Ticket, now: float) -> float:
    return 0 if ticket.overran else max(0, ticket.started + ticket.timeout - now)


class Leases:
    """A lease is renewed within its timeout, and after that while its attempt runs.

    So one that an interrupt left behind expires by itself.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self.active: dict[str, Lease] = {}
        forget_on_fork(self)

    def forget(self) -> None:
        # A child's copy of a memory store has its parent's slots, but none of the handlers that free them.
        self._inherited = [] if self._store.shared else [lease.ticket for lease in self.active.values()]
        self.active = {}
        self._first_expiry = -UNLIMITED if self._inherited else UNLIMITED  # no lease expires before this
        self._thread = BackgroundThread()

    def get_grace(self) -> float:
        return GRACE + _GRACE_PER_LEASE * len(self.active)

    def add(self, ticket: Ticket) -> Lease:
        """Start renewing the claims of `ticket`, or take note that they now end sooner."""
        now = perf_counter()
        expires = self._clock() + _get_seconds_left(ticket, now) + ticket.grace - _EXPIRY_MARGIN
        lease = self.active.get(ticket.id)
        if lease is None:
            lease = self.active[ticket.id] = Lease(ticket, now + ticket.grace / _RENEWALS_PER_GRACE, expires)
        lease.expires = expires
        if expires < self._first_expiry:
            self._first_expiry = expires
        self._thread.ensure_running(self._renew_due, self._has_leases)
        return lease

    def remove(self, ticket: Ticket) -> None:
        """Its handler has ended, so no renewal that is on its way may count."""
        ticket.ended = True
        self.active.pop(ticket.id, None)

    def renew_expired(self) -> None:
        """Renew what an outage or a jump of the clock has let expire, before another call can take it."""
        if not (self.active or self._inherited):
            return
        now = self._clock()
        if now >= self._first_expiry:
            inherited, self._inherited = self._inherited, []
            for ticket in inherited:
                self._store.apply([step(DROP, *ticket.slot[1:3])], ticket.id)
            self._renew([lease for lease in list(self.active.values()) if lease.expires <= now])
            self._first_expiry = UNLIMITED  # first, so that a lease which is added meanwhile counts
            expiries = [lease.expires for lease in list(self.active.values())]
            self._first_expiry = min([self._first_expiry, *expiries])

    def _has_leases(self) -> bool:
        return bool(self.active)

    def _renew_due(self) -> None:
        time.sleep(_POLL_INTERVAL)
        now = perf_counter()
        due = [lease for lease in list(self.active.values()) if lease.renew_at <= now]
        with suppress(Exception):  # they stay due
            self._renew(sorted(due, key=attrgetter("expires")))

    def _renew(self, leases: list[Lease]) -> None:
        for batch in batched(leases, _BATCH_SIZE, strict=False):
            if lapsed := self._send_renewals(list(filter(self._is_live, batch)), reclaim=False):
                self._send_renewals(lapsed, reclaim=True)

    def _is_live(self, lease: Lease) -> bool:
        ticket, attempt = lease.ticket, lease.attempt
        ticket.is_renewed = True  # before `ended` is read: a settlement sets that, and then reads this
        if not ticket.ended and (
            (attempt and attempt.is_running()) or _get_seconds_left(ticket, perf_counter())
        ):
            return True
        self.active.pop(ticket.id, None)
        return False

    def _send_renewals(self, leases: list[Lease], *, reclaim: bool) -> list[Lease]:
        """Return those whose side effect is no longer claimed."""
        if not leases:
            return []
        now, clock_now, grace, batch = perf_counter(), self._clock(), self.get_grace(), []
        for lease in leases:
            lease.ticket.grace = grace
            plan = build_renewal(lease.ticket, _get_seconds_left(lease.ticket, now), reclaim=reclaim)
            batch.append((plan, lease.ticket.id))
        lapsed = []
        for lease, reply in zip(leases, self._store.apply_batch(batch), strict=True):
            if reply and reply.failed and reply.failed[6] is lease.ticket:
                lapsed.append(lease)
            else:
                lease.renew_at = now + grace / _RENEWALS_PER_GRACE
                lease.expires = clock_now + _get_seconds_left(lease.ticket, now) + grace - _EXPIRY_MARGIN
        return lapsed
