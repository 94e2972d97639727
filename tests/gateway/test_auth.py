import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from callgate import Caller, PolicyError
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.config.settings import Credentials, Jwt
from callgate_plugins.gateway.web import signing_keys
from callgate_plugins.gateway.web.answers import Refused
from callgate_plugins.gateway.web.auth import Authenticator
from callgate_plugins.gateway.web.signing_keys import FETCH_EVERY, FRESH_FOR, USABLE_FOR
from gateway.issuer import (
    AGENTS,
    APPROVERS,
    ISSUER,
    RSA_KEY,
    Issuer,
    bad_credentials,
    bearer,
    jwk,
    new_key,
    pem,
    token,
)

SAM, SECRET = Caller("sam", ["support"], "acme"), "s" * 32


class Door:
    def __init__(self, audience=AGENTS, never=None, keys=None, **source):
        self.now = time.time()
        credentials = Credentials(jwt=Jwt(issuer=ISSUER, audience=audience, **source), keys=keys or {})
        self._authenticator = Authenticator(credentials, never=never, clock=lambda: self.now)

    async def ask(self, headers):
        try:
            return await self._authenticator.caller(headers)
        except Refused as refusal:
            return refusal.answer.code

    def __call__(self, credential):
        return asyncio.run(self.ask(bearer(credential)))


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


def test_a_fixed_key_refuses_every_bad_token():
    door = Door(key=pem(RSA_KEY))
    assert door(token()) == SAM
    for name, headers in bad_credentials().items():
        assert asyncio.run(door.ask(headers)) == "unauthorized", name


def test_the_key_decides_the_algorithm():
    curve, edwards = new_key(), ed25519.Ed25519PrivateKey.generate()
    signers = {"PS256": RSA_KEY, "ES256": curve, "EdDSA": edwards, "HS256": SECRET}
    for ours, key in signers.items():
        door = Door(key=SECRET if ours == "HS256" else pem(key))
        for theirs, signer in signers.items():
            assert door(token(signer, theirs)) == (SAM if theirs == ours else "unauthorized")


def test_claims_make_the_caller():
    door = Door(key=pem(RSA_KEY), claims={"roles": "scope", "tenant": "org.id", "attrs": {"plan": "tier"}})
    found = door(token(sub=None, client_id="job", scope="a b", org={"id": 7}, tier="gold"))
    assert found == Caller("job", ["a", "b"], "7", {"plan": "gold"})
    assert door(token(scope="a")) == "unauthorized"  # no tenant, where one is mapped
    assert door(token(scope={"a": 1}, org={"id": 7})) == "unauthorized"


def test_an_api_key_must_match_whole():
    door = Door(key=pem(RSA_KEY), keys={SECRET: SAM})
    assert door(SECRET) == SAM
    assert {door(guess) for guess in (SECRET[:-1], SECRET + "s", SECRET.upper(), "é", "")} == {"unauthorized"}


def test_what_an_agent_may_use_never_approves():
    key_and_token = token(aud=APPROVERS, sub="bot")
    agents = Credentials(jwt=Jwt(issuer=ISSUER, audience=AGENTS), keys={key_and_token: SAM, SECRET: SAM})
    door = Door(APPROVERS, never=agents, key=pem(RSA_KEY), keys={SECRET: SAM})
    assert door(token(aud=APPROVERS)) == SAM
    for credential in (token(), token(aud=[APPROVERS, AGENTS]), key_and_token, SECRET):
        assert door(credential) == "unauthorized"


def test_a_token_is_verified_once_and_still_expires(monkeypatch):
    decode, decoded = jwt.decode, []
    monkeypatch.setattr(jwt, "decode", lambda *a, **k: decoded.append(1) or decode(*a, **k))
    door = Door(key=pem(RSA_KEY))
    brief = token(exp=int(door.now) + 60)
    assert (door(brief), door(brief), len(decoded)) == (SAM, SAM, 1)
    door.now += 60
    assert door(brief) == "unauthorized"


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer):
    door, old, second = Door(jwks_url=issuer.url), token(), new_key()
    assert door(old) == SAM
    issuer.keys.append(jwk(second, "two"))
    assert door(token(second, "ES256", "two")) == door(token(second, "ES256", None)) == door(old) == SAM
    del issuer.keys[0]
    door.now += FRESH_FOR
    assert door(old) == "unauthorized"


