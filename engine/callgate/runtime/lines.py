"""First-come queues for slots. They are this process's own: between processes, the head of each polls."""

from collections.abc import Callable
from threading import RLock
from time import perf_counter

from callgate.admission.ticket import Ticket
from callgate.forks import forget_on_fork
from callgate.state.plan import Address

_SHORTEST = 64
_PER_SLOT = 4


class Lines:
    def __init__(self) -> None:
        forget_on_fork(self)

    def forget(self) -> None:
        # Each with its deadline, so that an entry which an interrupt left behind expires.
        self.waiting: dict[Address, dict[Ticket, tuple[Callable[[], None], float]]] = {}
        self._lock = RLock()  # a finalizer may free a slot at any moment

    def join(self, ticket: Ticket, address: Address, wake: Callable[[], None], deadline: float) -> bool:
        """False if the queue is full."""
        with self._lock:
            line = self.waiting.setdefault(address, {})
            if len(line) >= max(_SHORTEST, _PER_SLOT * ticket.gate.tool.concurrency.max):
                return False
            line[ticket] = (wake, deadline)
            return True

    def leave(self, ticket: Ticket, address: Address) -> None:
        with self._lock:
            self.waiting.get(address, {}).pop(ticket, None)
        self.wake(address)

    def is_behind_others(self, ticket: Ticket, address: Address) -> bool:
        return address in self.waiting and (self._find_first(address) or (ticket,))[0] is not ticket

    def wake(self, address: Address) -> None:
        if first := self._find_first(address):
            first[1]()

    def _find_first(self, address: Address) -> tuple[Ticket, Callable[[], None]] | None:
        with self._lock:
            line = self.waiting.get(address, {})
            while line:
                ticket, (wake, deadline) = next(iter(line.items()))
                if perf_counter() < deadline:
                    return ticket, wake
                line.pop(ticket, None)
            self.waiting.pop(address, None)
            return None
