"""Reads a gateway file, or raises PolicyError with every problem in it."""

from pathlib import Path
from typing import Any

from callgate import Caller
from callgate.plugin.commands import Fields, plain, read_document
from callgate_plugins.gateway.config import http_routes, listener
from callgate_plugins.gateway.config.grammar import GRAMMAR
from callgate_plugins.gateway.config.settings import (
    Credentials,
    HttpApi,
    Jwt,
    Listen,
    McpServer,
    Route,
    Settings,
)
from callgate_plugins.gateway.config.values import ValueReader
from callgate_plugins.gateway.web.signing_keys import read_key

_SQLITE = "sqlite:///"
_SHORTEST_SECRET = 32


def read_settings(path: Path) -> Settings:
    return _SettingsReader(path).settings()


class _SettingsReader(ValueReader):
    def __init__(self, path: Path) -> None:
        super().__init__(GRAMMAR)
        self.folder = path.absolute().parent
        self.routed: dict[str, str] = {}  # each tool, and its API
        self.root = self.read_root(read_document(path), "gateway")

    def settings(self) -> Settings:
        root = self.root
        settings = Settings(
            policy=self.path(root, "policy"),
            store=self.store(),
            audit=self.path(root, "audit") if "audit" in root else None,
            mcp=tuple(self.mcp_server(*named) for named in root.get("mcp", {}).items()),
            http=tuple(self.http_api(*named) for named in root.get("http", {}).items()),
            stdio=self.caller(root["stdio"]) if "stdio" in root else None,
            listen=self.listen(root["listen"]) if "listen" in root else Listen(),
            agents=self.credentials(root["agents"]) if "agents" in root else None,
            approvers=self.credentials(root["approvers"]) if "approvers" in root else None,
            sessions=root.get("sessions"),
        )
        if not (settings.mcp or settings.http or root.faulty):
            self.report(root.node, None, "the gateway has no backends", "add mcp: or http:")
        self.one_of(root, "agents", "stdio", "add one; HTTP is never served without authentication")
        self.only_with(root, "agents", "stdio", "listen", "approvers")
        self.keep_apart(settings.agents, settings.approvers)
        self.finish()
        return settings

    def path(self, fields: Fields, key: str) -> Path:
        text: str = fields.get(key, ".")
        if not text.strip() or "\0" in text:
            self.report(fields.node, key, f"'{key}' is not a path", "write one, relative to this file")
        elif key in fields:
            self.literal(fields.node, key)
        return self.folder / text

    def listen(self, fields: Fields) -> Listen:
        if "host" in fields:
            self.refuse(fields.node, "host", listener.address_fault(fields["host"]))
        for key, fault in ("allowed_hosts", listener.host_fault), ("allowed_origins", listener.origin_fault):
            self.refuse(fields.node, key, next(filter(None, map(fault, fields.get(key, ()))), None))
        return Listen(**_frozen(fields))

    def caller(self, fields: Fields) -> Caller:
        for key in ("id", "roles", "tenant", "attrs"):
            if key in fields:
                self.literal(fields.node, key)
        attrs = plain(fields.get("attrs", {}))
        return Caller(fields.get("id", ""), fields.get("roles", ()), fields.get("tenant"), attrs)

    def store(self) -> str | None:
        url: str | None = self.filled(self.root, "store")
        if url is None:
            return None
        url = url.strip()
        if "://" not in url:
            fix = "write sqlite:///PATH, redis://HOST or memory://"
            self.report(self.root.node, "store", "a store is named by a URL", fix)
        path = url.removeprefix(_SQLITE)
        if path in (url, "") or path.startswith(("~", ":memory:", "?")) or Path(path).is_absolute():
            return url
        return f"{_SQLITE}{self.folder.as_posix()}/{path}"

    def only_with(self, fields: Fields, needed: str, given: str, *keys: str) -> None:
        for key in keys:
            if key in fields and given in fields and not fields.mentions(needed):
                cause, fix = f"'{key}' does nothing beside '{given}'", f"remove it, or use '{needed}' instead"
                self.report(fields.node, key, cause, fix, at_key=True)

    def one_of(self, fields: Fields, one: str, other: str, why: str) -> None:
        if one in fields.node and other in fields.node:
            self.report(
                fields.node, other, f"'{one}' and '{other}' cannot both be given", "remove one", at_key=True
            )
        elif not (fields.mentions(one) or fields.mentions(other)):
            self.report(fields.node, None, f"this needs '{one}' or '{other}'", why)

    def mcp_server(self, name: str, fields: Fields) -> McpServer:
        self.one_of(fields, "command", "url", "give the program to start, or the server's address")
        self.only_with(fields, "command", "url", "env", "cwd")
        self.only_with(fields, "url", "command", "headers")
        words = enumerate(fields.get("command", ()))
        return McpServer(
            name=name,
            command=tuple(self.fill(word, fields.node["command"], index) or "" for index, word in words),
            env=self.variables(fields),
            cwd=self.path(fields, "cwd"),
            url=self.url(fields, "url"),
            headers=self.headers(fields),
            **_frozen({key: fields[key] for key in ("prefix", "resources", "prompts") if key in fields}),
        )

    def http_api(self, name: str, fields: Fields) -> HttpApi:
        headers, routes = self.headers(fields), {}
        for tool, route in fields.get("tools", {}).items():
            if self.routed.setdefault(tool, name) != name:
                cause = f"{tool!r} already has a route, in {self.routed[tool]!r}"
                self.report(fields["tools"].node, tool, cause, "keep one of them", at_key=True)
            routes[tool] = self.route(route, {header.lower() for header in headers})
        return HttpApi(name=name, url=self.url(fields, "url"), headers=headers, tools=routes)

    def route(self, fields: Fields, taken: set[str]) -> Route:
        if "path" in fields:
            self.refuse(fields.node, "path", http_routes.path_fault(fields["path"]))
        for header in self.header_names(fields, taken):
            fault = http_routes.header_template_fault(header, fields["headers"][header])
            self.refuse(fields["headers"].node, header, fault)
        if "body" in fields and fields.get("method") == "GET":
            self.report(fields.node, "body", "a GET has no body", "remove it, or use POST", at_key=True)
        source = fields.node.source("path")
        return Route(**{"method": "", "path": "", **_frozen(fields)}, place=f"{source}:{source.column}")

    def credentials(self, fields: Fields) -> Credentials:
        if not (fields or fields.faulty):
            self.report(fields.node, None, "this accepts no credential", "add jwt: or keys:")
        keys: dict[str, Caller] = {}
        for entry in fields.get("keys", ()):
            if secret := self.secret(entry):
                if secret in keys:
                    self.report(entry.node, "key", "another caller has this key", "give each its own")
                keys[secret] = self.caller(entry)
        return Credentials(jwt=self.jwt(fields["jwt"]) if "jwt" in fields else None, keys=keys)

    def secret(self, fields: Fields, *, may_be_pem: bool = False) -> str | None:
        secret: str | None = self.filled(fields, "key")
        if secret is None:
            return None
        if may_be_pem and secret.lstrip().startswith("-----BEGIN"):
            try:
                read_key(secret.strip())
            except ValueError as error:
                self.report(fields.node, "key", str(error), "give the issuer's whole BEGIN PUBLIC KEY block")
            return secret.strip()
        if not (secret.isascii() and secret.isprintable()) or " " in secret:
            cause = "this key holds a space, a line break or a character that is not ASCII"
            self.report(fields.node, "key", cause, "remove it, here or in the environment variable")
        elif len(secret) < _SHORTEST_SECRET:
            cause = f"this key is shorter than {_SHORTEST_SECRET} characters"
            self.report(fields.node, "key", cause, "make one with: openssl rand -hex 32")
        return secret

    def jwt(self, fields: Fields) -> Jwt:
        self.one_of(fields, "jwks_url", "key", "a token's signature must be checked against something")
        return Jwt(
            issuer=self.filled(fields, "issuer"),
            audience=self.filled(fields, "audience"),
            jwks_url=self.url(fields, "jwks_url", needs_tls=True),
            key=self.secret(fields, may_be_pem=True),
            claims=plain(fields.get("claims", {})),
        )

    def keep_apart(self, agents: Credentials | None, approvers: Credentials | None) -> None:
        if not (agents and approvers):
            return
        if agents.keys.keys() & approvers.keys.keys():
            self.report(
                self.root.node, "approvers", "an agent's key could approve", "give approvers other keys"
            )
        audiences = [side.jwt and side.jwt.audience for side in (agents, approvers)]
        if audiences[0] and audiences[0] == audiences[1]:
            cause = "an agent's token could approve"
            self.report(self.root.node, "approvers", cause, "give approvers' tokens another audience")


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else plain(value) for name, value in fields.items()}
