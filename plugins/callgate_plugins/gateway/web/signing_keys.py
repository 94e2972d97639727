"""The keys that a token's signature is checked against. Each key says which algorithms it allows."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2
import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from callgate_plugins.gateway.bodies import read_at_most
from callgate_plugins.gateway.web.answers import Refused

_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
PUBLIC_ALGORITHMS = (*_RSA, "ES256", "ES384", "ES512", "EdDSA")
_SECRET_ALGORITHMS = ("HS256", "HS384", "HS512")

FRESH_FOR, USABLE_FOR, FETCH_EVERY, FETCH_TIMEOUT = 300, 3600, 5, 3.0
_LARGEST_SET = 1 << 20

log = logging.getLogger("callgate.gateway")


class Keys:
    """One version of an issuer's keys: each with its id, and bound to one algorithm."""

    def __init__(self, keys: list[tuple[str | None, jwt.Key]]) -> None:
        self._keys = keys

    def matching(self, header: dict[str, Any]) -> list[jwt.Key]:
        wanted = header.get("kid")
        return [
            key
            for key_id, key in self._keys
            if key.algorithm_name == header.get("alg") and (None in (key_id, wanted) or key_id == wanted)
        ]


def _bound(material: Any, algorithms: tuple[str, ...]) -> list[jwt.Key]:
    """The key, once for each of these algorithms that suits its type and size."""
    keys = []
    for algorithm in algorithms:
        with suppress(jwt.PyJWTError):
            key = jwt.Key.load(material, algorithm)
            if not key.Algorithm.check_key_length(key.prepared):
                keys.append(key)
    return keys


def read_key(text: str) -> Keys:
    """A PEM public key or a shared secret. Raises `ValueError`, which does not quote it."""
    keys = []
    if "-----BEGIN" not in text:
        keys = _bound(text, _SECRET_ALGORITHMS)
    else:
        with suppress(ValueError, UnsupportedAlgorithm):
            keys = _bound(load_pem_public_key(text.encode()), PUBLIC_ALGORITHMS)
    if not keys:
        raise ValueError("this is neither a shared secret nor a PEM public key that is strong enough")
    return Keys([(None, key) for key in keys])


def _read_set(document: bytes) -> Keys:
    keys = []
    for entry in msgspec.json.decode(document)["keys"]:
        with suppress(jwt.PyJWTError, AttributeError):  # one odd entry must not take the others with it
            # A private key that has been published proves nothing, and nor does a published secret.
            if entry.get("use", "sig") == "sig" and "d" not in entry:
                allowed = tuple(name for name in PUBLIC_ALGORITHMS if entry.get("alg", name) == name)
                keys += [(entry.get("kid"), key) for key in _bound(jwt.PyJWK(entry).key, allowed)]
    return Keys(keys)


class FixedKey:
    def __init__(self, text: str) -> None:
        self._keys = read_key(text)

    async def current(self) -> Keys:
        return self._keys

    newest = current


class PublishedKeys:
    """An issuer's JWKS. Requests share one fetch, and known keys outlast a short outage."""

    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._url, self._clock = url, clock
        self._keys = Keys([])
        self._fetched_at = self._next_fetch = -math.inf
        self._is_down = False
        self._fetching: asyncio.Task[None] | None = None

    async def current(self) -> Keys:
        age = self._clock() - self._fetched_at
        if age >= FRESH_FOR:
            fetching = self._start_fetch()
            if fetching and (age >= USABLE_FOR or not self._is_down):
                await asyncio.shield(fetching)
            if self._clock() - self._fetched_at >= USABLE_FOR:
                raise _unavailable()
        return self._keys

    async def newest(self) -> Keys:
        """For a token that no known key has signed. Anyone can send one, hence the pause between fetches."""
        if fetching := self._start_fetch():
            self._next_fetch = self._clock() + FETCH_EVERY
            await asyncio.shield(fetching)
        if self._is_down:
            raise _unavailable()
        return self._keys

    def _start_fetch(self) -> asyncio.Task[None] | None:
        if self._fetching is None and self._clock() >= self._next_fetch:
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_TIMEOUT):
                self._keys = await asyncio.to_thread(_read_set, await self._download())
            self._fetched_at, self._is_down = self._clock(), False
        except Exception as error:  # whatever the issuer does, requests get an answer
            self._next_fetch, self._is_down = self._clock() + FETCH_EVERY, True
            log.warning("cannot read the keys at jwks_url: %s", _cause(error))
        finally:
            self._fetching = None

    async def _download(self) -> bytes:
        client = await asyncio.to_thread(httpx2.AsyncClient)  # it reads certificates from disk
        async with client, client.stream("GET", self._url) as response:
            response.raise_for_status()
            document = await read_at_most(_LARGEST_SET, response.aiter_bytes())
        if document is None:
            raise OverflowError
        return document


def _cause(error: Exception) -> str:
    """Not its text, which may hold the URL."""
    if isinstance(error, httpx2.HTTPStatusError):
        return f"status {error.response.status_code}"
    return type(error).__name__


def _unavailable() -> Refused:
    return Refused("unavailable", "The token issuer's keys cannot be fetched. Nothing has run.", FETCH_EVERY)
