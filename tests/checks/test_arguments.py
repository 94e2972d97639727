"""Arguments are read exactly, or refused with a message that quotes none of them."""

import enum
import json
from collections import UserDict
from decimal import Decimal
from types import MappingProxyType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callgate.checks.arguments import BadArguments, canonical, parse_arguments, parse_value


def parse(raw, max_size=1 << 20, max_depth=64):
    return parse_arguments(raw, max_size, max_depth)


def refusal(raw, **limits):
    with pytest.raises(BadArguments) as caught:
        parse(raw, **limits)
    return caught.value


class Colour(enum.Enum):
    RED = "red"


class Size(enum.IntEnum):
    SMALL = 1


class Sly(str):
    def __str__(self):
        return "other"


class Broken(UserDict):
    def items(self):
        raise RuntimeError("secret")


class Doubled(UserDict):
    def items(self):
        return [("secret", 1), ("secret", 2)]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        *((blank, {}) for blank in (None, "", " \r\n", b"", bytearray(b" "), {})),
        ('{"a": "é"}'.encode(), {"a": "é"}),
        (bytearray(b'{"a": null}'), {"a": None}),
        ('{"a": [2.0, 1e3, -0.0, 0e999999999, 0.1]}', {"a": [2, 1000, 0, 0, 0.1]}),
        ('{"a": 12345678901234567890.0}', {"a": 12345678901234567890}),
        ({"a": (2.0, 1e23, Decimal("1.50"), Decimal("1E+2"))}, {"a": [2, 10**23, 1.5, 100]}),
        ({Colour.RED: [Colour.RED, Size.SMALL, Sly("a"), True]}, {"red": ["red", 1, "a", True]}),
        (MappingProxyType({Sly("a"): UserDict(b=1)}), {"a": {"b": 1}}),
    ],
)
def test_values_become_plain(raw, expected):
    parsed = parse(raw)
    assert repr(parsed) == repr(expected)
    assert {type(key) for key in parsed} <= {str}


def test_a_mapping_is_copied_at_every_depth():
    raw = {"a": [{"b": 1}]}
    parsed = parse(raw)
    raw["a"][0]["b"] = 2
    assert parsed == {"a": [{"b": 1}]}


NUMBERS = ["NaN", "-Infinity", "1e999", "1e-999", "5.0000000000000000001", "1e-" + "9" * 30, "9" * 5000]
VALUES = [float("nan"), Decimal("sNaN"), Decimal("1e999"), {1}, b"a", object(), "\ud800", 10**5000, Broken()]


@pytest.mark.parametrize(
    "raw",
    [
        '{"secret": 1, "secret": 2}',
        '{"a at line secret": 1, "a at line secret": 2}',
        '{"secret": "a',
        '{"a": 1} secret',
        "{'secret': 1}",
        '["secret"]',
        "null",
        '{"secret": "\\ud800"}',
        '{"secret": "\ud800"}',
        b'{"secret": "\xff"}',
        *(f'{{"secret": [{number}]}}' for number in NUMBERS),
        *({"secret": value} for value in VALUES),
        {1: "secret"},
        {"\ud800": "secret"},
        Doubled(),
        ["secret"],
        5,
    ],
    ids=lambda raw: type(raw).__name__,
)
def test_malformed(raw):
    error = refusal(raw)
    assert (error.code, error.encoded_twice) == ("malformed_arguments", False)
    assert "secret" not in error.message


def test_the_message_says_what_where_and_what_next():
    assert refusal('{\n "a": 1,}').message == (
        "The arguments cannot be read: a comma has nothing after it (line 2, column 9). "
        "Call again with one complete JSON object."
    )


def test_arguments_encoded_twice_are_recognised():
    assert refusal(json.dumps('{"a": 1}')).encoded_twice


@pytest.mark.parametrize("value", ["éé", [0] * 50, [[], {}], 10**40, 1.5])
def test_size_is_counted_in_bytes_of_json(value):
    data = canonical({"a": value})
    for raw in (data, data.decode(), {"a": value}):
        assert parse(raw, max_size=len(data)) == {"a": value}
        assert refusal(raw, max_size=len(data) - 1).code == "too_large"


@pytest.mark.parametrize("levels", [2, 64, 190])
def test_depth_counts_the_object_itself(levels):
    text = '{"a":' + "[" * (levels - 1) + "]" * (levels - 1) + "}"
    for raw in (text, json.loads(text)):
        assert parse(raw, max_depth=levels) == json.loads(text)
        assert refusal(raw, max_depth=levels - 1).code == "too_large"


def test_endless_values_are_refused():
    cycle, shared = {}, []
    cycle["a"] = cycle
    for _ in range(50):
        shared = [shared, shared]
    for raw in (cycle, {"a": shared}, '{"a":' * 1000, '{"a": [' + "1e300," * 1000 + "0]}"):
        assert refusal(raw, max_size=10_000).code == "too_large"


def test_any_value_is_read_as_strictly():
    assert repr([parse_value(text, 1) for text in ("7.0", "false", "[1e1]")]) == "[7, False, [10]]"
    for text in ("", "07", "1e999", "[[]]", '{"a": 1, "a": 1}', "\ud800"):
        with pytest.raises(BadArguments):
            parse_value(text, 1)


def test_equal_arguments_are_encoded_alike():
    assert canonical(parse('{"b": 5.0, "a": {"d": 1, "c": 2}}')) == b'{"a":{"c":2,"d":1},"b":5}'


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
OBJECTS = st.dictionaries(st.text(), nested(SCALARS, st.text()), max_size=3)
EDITED = st.builds(
    lambda text, at, piece: text[:at] + piece + text[at:],
    OBJECTS.map(json.dumps),
    st.integers(0, 40),
    st.text('{}[]",:\\.-e019 ', max_size=2),
)
ODD = SCALARS | st.decimals() | st.binary() | st.frozensets(st.integers()) | st.complex_numbers()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text(st.characters()) | st.binary() | EDITED | st.dictionaries(st.text(), nested(ODD, SCALARS)))
def test_anything_is_refused_or_reads_back_the_same(raw):
    try:
        parsed = parse(raw)
    except BadArguments as error:
        assert error.code in ("too_large", "malformed_arguments")
    else:
        assert repr(parse(json.dumps(parsed))) == repr(parsed)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(EDITED)
def test_what_is_accepted_agrees_with_the_standard_library(text):
    def exact_if_whole(number):
        return int(Decimal(number)) if float(number).is_integer() else float(number)

    try:
        parsed = parse(text)
    except BadArguments:
        return
    assert repr(parsed) == repr(json.loads(text, parse_float=exact_if_whole))


@pytest.mark.parametrize("item", ["7", 8, 0.5, [], {"a": ["b"]}])
def test_a_list_that_just_fits_is_read(item):
    arguments = {"items": [item] * 100}
    text = json.dumps(arguments, separators=(",", ":"))
    assert parse_arguments(text, len(text), 64) == arguments
    assert parse_arguments(arguments, len(text), 64) == arguments
