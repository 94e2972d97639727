"""Settlements that cannot be made on the spot."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import RLock
from time import monotonic

from msgspec.structs import replace

from callgate.admission.ticket import Settlement
from callgate.forks import forget_on_fork
from callgate.plain import to_json
from callgate.runtime.background import BackgroundThread
from callgate.state.plan import DROP

MAX_RETRY_BYTES = 32 << 20
"""Past this, a failed settlement is discarded. Its claims then expire or read as unknown, which is safe."""

_OVERHEAD_BYTES = 4096  # of one settlement, with its ticket and steps
_RETRY_INTERVAL = 0.4


def _remove_arguments(settlement: Settlement) -> Settlement:
    """Return a copy that refers to nothing which grows with the call's arguments."""
    ticket = settlement.ticket
    if settlement.ending.running:  # its handler holds the arguments, and will set `ticket.ended`
        return settlement
    copy = replace(
        ticket,
        call=replace(ticket.call, arguments=None),
        plan=[step for step in ticket.plan if step[0] <= DROP],
        effect=ticket.effect and ticket.effect | {"arguments": None},
        grant=ticket.grant if ticket.started and not settlement.ending.started else None,
        **dict.fromkeys(("arguments", "document", "reply", "refusal", "facts", "approval_record")),
    )
    return replace(settlement, ticket=copy, reply=None)


def _estimate_size(settlement: Settlement) -> int:
    ticket = settlement.ticket
    grant_size = len(ticket.grant.value["arguments"]) if ticket.grant else 0
    return _OVERHEAD_BYTES + len(settlement.result or b"") + len(to_json(ticket.remembered)) + grant_size


class Backlog:
    """`add` takes no lock, so a finalizer may call it."""

    def __init__(self, settle: Callable[[Settlement], None]) -> None:
        self._settle = settle
        forget_on_fork(self)

    def forget(self) -> None:
        self.fresh: deque[Settlement] = deque()  # each stays until it has been tried
        self._failed: deque[tuple[Settlement, int]] = deque()  # with their sizes
        self._failed_bytes = 0
        self._flushing, self._retrying = RLock(), RLock()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._thread = BackgroundThread()

    def add(self, settlement: Settlement) -> None:
        self.fresh.append(settlement)
        self._wake.put(None)
        self._thread.ensure_running(self._run_interval, self._has_work)

    def retry(self, settlement: Settlement) -> None:
        settlement = _remove_arguments(settlement)
        # Calls that ran come first: refused ones may use half of the space, and so may results to replay.
        if self._failed_bytes + _estimate_size(settlement) > MAX_RETRY_BYTES // 2:
            if not settlement.ending.started:
                return
            settlement.result = None
        size = _estimate_size(settlement)
        if self._failed_bytes + size <= MAX_RETRY_BYTES:
            self._failed_bytes += size
            self._failed.append((settlement, size))
            self._thread.ensure_running(self._run_interval, self._has_work)

    def flush(self) -> None:
        """Tries the fresh settlements, so that the next call sees them."""
        with self._flushing:
            has_failed = False
            while self.fresh:
                settlement = self.fresh[0]
                if has_failed := has_failed or not self._try_settle(settlement):
                    self.retry(settlement)
                with suppress(ValueError):  # a nested flush has removed it
                    self.fresh.remove(settlement)

    def finish(self) -> None:
        self.flush()
        self._retry_failed()
        if self._failed:
            lost = "the store is unreachable, so the claims of %d calls are left to lapse"
            logging.getLogger("callgate").error(lost, len(self._failed))

    def _has_work(self) -> bool:
        return bool(self.fresh or self._failed)

    def _try_settle(self, settlement: Settlement) -> bool:
        try:
            self._settle(settlement)
        except Exception:
            return False
        return True

    def _retry_failed(self) -> None:
        with self._retrying:
            while self._failed:
                settlement, size = self._failed[0]
                if not self._try_settle(settlement):
                    self._failed.rotate(-1)  # one that can never be settled must not hold up the rest
                    return
                self._failed_bytes -= size
                self._failed.popleft()

    def _run_interval(self) -> None:
        deadline = monotonic() + _RETRY_INTERVAL
        while (timeout := deadline - monotonic()) > 0:
            with suppress(Empty):
                self._wake.get(timeout=timeout)
            self.flush()
        self._retry_failed()
