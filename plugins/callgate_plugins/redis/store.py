"""Gets each plan to the server exactly once, or says in time that it could not."""

import logging
from dataclasses import dataclass
from threading import get_ident
from time import monotonic, sleep
from typing import Any

from hiredis import pack_command
from redis import exceptions as errors

from callgate import StoreError
from callgate.plugin import forget_on_fork
from callgate.plugin import plan as p
from callgate_plugins.redis import wire
from callgate_plugins.redis.pool import Lane, Pool
from callgate_plugins.redis.server import Server

_INSPECT_EVERY = 1.0  # seconds between looks at the eviction policy
_PAUSE = 0.02
_LATE = "Redis did not answer in time"

_NOT_YET = (errors.BusyLoadingError, errors.AskError, errors.TryAgainError, errors.ClusterDownError)
_FORBIDDEN = (
    errors.AuthenticationError,
    errors.AuthenticationWrongNumberOfArgsError,
    errors.NoPermissionError,
)


@dataclass(slots=True)
class _Request:
    plans: bytes
    writes: bool
    durability: int
    was_sent: bool = False


class RedisStore(p.Store):
    shared = True

    def __init__(self, url: str, clock: p.Clock | None = None, create: bool = True) -> None:
        self._server = Server(url)
        self._clock, self._create = clock, create
        prefix = p.encode_name(f"{{{self._server.namespace}}}:")
        self._prefix = wire.sized(prefix)
        # The second key never exists. A cluster then holds the script back for as long as the slot is
        # being moved, where it would otherwise fail halfway, at the first key that has already gone.
        self._keys = (b"2", prefix + b"format", prefix + b"absent")
        self._inspect_at = 0.0
        self._durability = wire.NO_DURABILITY if self._server.waives_durability else wire.WAIT_FOR_REPLICA
        self.max_concurrency = self._server.max_connections
        forget_on_fork(self)
        try:
            self.apply([], "")
        except StoreError as error:
            if isinstance(error, wire.Unfit) or not create:
                self.close()
                raise
            logging.getLogger("callgate").warning("calls will fail until the store is back: %s", error)

    def forget(self) -> None:
        self._pool = Pool(self._server.max_connections)
        self._batch_pool = Pool(1)  # so that leases are renewed however many calls are queued
        self._threads_in_apply: dict[int, None] = {}
        self._abandoned: set[bytes] = set()  # lanes whose last request may still be on its way

    def apply(self, plan: p.Plan, holder: str) -> p.Reply | None:
        durability = self._durability if p.DURABLY in plan else wire.NO_DURABILITY
        request = _Request(wire.encode_plan(plan, holder), wire.writes(plan), durability)
        return wire.decode_reply(self._execute(request, self._pool), plan)

    def apply_batch(self, batch: list[tuple[p.Plan, str]]) -> list[p.Reply | None]:
        request = _Request(b"".join(wire.encode_plan(*item) for item in batch), True, wire.NO_DURABILITY)
        return wire.decode_batch(self._execute(request, self._batch_pool), [plan for plan, _ in batch])

    def require_durability(self) -> None:
        if self._durability != wire.WAIT_FOR_REPLICA:
            return
        try:
            self._execute(_Request(wire.encode_plan([], ""), False, wire.REQUIRE_DURABILITY), self._pool)
        except wire.Unfit:
            raise
        except StoreError:
            pass  # it is down, and is checked with each durable plan
        self._durability = wire.REQUIRE_DURABILITY

    def busy(self) -> bool:
        return get_ident() in self._threads_in_apply

    def close(self) -> None:
        try:
            self._threads_in_apply[get_ident()] = None
            self._pool.disconnect()
            self._batch_pool.disconnect()
        finally:
            self._threads_in_apply.pop(get_ident(), None)

    def _execute(self, request: _Request, pool: Pool) -> bytes:
        thread_id, give_up, lane = get_ident(), monotonic() + p.PATIENCE, None
        try:
            self._threads_in_apply[thread_id] = None
            lane = pool.take(give_up - monotonic())
            try:
                answer = wire.AGAIN
                while answer == wire.AGAIN:
                    lane.sequence += 1
                    answer = self._deliver(lane, request, give_up)
            finally:
                if lane.unanswered:
                    lane.disconnect()
                    self._abandoned.add(lane.name)
                    lane.rename()
                pool.give_back(lane)
            return answer
        except StoreError as error:
            error.may_have_applied = request.was_sent
            raise
        except BaseException:
            # An interrupt may have left the lane outside its pool, or its connection in mid-reply.
            if pool is self._pool:
                self._pool = Pool(self._server.max_connections)
            elif pool is self._batch_pool:
                self._batch_pool = Pool(1)
            if lane and lane.unanswered:
                self._abandoned.add(lane.name)
            raise
        finally:
            self._threads_in_apply.pop(thread_id, None)

    def _deliver(self, lane: Lane, request: _Request, give_up: float) -> bytes:
        """Sends one request until it is answered. Its receipt makes every copy after the first harmless."""
        server = self._server
        abandoned = tuple(self._abandoned) if request.writes else ()
        problem, breaks, moves, script = _LATE, 0, 0, wire.BY_DIGEST
        while monotonic() < give_up and breaks <= len(server.nodes) + 1:
            node = server.node
            try:
                if lane.connection is None or lane.node != node:
                    lane.disconnect()
                    lane.timeout = self._timeout(give_up)
                    lane.connection, lane.node = server.connect(node, lane.timeout), node
                    self._inspect_at = 0
                answer = self._send(lane, script, request, abandoned, give_up)
                if answer != wire.WAIT:
                    return answer
                if not request.writes or self._wait_for_replica(lane):
                    return b""
                problem = "Redis has replicas, but none confirmed the write in time"
            except errors.NoScriptError:
                script = wire.IN_FULL
            except errors.MovedError as error:
                server.moved(error.host, error.port)
                sleep(_PAUSE if moves else 0)  # nodes may disagree for a moment
                moves += 1
            except _NOT_YET as error:
                problem = f"Redis is not ready: {server.describe(error)}"
                sleep(_PAUSE)
            except (errors.RedisError, OSError, ValueError) as error:
                is_new = lane.connection is None
                lane.disconnect()  # after a failover, the same name may lead to a better server
                problem = f"Redis failed: {server.describe(error)}"
                if _is_misconfigured(error, is_new):
                    raise wire.Unfit(f"Redis cannot be used: {server.describe(error)}") from None
                if isinstance(error, errors.ResponseError) and not isinstance(error, errors.ReadOnlyError):
                    break
                if is_new or isinstance(error, errors.TimeoutError):
                    server.lost(node)
                breaks += not isinstance(error, errors.TimeoutError)
        raise StoreError(problem)

    def _wait_for_replica(self, lane: Lane) -> bool:
        """Whether a replica confirms this connection's writes before the socket would time out."""
        lane.unanswered = True
        lane.connection.send_command("WAIT", 1, max(1, int(lane.timeout * 500)))
        replica_count: int = lane.connection.read_response()
        lane.unanswered = False
        return replica_count > 0

    def _timeout(self, give_up: float) -> float:
        left = give_up - monotonic()
        if left <= 0:
            raise StoreError(_LATE)
        return min(left, self._server.timeout)

    def _send(
        self,
        lane: Lane,
        script: tuple[bytes, bytes],
        request: _Request,
        abandoned: tuple[bytes, ...],
        give_up: float,
    ) -> bytes:
        connection, timeout = lane.connection, self._timeout(give_up)
        if timeout != lane.timeout:
            connection.update_current_socket_timeout(timeout)
            lane.timeout = timeout
        inspecting = monotonic() >= self._inspect_at
        now = self._clock() if self._clock else None
        head = wire.encode_head(
            request.writes, inspecting, self._create, request.durability, now, lane.sequence
        )
        payload = b"".join((head, self._prefix, wire.sized(lane.name), request.plans))
        command: Any = (*script, *self._keys, payload, *abandoned)  # hiredis's stub allows only one word

        was_unanswered, lane.unanswered, request.was_sent = lane.unanswered, True, True
        try:
            connection.send_packed_command([pack_command(command)])
            answer: bytes = connection.read_response()
        except errors.ResponseError, errors.BusyLoadingError:
            lane.unanswered = was_unanswered
            raise
        if answer.startswith(wire.UNFIT):
            lane.unanswered, self._inspect_at = was_unanswered, 0
            raise wire.Unfit(f"Redis cannot be used: {answer[1:].decode(errors='replace')}")
        lane.unanswered = False
        if inspecting:
            self._inspect_at = monotonic() + _INSPECT_EVERY
        self._abandoned.difference_update(abandoned)
        return answer


def _is_misconfigured(error: Exception, connecting: bool) -> bool:
    if isinstance(error, _FORBIDDEN):
        return True
    if isinstance(error, errors.ResponseError):  # such as a database that does not exist
        return connecting and not str(error).startswith("BUSY")
    return connecting and isinstance(error.__cause__ or error, ValueError)  # as is an untrusted certificate
