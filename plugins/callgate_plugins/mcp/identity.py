"""Who is calling, and in which session."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext

from callgate import Caller

type Request = ServerRequestContext[Any, Any]

SESSION_KEY, SESSION_HEADER = "callgate/session", "callgate-session"
LONGEST_SESSION = 200


@dataclass(frozen=True, kw_only=True)
class Claims:
    """Which claims of a verified token make the caller. A dot reaches into a nested claim."""

    id: str = "sub"
    roles: str = "roles"
    tenant: str = "tenant"
    attrs: Collection[str] | Mapping[str, str] = ()  # claims, or attribute names and their claims

    def __post_init__(self) -> None:
        if isinstance(self.attrs, str):
            raise TypeError(f"attrs takes a list: Claims(attrs=[{self.attrs!r}])")

    def caller(self, token: AccessToken) -> Caller:
        """Raises `ValueError`, which names the claim but not its value, if one cannot be used."""
        claims = dict(token.claims or {})
        claims["sub"] = token.subject or claims.get("sub") or token.client_id  # a service has no subject
        claims["scope"] = token.scopes
        return self.read(claims)

    def read(self, claims: Mapping[str, Any]) -> Caller:
        """`caller`, from the claims themselves."""
        name, tenant = _identifier(claims, self.id), _identifier(claims, self.tenant)
        if name is None:
            raise ValueError(f"the token has no {self.id!r} claim")
        roles = _read(claims, self.roles) or []
        roles = roles.split() if isinstance(roles, str) else roles
        if not isinstance(roles, list) or not all(isinstance(role, str) for role in roles):
            raise ValueError(f"the token's {self.roles!r} claim must be a list of names")
        paths = self.attrs if isinstance(self.attrs, Mapping) else {path: path for path in self.attrs}
        attrs = {attr: value for attr, path in paths.items() if (value := _read(claims, path)) is not None}
        return Caller(name, roles, tenant, attrs)


def _read(claims: Any, path: str) -> Any:
    if path in claims:  # a namespaced claim is a URL, with dots of its own
        return claims[path]
    for name in path.split("."):
        claims = claims.get(name) if isinstance(claims, Mapping) else None
    return claims


def _identifier(claims: Mapping[str, Any], path: str) -> str | None:
    value = _read(claims, path)
    if value is not None and (type(value) not in (str, int) or value == ""):
        raise ValueError(f"the token's {path!r} claim must be one name or number")
    return None if value is None else str(value)


def named_session(request: Request) -> str | None:
    """The session that the client names, in `_meta` or a header. Only for clients that you trust.

    A client that can name a new session can leave its loop counts and marks behind, so by default a
    caller has one session. `Mcp-Session-Id` never counts: it is new whenever a client reconnects.
    """
    headers = getattr(request.request, "headers", {})
    name = dict(request.meta or {}).get(SESSION_KEY) or headers.get(SESSION_HEADER)
    return name if isinstance(name, str) and 0 < len(name) <= LONGEST_SESSION else None
