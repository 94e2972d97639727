"""A gateway's settings, with paths made absolute and secrets filled in. Durations are in seconds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from callgate import Caller


@dataclass(frozen=True, kw_only=True)
class McpServer:
    name: str
    command: tuple[str, ...] = field(default=(), repr=False)  # it has either this or a url
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    prefix: str = ""
    resources: tuple[str, ...] = ()  # the roles that they are relayed to
    prompts: tuple[str, ...] = ()


def inline_server(command: Sequence[str]) -> McpServer:
    """One given on the command line, which gets our environment less callgate's own variables."""
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith("CALLGATE_")}
    return McpServer(name=Path(command[0]).name, command=tuple(command), env=env)


@dataclass(frozen=True, kw_only=True)
class Route:
    method: str
    path: str
    query: tuple[str, ...] = ()
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None  # the argument that is the whole body
    place: str = ""  # file:line:column


@dataclass(frozen=True, kw_only=True)
class HttpApi:
    name: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    tools: dict[str, Route]


@dataclass(frozen=True, kw_only=True)
class Jwt:
    issuer: str
    audience: str
    jwks_url: str | None = None
    key: str | None = field(default=None, repr=False)  # a PEM public key, or a shared secret
    claims: dict[str, Any] = field(default_factory=dict)  # the arguments of `Claims`


@dataclass(frozen=True, kw_only=True)
class Credentials:
    jwt: Jwt | None = None
    keys: dict[str, Caller] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class Listen:
    host: str = "127.0.0.1"
    port: int = 8700
    workers: int = 1
    stateless: bool = False
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    max_body: int = 2 << 20
    drain: float = 30


@dataclass(frozen=True, kw_only=True)
class Settings:
    policy: Path
    store: str | None = field(default=None, repr=False)
    audit: Path | None = None
    mcp: tuple[McpServer, ...] = ()
    http: tuple[HttpApi, ...] = ()
    stdio: Caller | None = None  # serve this one caller on standard input, in place of HTTP
    listen: Listen = Listen()
    agents: Credentials | None = None
    approvers: Credentials | None = None
    sessions: str | None = None  # "caller" or "named", if the file states it