def test_unknown_keys_cannot_flood_the_issuer(issuer):
    door, stranger = Door(jwks_url=issuer.url), new_key()

    async def flood():
        tokens = [token(stranger, "ES256", f"k{n}") for n in range(20)]
        return set(await asyncio.gather(*(door.ask(bearer(each)) for each in tokens)))

    for _ in range(3):
        assert asyncio.run(flood()) == {"unauthorized"}
    assert issuer.fetches == 2
    door.now += FETCH_EVERY
    assert (asyncio.run(flood()), issuer.fetches) == ({"unauthorized"}, 3)


def test_known_keys_outlast_a_short_outage_only(issuer, caplog):
    door = Door(jwks_url=f"{issuer.url}?key=hidden")
    assert door(token()) == SAM
    issuer.status = 500
    door.now += FRESH_FOR
    assert (door(token()), door(token(kid="new")), issuer.fetches) == (SAM, "unavailable", 2)
    door.now += USABLE_FOR
    assert (door(token()), door(token()), issuer.fetches) == ("unavailable", "unavailable", 3)
    issuer.status = 200
    door.now += FETCH_EVERY
    assert door(token()) == SAM
    assert "status 500" in caplog.text and "hidden" not in caplog.text


def test_a_silent_issuer_is_given_up_on_and_holds_up_no_api_key(issuer, monkeypatch):
    monkeypatch.setattr(signing_keys, "FETCH_TIMEOUT", 0.2)
    issuer.answering.clear()
    door = Door(jwks_url=issuer.url, keys={SECRET: SAM})

    async def in_order():
        asked = [asyncio.create_task(door.ask(bearer(each))) for each in (token(), SECRET)]
        return [await each for each in asyncio.as_completed(asked)]

    assert asyncio.run(in_order()) == [SAM, "unavailable"]


@pytest.mark.filterwarnings("ignore:The RSA key")
def test_only_sound_signing_keys_in_a_set_count(issuer):
    weak, sealing, leaked = rsa.generate_private_key(65537, 1024), new_key(), new_key()
    issuer.keys = [
        "junk",
        {"kty": "RSA", "n": 5},
        {"kty": "oct", "kid": "secret", "k": jwt.utils.base64url_encode(SECRET.encode()).decode()},
        jwk(weak, "weak"),
        jwk(sealing, "sealing", use="enc"),
        jwt.get_algorithm_by_name("ES256").to_jwk(leaked, as_dict=True),
        jwk(RSA_KEY, "one", alg="RS256"),
    ]
    door = Door(jwks_url=issuer.url)
    assert door(token()) == SAM
    for signer in (
        (SECRET, "HS256", "secret"),
        (weak, "RS256", "weak"),
        (sealing, "ES256", "sealing"),
        (leaked, "ES256", None),
        (RSA_KEY, "PS256", "one"),
    ):
        assert door(token(*signer)) == "unauthorized", signer[1:]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("key: '-----BEGIN PUBLIC KEY----- cut short -----END PUBLIC KEY-----'", "nor a PEM public key"),
        ("jwks_url: login.example/jwks", "http"),
    ],
)
def test_a_useless_key_source_is_reported_at_its_line(tmp_path, source, cause):
    path = tmp_path / "gateway.yaml"
    path.write_text(
        "version: 1\npolicy: p.yaml\nmcp: {a: {command: [a]}}\n"
        f"agents:\n  jwt: {{issuer: i, audience: a, {source}}}\n"
    )
    with pytest.raises(PolicyError) as raised:
        read_settings(path)
    [problem] = raised.value.problems
    assert problem.source.line == 5 and cause in problem.cause
