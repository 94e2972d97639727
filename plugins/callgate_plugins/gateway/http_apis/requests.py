"""From a route and a call's arguments to an HTTP request. An argument is data wherever it goes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote_plus

import httpx2

from callgate import ToolError
from callgate.plugin import to_json
from callgate_plugins.gateway.config.settings import HttpApi, Route

PLACEHOLDER = re.compile(r"\{([^{}*/?&=#\s]+)(\*?)\}")
"""`{name}`, or `{name*}` for a path's argument that may hold slashes."""

MAX_TARGET = 32_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_PATH_MARKS = "/%:@!$&'()*+,;="
_DEFAULT_HEADERS = {
    "Accept": "application/json, */*;q=0.5",
    "Accept-Encoding": "gzip",
    "User-Agent": "callgate",
}


def named_in(*templates: str) -> list[str]:
    return [match[1] for template in templates for match in PLACEHOLDER.finditer(template)]


def is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()


def build_request(api: HttpApi, route: Route, arguments: Mapping[str, Any], key: str) -> httpx2.Request:
    """Raises ToolError for an argument that could not be sent as mere data."""
    placed = {*named_in(route.path, *route.headers.values()), route.body}
    in_query = {name: arguments[name] for name in route.query if name in arguments}
    others = {name: value for name, value in arguments.items() if name not in placed and name not in in_query}
    body = None
    if route.body is None and route.method not in ("GET", "DELETE"):
        body = to_json(others)
    else:
        in_query |= others
        if route.body and route.body in arguments:
            body = to_json(arguments[route.body])

    headers = httpx2.Headers(_DEFAULT_HEADERS | {"Idempotency-Key": f'"{key}"'})
    if body is not None:
        headers["Content-Type"] = "application/json"
    headers.update(api.headers)
    headers.update(dict(_headers(route, arguments)))
    url = _url(httpx2.URL(api.url), route, arguments, in_query)
    return httpx2.Request(route.method, url, headers=headers, content=body)


def _url(base: httpx2.URL, route: Route, arguments: Mapping[str, Any], extra: dict[str, Any]) -> httpx2.URL:
    base_path, _, base_query = base.raw_path.decode().partition("?")
    path, _, query = route.path.partition("?")
    fixed, templates = base_query.split("&"), query.split("&")
    reserved = {unquote_plus(pair.partition("=")[0]).lower() for pair in (*fixed, *templates)}
    if any(name.lower() in reserved for name in extra):
        raise ToolError("An argument has an empty name, or that of a parameter that the gateway sets.")
    named = [(name, arguments.get(name)) for name in named_in(query)]
    for name, value in (*named, *extra.items()) if route.method != "GET" else ():
        if value == []:  # a query cannot say "none of them", and leaving a filter out says "all"
            raise ToolError(f"{_shown(name)} must not be an empty list.")
    pairs = [
        *fixed,
        *(_fill(pair, arguments) for pair in templates if _has_all(pair, arguments)),
        *(pair for name, value in extra.items() for pair in _pairs(name, value)),
    ]
    target = base_path.rstrip("/") + "/".join(_segment(part, arguments) for part in path.split("/"))
    if any(pairs):
        target += "?" + "&".join(filter(None, pairs))
    if len(target) > MAX_TARGET:
        raise ToolError(f"The arguments make a URL of more than {MAX_TARGET:,} characters. Shorten them.")
    return base.copy_with(raw_path=target.encode())


def _segment(template: str, arguments: Mapping[str, Any]) -> str:
    # Escaping is not enough: many servers decode a path before they route it, or resolve its dots.
    for name, slashes in PLACEHOLDER.findall(template):
        text = _text(name, arguments.get(name))
        if "\\" in text or _CONTROL.search(text) or ("/" in text and not slashes):
            marks = "a backslash" if slashes else "a slash, a backslash"
            raise ToolError(f"{_shown(name)} must not hold {marks} or a control character.")
        if any(part.partition(";")[0].strip() in ("", ".", "..") for part in text.split("/")):
            subject = f"Each part of {_shown(name)}" if slashes else _shown(name)
            raise ToolError(f"{subject} must be a name: not empty, `.` or `..`.")
    return _fill(template, arguments)


def _fill(template: str, arguments: Mapping[str, Any]) -> str:
    """A piece of a URL. A list's items are joined by commas."""
    first, *rest = PLACEHOLDER.split(template)
    filled = quote(first, safe=_PATH_MARKS)
    for name, literal in zip(rest[::3], rest[2::3], strict=True):
        texts = _texts(name, arguments[name])
        if isinstance(arguments[name], list) and any("," in text for text in texts):
            raise ToolError(f"An item of {_shown(name)} must not hold a comma.")
        filled += ",".join(quote(text, safe="") for text in texts) + quote(literal, safe=_PATH_MARKS)
    return filled


def _pairs(name: str, value: Any) -> Iterator[str]:
    for text in _texts(name, value) if value is not None else ():
        yield f"{quote(name, safe='')}={quote(text, safe='')}"


def _headers(route: Route, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    def text_for(match: re.Match[str]) -> str:
        text = _text(match[1], arguments[match[1]])
        if not (text and is_header_value(text)):
            raise ToolError(f"{_shown(match[1])} must be printable ASCII text, with no spaces around it.")
        return text

    for header, template in route.headers.items():
        if _has_all(template, arguments):
            yield header, PLACEHOLDER.sub(text_for, template)


def _has_all(template: str, arguments: Mapping[str, Any]) -> bool:
    return all(arguments.get(name) not in (None, []) for name in named_in(template))


def _texts(name: str, value: Any) -> list[str]:
    return [_text(name, item) for item in (value if isinstance(value, list) else [value])]


def _text(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float):
        raise ToolError(f"{_shown(name)} needs text, a number or a boolean here.")
    # A schema takes 7.0 for an integer, and a server does not.
    return to_json(int(value) if isinstance(value, float) and value.is_integer() else value).decode()


def _shown(name: str) -> str:
    return f"`{name[:80]}`"
