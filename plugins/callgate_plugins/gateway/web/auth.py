"""Who is calling: the owner of an API key, or the subject of a verified token."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any

import jwt

from callgate import Caller
from callgate_plugins.gateway.config.settings import Credentials, Jwt
from callgate_plugins.gateway.web.answers import Refused
from callgate_plugins.gateway.web.signing_keys import PUBLIC_ALGORITHMS, FixedKey, Keys, PublishedKeys
from callgate_plugins.mcp import Claims

_LONGEST_CREDENTIAL, _TOKENS_KEPT = 16 << 10, 4096
_EARLY_BY = 30  # how far the issuer's clock may be ahead; expiry has no such grace

_INVALID = "The credential is not valid here."
_EXPIRED = "The token has expired."
_AN_AGENTS = "A credential that agents may use cannot approve."


class Unauthorized(Refused):
    def __init__(self, message: str) -> None:
        super().__init__("unauthorized", message)


class _UnknownSigner(Unauthorized):
    """Newer keys might verify it."""


class Authenticator:
    """Accepts `credentials`, less any that `never` would accept too."""

    def __init__(
        self,
        credentials: Credentials,
        *,
        never: Credentials | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        never = never or Credentials()
        self._callers = {_digest(key): caller for key, caller in credentials.keys.items()}
        self._barred = {_digest(key) for key in never.keys}
        self._tokens = _Tokens(credentials.jwt, never.jwt, clock) if credentials.jwt else None

    async def caller(self, headers: Mapping[str, str]) -> Caller:
        """Raises `Unauthorized`, or `Refused` while the issuer's keys cannot be had."""
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        credential = credential.strip(" ")
        if scheme.lower() != "bearer" or not credential:
            raise Unauthorized("Send a credential, as Authorization: Bearer ...")
        if len(credential) > _LONGEST_CREDENTIAL:
            raise Unauthorized(f"The credential is over {_LONGEST_CREDENTIAL:,} characters.")
        digest = sha256(credential.encode("latin-1", "replace")).digest()  # the bytes that were sent
        if digest in self._barred:
            raise Unauthorized(_AN_AGENTS)
        if caller := self._callers.get(digest):
            return caller
        if self._tokens and credential.isascii() and credential.count(".") == 2:
            return await self._tokens.caller(credential)
        raise Unauthorized(_INVALID)


def _digest(key: str) -> bytes:
    """Keys are looked up by digest, so the time taken says nothing about how close a guess was."""
    return sha256(key.encode(errors="surrogateescape")).digest()


class _Tokens:
    def __init__(self, settings: Jwt, never: Jwt | None, clock: Callable[[], float]) -> None:
        self._settings, self._never, self._clock = settings, never, clock
        self._claims = Claims(**settings.claims)
        self._keys = (
            PublishedKeys(settings.jwks_url, clock) if settings.jwks_url else FixedKey(settings.key or "")
        )
        # The keys are part of what is looked up, so a key that is withdrawn takes its tokens with it.
        self._verified = lru_cache(_TOKENS_KEPT)(self._verify)

    async def caller(self, token: str) -> Caller:
        try:
            caller, expires = self._verified(token, await self._keys.current())
        except _UnknownSigner:
            caller, expires = self._verified(token, await self._keys.newest())
        if expires <= self._clock():
            raise Unauthorized(_EXPIRED)
        return caller

    def _verify(self, token: str, keys: Keys) -> tuple[Caller, int]:
        claims = self._decode(token, keys)
        audiences = [claims["aud"]] if isinstance(claims["aud"], str) else claims["aud"]
        if self._never and self._never.audience in audiences:
            raise Unauthorized(_AN_AGENTS)
        subject = claims.get("sub") or claims.get("client_id")  # a service may have no subject
        try:
            caller = self._claims.read(claims | {"sub": subject})
        except ValueError as error:
            raise Unauthorized(f"The caller is not known: {error}.") from None
        if caller.tenant is None and "tenant" in self._settings.claims:
            raise Unauthorized(f"The token has no {self._claims.tenant!r} claim.")
        return caller, int(claims["exp"])

    def _decode(self, token: str, keys: Keys) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
            for key in keys.matching(header):
                with suppress(jwt.InvalidSignatureError):
                    return jwt.decode(
                        token,
                        key,
                        issuer=self._settings.issuer,
                        audience=self._settings.audience,
                        leeway=_EARLY_BY,
                        options={"require": ["iss", "aud", "exp"]},
                    )
        except jwt.PyJWTError as error:
            raise Unauthorized(_explain(error)) from None
        raise (_UnknownSigner if header.get("alg") in PUBLIC_ALGORITHMS else Unauthorized)(_INVALID)


def _explain(error: jwt.PyJWTError) -> str:
    """Claims are checked after the signature, so only a token's real holder learns of these."""
    match error:
        case jwt.ExpiredSignatureError():
            return _EXPIRED
        case jwt.ImmatureSignatureError():
            return "The token is not valid yet."
        case jwt.InvalidAudienceError():
            return "The token is for another audience."
        case jwt.InvalidIssuerError():
            return "The token is from another issuer."
        case jwt.MissingRequiredClaimError():
            return f"The token has no {error.claim!r} claim."
    return _INVALID
