"""Where the server is, and how to connect to it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from redis import RedisError, ResponseError
from redis.connection import URL_QUERY_ARGUMENT_PARSERS, AbstractConnection, Connection, parse_url

from callgate import StoreError
from callgate.plugin import plan

Node = tuple[str, int]

_URL_FORM = (
    "a Redis store is redis://[USER:PASSWORD@]HOST[:PORT][/DB], the same with rediss:// for TLS, or "
    "unix:///PATH, then any ?OPTION=VALUE; percent-encode / ? # and @ in a password"
)
# redis-py hands on as text any option that it has no parser for, even one that must be an object.
_TEXT_OPTIONS = {
    *(
        "namespace",
        "durability",
        "username",
        "password",
        "client_name",
        "decode_responses",
        "ssl_password",
        "ssl_ciphers",
    ),
    *("ssl_keyfile", "ssl_certfile", "ssl_cert_reqs", "ssl_ca_certs", "ssl_ca_data", "ssl_ca_path"),
}


def _check_option(name: str, values: list[str]) -> None:
    if name not in _TEXT_OPTIONS and name not in URL_QUERY_ARGUMENT_PARSERS:
        raise StoreError(f"the Redis store's URL has an unknown option: {name}")
    if len(values) > 1 or not values[0]:
        raise StoreError(f"the Redis store's {name} must have one value")
    parse: Any = URL_QUERY_ARGUMENT_PARSERS.get(name, str)
    try:
        parse(values[0])
    except ValueError:
        raise StoreError(f"the Redis store's {name} has a bad value") from None


def _parse(url: str) -> dict[str, Any]:
    """A password with a stray / ? or # spills into the other parts, so no error quotes the URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        query = parse_qs(parts.query, keep_blank_values=True, strict_parsing=True)
        if parts.scheme == "unix":
            located = bool(parts.path and not parts.hostname)
        else:
            located = bool(parts.hostname and re.fullmatch(r"/?\d*/?", parts.path))
        spilt = parts.fragment or any("@" in str(query[name]) for name in query.keys() - _TEXT_OPTIONS)
        if located and not spilt and all(map(str.isidentifier, query)):
            for name, values in query.items():
                _check_option(name, values)
            options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
            return options | {"namespace": query.get("namespace", ["callgate"])[0]}
    raise StoreError(_URL_FORM)


class Server:
    def __init__(self, url: str) -> None:
        options = _parse(url)
        self.namespace: str = options.pop("namespace")
        if not re.fullmatch(r"[^{}]+", self.namespace):
            raise StoreError("a Redis store's namespace must not be empty or hold { or }")
        durability = options.pop("durability", None)
        if durability not in (None, "none"):
            raise StoreError("a Redis store's durability must be none, or be left out")
        self.waives_durability = durability == "none"
        self.max_connections: int = options.pop("max_connections", 16)
        # Half, so that there is time to try a new connection when an old one has gone silent.
        self.timeout: float = options.pop("socket_timeout", plan.PATIENCE / 2)
        self._connect_timeout: float = options.pop("socket_connect_timeout", self.timeout)
        if not (self.max_connections > 0 and self.timeout > 0 and self._connect_timeout > 0):
            raise StoreError("a Redis store's max_connections and timeouts must be above 0")
        for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
            if name in options and not Path(options[name]).is_file():
                raise StoreError(f"the Redis store's {name} is not a file")
        self._connection_class = options.pop("connection_class", Connection)
        # These defaults spare a new connection its greetings. Retrying is the store's own job.
        fixed = {"decode_responses": False, "retry_on_timeout": False, "retry_on_error": []}
        self._options: dict[str, Any] = {"protocol": 2, "driver_info": None} | options | fixed

        self.node: Node | None = None  # where requests go; None is the URL's own address
        self.nodes: list[Node | None] = [None]
        self._surveyed = False
        try:
            self._connection(None, self.timeout)
        except (TypeError, ValueError, RedisError) as error:
            raise StoreError(f"the Redis store's URL has a bad option: {self.describe(error)}") from None

    def describe(self, error: Exception) -> str:
        """A server may quote the command that it refused, password and all."""
        text = str(error).partition(", with args beginning")[0]
        for secret in filter(None, map(self._options.get, ("password", "ssl_password"))):
            text = text.replace(secret, "***")
        return text

    def _connection(self, node: Node | None, timeout: float) -> AbstractConnection:
        options = self._options | ({"host": node[0], "port": node[1]} if node else {})
        connection: AbstractConnection = self._connection_class(
            **options, socket_timeout=timeout, socket_connect_timeout=min(timeout, self._connect_timeout)
        )
        return connection

    def connect(self, node: Node | None, timeout: float) -> AbstractConnection:
        connection = self._connection(node, timeout)
        connection.connect()  # type: ignore[no-untyped-call]
        if not self._surveyed and "host" in self._options:
            self._survey(connection)
        return connection

    def _survey(self, connection: Any) -> None:
        """Learns a cluster's other nodes, which can say where the slot went if this one dies."""
        with suppress(ResponseError):  # not a cluster
            connection.send_command("CLUSTER", "SLOTS")
            listed = [node for slots in connection.read_response() for node in slots[2:]]
            nodes = [self._node((host or b"").decode(), port) for host, port, *_ in listed]
            self.nodes = [None, *dict.fromkeys(nodes)]
        self._surveyed = True

    def _node(self, host: str, port: int) -> Node:
        return (host or self._options.get("host", ""), port)

    def moved(self, host: str, port: int) -> None:
        self.node, self._surveyed = self._node(host, port), False

    def lost(self, node: Node | None) -> None:
        nodes = self.nodes
        if node == self.node:
            self.node = nodes[(nodes.index(node) + 1) % len(nodes)] if node in nodes else None
