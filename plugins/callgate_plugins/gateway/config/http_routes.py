"""What can be wrong with a URL, a header or a route. Each fault is a cause and a fix, and quotes no value."""

import re
from ipaddress import ip_address
from urllib.parse import unquote

import httpx2

from callgate_plugins.gateway.http_apis.requests import PLACEHOLDER, is_header_value, named_in

type Fault = tuple[str, str]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HOST = re.compile(r"[\w.:-]+")
_OUR_HEADERS = {"connection", "content-length", "idempotency-key", "transfer-encoding", "upgrade"}
_BAD_BRACES = ("a brace here is not part of a placeholder", "write {name}, with an argument's name")


def url_fault(text: str, *, needs_tls: bool = False) -> Fault | None:
    example = "write it like https://api.example.com/v1"
    if not text.isprintable() or re.search(r"[\s{}\\]", text):
        return "this URL holds a space, a brace, a backslash or an invisible character", example
    try:
        url = httpx2.URL(text)
        is_sound = _HOST.fullmatch(url.raw_host.decode()) and (url.port is None or 0 < url.port < 65536)
    except httpx2.InvalidURL, ValueError:
        return "this is not a valid URL", example
    if url.scheme not in ("http", "https"):
        return "this URL does not start with http:// or https://", example
    if not is_sound:
        return "this URL has no valid host and port", example
    if url.userinfo:
        return "this URL holds a user or a password", "send them in headers, as Authorization: Basic $NAME"
    if "#" in text:
        return "this URL has a # part, which is never sent", "remove it, or write %23"
    if needs_tls and url.scheme == "http" and not _is_loopback(url.host):
        return "anyone on the network could replace keys fetched over plain http", "use https://"
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def header_name_fault(name: str, taken: set[str]) -> Fault | None:
    if not _HEADER_NAME.fullmatch(name):
        return "this is not a header's name", "use letters, digits and hyphens, as in X-Api-Key: $KEY"
    if name.lower() in _OUR_HEADERS:
        return f"the gateway sets {name} itself", "remove it"
    if name.lower() in taken:
        return f"the header {name} is already set", "keep one of them; case does not matter"
    return None


def header_value_fault(value: str) -> Fault | None:
    if is_header_value(value):
        return None
    cause = "this header's value has spaces around it, a line break or a character that is not ASCII"
    return cause, "remove them, here or in the environment variable"


def header_template_fault(name: str, template: str) -> Fault | None:
    literal = PLACEHOLDER.sub("x", template)
    if "{" in literal or "}" in literal or "*}" in template:
        return _BAD_BRACES
    if re.search(r"\$[A-Za-z_]", literal):
        return "a route's headers do not read the environment", "move this to the API's own headers"
    if named_in(template) and name.lower() in ("host", "cookie"):
        return f"an argument must not choose {name}", "give it a fixed value in the API's own headers"
    return header_value_fault(literal)


def path_fault(template: str) -> Fault | None:
    literal = PLACEHOLDER.sub("x", template)
    if not template.startswith("/"):
        return "a path must start with /", "write what follows the API's url, such as /orders/{order_id}"
    if "{" in literal or "}" in literal:
        return _BAD_BRACES
    if re.search(r"/:[A-Za-z_]|<[\w:]+>", template.partition("?")[0]):
        return "this path would be sent with :name or <name> in it", "write {name}, or else %3A or %3C"
    if "${" in template or re.search(r"\$[A-Z_]{2}", literal):
        return "a path does not read the environment", "move this to the API's url, or write %24 for $"
    if not literal.isprintable() or re.search(r"[\s#\\]|%(?![0-9a-fA-F]{2})", PLACEHOLDER.sub("_", template)):
        return "this path holds a space, #, a backslash or a lone %", "percent-encode it, as in %20"
    if {".", ".."} & set(unquote(literal.partition("?")[0]).split("/")):
        return "this path has a . or .. part", "write the path that it leads to"
    if any(named_in(pair.partition("=")[0]) for pair in template.partition("?")[2].split("&")):
        return "an argument must not name a query parameter", "write ?name={argument}"
    return None
