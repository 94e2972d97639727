"""A fixed number of connections, shared first come, first served."""

import os
from collections import deque
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any

from callgate import StoreError
from callgate_plugins.redis.server import Node


class Lane:
    """Carries one request at a time. The server keeps a receipt for each lane's latest."""

    def __init__(self) -> None:
        self.connection: Any = None
        self.node: Node | None = None
        self.timeout = 0.0
        self.rename()

    def rename(self) -> None:
        self.name = os.urandom(12).hex().encode()
        self.sequence = 0
        self.unanswered = False  # whether a copy of the latest request may yet reach the server

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.disconnect()


class Pool:
    """redis-py's blocking pool lets a busy thread jump the queue, until those in it time out."""

    def __init__(self, size: int) -> None:
        self._lock = Lock()
        self._idle = [Lane() for _ in range(size)]
        self._waiting: deque[SimpleQueue[Lane]] = deque()

    def take(self, timeout: float) -> Lane:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            turn: SimpleQueue[Lane] = SimpleQueue()
            self._waiting.append(turn)
        try:
            return turn.get(timeout=max(timeout, 0))
        except BaseException as error:
            with self._lock:
                if turn.empty():
                    self._waiting.remove(turn)
            if not turn.empty():
                self.give_back(turn.get())
            if isinstance(error, Empty):
                raise StoreError("Redis did not answer in time") from None
            raise

    def give_back(self, lane: Lane) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().put(lane)
            else:
                self._idle.append(lane)

    def disconnect(self) -> None:
        with self._lock:
            for lane in self._idle:
                lane.disconnect()
