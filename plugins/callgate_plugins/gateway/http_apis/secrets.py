"""Keeps an API's credentials out of what it answers, since some APIs quote the request."""

import html
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

import httpx2

from callgate_plugins.gateway.config.settings import HttpApi

_CREDENTIAL = re.compile("auth|key|token|secret|pass|cookie|signature|session", re.IGNORECASE)
_SHORTEST = 4  # anything shorter is no secret, and is found in any text
_TOKEN_LENGTH = 16


class Secrets:
    def __init__(self, api: HttpApi) -> None:
        url = httpx2.URL(api.url)
        settings = [*api.headers.items(), *url.params.multi_items()]
        credentials = [value for name, value in settings if _CREDENTIAL.search(name)]
        others = [value for _, value in settings]
        others += [part for part in url.path.split("/") if len(part) >= _TOKEN_LENGTH]
        # A result must stay whole, so there a mere setting, such as a version or a short word, is left.
        self._in_results = _pattern(credentials, shortest=2 * _SHORTEST)
        self.in_errors = _pattern(credentials + others, shortest=_SHORTEST)

    def result(self, body: Any) -> Any:
        return _hide(body, self._in_results)


def _pattern(values: Iterable[str], shortest: int) -> re.Pattern[str] | None:
    secrets = {part for value in values for part in _parts(value) if len(part) >= shortest}
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, quote(secret), quote_plus(secret), html.escape(secret), *_in_json(secret))
    }
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE) if spellings else None


def _in_json(secret: str) -> tuple[str, str]:
    escaped = json.dumps(secret)[1:-1]
    return escaped, escaped.replace("/", r"\/")


def _parts(value: str) -> Iterator[str]:
    """The value, and what a server may take out of it: a token, a cookie's value, a password."""
    scheme, _, token = value.partition(" ")
    yield from (value, token)
    yield from re.findall(r'=\s*"?([^\s";,]+)', value)
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(token).decode().partition(":")
            yield password or user


def _hide(value: Any, pattern: re.Pattern[str] | None) -> Any:
    if pattern is None:
        return value
    if isinstance(value, str):
        return pattern.sub("[redacted]", value)
    if isinstance(value, list):
        return [_hide(item, pattern) for item in value]
    if isinstance(value, dict):
        return {_hide(name, pattern): _hide(item, pattern) for name, item in value.items()}
    return value
