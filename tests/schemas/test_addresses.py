"""An address that passes its format reaches the one mailbox that it spells."""

import random
from email.message import EmailMessage

import pytest

from callgate.policy.schema import compile_schema

is_email, is_idn_email = (compile_schema({"format": name}).is_valid for name in ("email", "idn-email"))


@pytest.mark.parametrize(
    "local_part",
    [
        *("=?utf-8?b?ZXZlQG90aGVyLmV4YW1wbGUs?=", "a.=?ISO-8859-1?Q?=2C?=", '"=?x?q?=40?="'),
        *("eve%other.example", "other.example!eve", "|sh", "/tmp/file", "-oQ"),
        *('"eve@other.example"', '"a,eve"', '"ceo"', '"c\\eo"', '" ceo"', '"a\tb"'),
        *("eve\uff20other.example\uff0ca", "a\u2028b", "a\x85b", "a\u202eb", "\uff1d\uff1fx"),
    ],
)
def test_a_local_part_that_a_mailer_rewrites_is_refused(local_part):
    assert not is_email(f"{local_part}@acme.example")
    assert not is_idn_email(f"{local_part}@acme.example")


@pytest.mark.parametrize("domain", ["other\u3002example", "\uff4fther.example", "ot\xadher.example"])
def test_a_domain_that_idna_maps_to_another_is_refused(domain):
    assert not is_idn_email(f"eve@{domain}")


@pytest.mark.parametrize("local_part", ["o'brien+tag", "SRS0=a=b", "why?", "a/b-c", '"joe bloggs"', "~a_b.c"])
def test_an_ordinary_address_passes(local_part):
    assert is_email(f"{local_part}@acme.example")
    assert is_idn_email(f"{local_part}@acme.example")


@pytest.mark.parametrize("address", ["실례@실례.테스트", "δοκιμή@example.com", "user@cafe\u0301.com"])
def test_an_international_address_passes(address):
    assert is_idn_email(address)


def test_the_email_package_writes_a_valid_address_unchanged():
    rng = random.Random(1)
    fragments = ["a", "b.c", "=?utf-8?q?", "=40", "=2c", "?=", "=", "?", '"', " ", "@", ",", "\\", "(", "+"]
    candidates = {"".join(rng.choices(fragments, k=rng.randint(1, 5))) + "@acme.example" for _ in range(5000)}
    addresses = list(filter(is_email, candidates))
    assert len(addresses) > 100
    for address in addresses:
        message = EmailMessage()
        message["To"] = address
        assert message.as_string().strip() == f"To: {address}"
