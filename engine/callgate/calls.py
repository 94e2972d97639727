"""What goes into the engine, and what comes out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from json.encoder import encode_basestring_ascii as quote
from typing import Any, Literal

from msgspec import Struct

from callgate.errors import Source


def get_tenant_key(tenant: str | None) -> str:
    return "-" if tenant is None else quote(tenant)


class _CallerSession(str):
    __slots__ = ()


CALLER_SESSION = _CallerSession()
"""A session id for a caller's conversations. It is empty, so its state is that of calls with no id."""


@dataclass(frozen=True, slots=True)
class Caller:
    """On whose behalf a model calls. The host vouches for all of it: none of it may come from the model."""

    id: str
    roles: Collection[str] = ()
    tenant: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # These name the tenant's and the caller's state. Quoting keeps any text from posing as another's.
    tenant_key: str = field(init=False, repr=False, compare=False)
    key: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.id is None:
            raise TypeError("a Caller needs an id")
        if isinstance(self.roles, str):
            raise TypeError(f"roles takes a list: Caller(..., roles=[{self.roles!r}])")
        assign = object.__setattr__
        assign(self, "id", str(self.id))
        assign(self, "roles", tuple(self.roles or ()))
        assign(self, "tenant", None if self.tenant is None else str(self.tenant))
        assign(self, "attrs", dict(self.attrs or ()))
        assign(self, "tenant_key", get_tenant_key(self.tenant))
        assign(self, "key", self.tenant_key + quote(self.id))


class Call(Struct, frozen=True):
    """A tool call, as a model made it.

    `arguments` is JSON text, bytes or a mapping. `id` is only echoed and logged. `deadline` is seconds
    from now, a Unix time or a datetime. `marks` go on the session before the call is judged.
    `strict` reads null for an optional argument as absent, which is how OpenAI's strict mode sends it.
    """

    name: str
    arguments: str | bytes | Mapping[str, Any] | None = None
    session: str | None = None
    id: str | None = None
    idempotency_key: str | None = None
    deadline: float | timedelta | datetime | None = None
    marks: Collection[str] = ()
    strict: bool = False


class Result(Struct, frozen=True):
    """How a call ended. `message` and `value` are for the model; `error` is for the host alone."""

    ok: bool
    code: str
    message: str = ""
    value: Any = None
    error: BaseException | None = None
    attempts: int = 0
    retry_after: float | None = None
    approval_id: str | None = None


class Verdict(Struct, frozen=True):
    """What one check of the chain made of a call."""

    check: str
    outcome: Literal["pass", "fail", "approve", "shadow", "skipped"]
    source: Source | None = None
    detail: str = ""
