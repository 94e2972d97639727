"""What a tool's `output` hides and keeps, and how much work that takes."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
import re2

from callgate.checks.output import OutputFilter
from callgate.checks.redaction import fields
from callgate.plain import to_json
from callgate.policy.model import Output

CUT = " [cut: the result was too long]"


def build_filter(*names, patterns=(), max_size=None):
    return OutputFilter(Output(redact=frozenset(names), patterns=tuple(patterns), max_size=max_size))


@dataclass
class User:
    pin: object
    name: str


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('It\'s 5" wide: {"pin": "1", "n": 2}.', 'It\'s 5" wide: {"pin": "@", "n": 2}.'),
        ('{"pin": 1}\n{"PIN" : null}\n', '{"pin": "@"}\n{"PIN" : "@"}\n'),
        ('event: row\ndata: {"pin":-1.5e3}\n\n', 'event: row\ndata: {"pin":"@"}\n\n'),
        ('```json\n{\n "pin":\n  [1, "]"],\n "n": 2\n}\n```', '```json\n{\n "pin":\n  "@",\n "n": 2\n}\n```'),
        ('{"pin": {"a": {"pin": "}"}}, "n": 2}', '{"pin": "@", "n": 2}'),
        (r'{"\u0070i\u004E": "a\"b", "n": 2}', r'{"\u0070i\u004E": "@", "n": 2}'),
        (r'{"pin": "C:\\", "n": "2"}', r'{"pin": "@", "n": "2"}'),
        (r'{"body": "{\"pin\": [1], \"n\": 2}"}', r'{"body": "{\"pin\": \"@\", \"n\": 2}"}'),
        (r'"{\u0022pin\u0022:1}"', r'"{\u0022pin\u0022:\u0022@\u0022}"'),
        ('{"pin": 1, "pin": 2}', '{"pin": "@", "pin": "@"}'),
        ('{"n": 2, "pin": "12', '{"n": 2, "pin": "@'),
        ('{"n": 2, "pin": [1, {"a', '{"n": 2, "pin": "@"'),
        ('{"pin": "12\n{"pin": "34"}', '{"pin": "@"pin": "@"}'),
        (r'{"head": "{\"pin\": \"12", "n": 2}', r'{"head": "{\"pin\": \"@", "n": 2}'),
        (str({"pin": "it's", "n": 2}), "{'pin': \"@\", 'n': 2}"),
        (str({"pin": date(2020, 1, 2), "n": 2}), "{'pin': '@', 'n': 2}"),
        (str({b"pin": b"1, 2", "n": 2}), "{b'pin': '@', 'n': 2}"),
        (str({"pin": re.IGNORECASE, "Pin": len, "n": 2}), "{'pin': '@', 'Pin': '@', 'n': 2}"),
        (str({"body": json.dumps({"pin": 'a", "b'})}), """{'body': '{"pin": "@"}'}"""),
        (str(User("1", "Kim")), "User(pin='@', name='Kim')"),
        (str(User(Decimal(1), "Kim")), "User(pin=@, name='Kim')"),
        ('The "pin" is in {"spin": 1, "a": "pin"}', 'The "pin" is in {"spin": 1, "a": "pin"}'),
    ],
)
def test_a_field_is_hidden_and_the_rest_is_kept(text, expected):
    expected = expected.replace("@", "[redacted]")
    assert build_filter("pin").text(text) == expected
    assert build_filter("pin")({"rows": [text]}) == {"rows": [expected]}


WRAPPERS = [
    lambda text: f"It's 5\" long: {text} (end)",
    lambda text: f"data: {text}\n\ndata: {text}\n\n",
    lambda text: json.dumps({"body": text}),
    lambda text: json.dumps([text], indent=1),
    lambda text: str({"body": text}),
]


def generate_text(generator):
    noise = "".join(generator.choices("\"'\\{}[], :\né", k=generator.randrange(4)))
    secret = f"SECRET{noise}SECRET"
    value = generator.choice([secret, [secret, "SECRET"], {"a": secret, "b": ["SECRET"]}, 7777])
    record = {"first": "KEPT", "pin": value, "last": "TAIL"}
    text = generator.choice([json.dumps, str, lambda record: json.dumps(record, indent=2)])(record)
    for wrap in generator.choices(WRAPPERS, k=generator.randrange(4)):
        text = wrap(text)
    return text


def test_a_field_is_hidden_under_any_nesting_and_truncation():
    generator, output = random.Random(1), build_filter("pin")
    for _ in range(3000):
        text = generate_text(generator)
        redacted = output.text(text)
        assert "SEC" not in redacted and "77" not in redacted, text
        assert redacted.count("KEPT") == text.count("KEPT"), text
        assert redacted.count("TAIL") == text.count("TAIL"), text
        truncated = text[: generator.randrange(len(text))]
        assert "SEC" not in output.text(truncated), truncated


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ('"key": "[^"]*"', '{"pin": 1, "key": "k"}', '{"pin": "@", @}'),
        ('"pin": 1, .*', '{"pin": 1, "key": "k"}', "{@"),
        ("pin", '{"pin": "1"}', '{"@": "@"}'),
        ("^[0-9]{4}$", '{"a": "1234", "b": 1234, "c": "x1234"}', '{"a": "@", "b": "@", "c": "x1234"}'),
        ("[0-9]{4}", r'{"a": "{\"b\": 1234}"}', r'{"a": "{\"b\": \"@\"}"}'),
        (r"\bsk-[a-z]+", r'Got {"a": "x\nsk-\u0061b c"}', r'Got {"a": "x\n@ c"}'),
        ("[0-9]{4}", "[INFO] 1234", "[INFO] @"),
    ],
)
def test_a_pattern_sees_the_original_and_the_decoded_text(pattern, text, expected):
    assert build_filter("pin", patterns=[pattern])(text) == expected.replace("@", "[redacted]")


NAMES = ["a", "b", "c"]
PATTERNS = ['"a": "[^"]*"', "b", r"^w\d+$", r"w\d*1\b", r"c.{9}", r"\Aw\d*2", r"[\"']", r"3\W+\w+", r"\{"]


def generate_value(generator, words, depth=3):
    kind = generator.randrange(6) if depth else 0
    if kind == 0:
        return next(words)
    children = [generate_value(generator, words, depth - 1) for _ in range(3)]
    record = dict(zip(NAMES, children, strict=True))
    text = json.dumps(record)
    return [children, record, text, f"It's {record}", text[: generator.randrange(len(text))] + " "][kind - 1]


def test_adding_a_name_or_a_pattern_reveals_nothing():
    generator = random.Random(2)
    for _ in range(600):
        value = generate_value(generator, (f"w{number}" for number in range(100, 1000)))
        names = generator.sample(NAMES, generator.randrange(3))
        patterns = generator.sample(PATTERNS, generator.randrange(3))
        before, *stricter = (
            set(re.findall(r"w\d{3}", str(output(value))))
            for output in (
                build_filter(*names, patterns=patterns),
                build_filter(*names, generator.choice(NAMES), patterns=patterns),
                build_filter(*names, patterns=[*patterns, generator.choice(PATTERNS)]),
            )
        )
        assert all(after <= before for after in stricter), (value, names, patterns)


def test_scalars_are_redacted_together_as_they_are_alone():
    generator = random.Random(3)
    for pattern in [*PATTERNS, r"(?s)w.*", r"(?-m:^)1", r"1\z", r"\s*", r"\B1", r"^\s"]:
        output = build_filter(patterns=[pattern])
        texts = ["".join(generator.choices("w123 \nbé", k=generator.randrange(5))) for _ in range(200)]
        assert output(texts) == [output(text) for text in texts]


def test_a_cut_result_is_a_prefix_of_the_redacted_result():
    generator = random.Random(4)
    for _ in range(300):
        value = generate_value(generator, (f"w{number}" * generator.choice([1, 40]) for number in range(999)))
        patterns = generator.sample([*PATTERNS, r"(w\d+){40}"], 2)
        max_size = generator.randrange(64, 400)
        whole = build_filter("a", patterns=patterns)(value)
        cut = build_filter("a", patterns=patterns, max_size=max_size)(value)
        if len(to_json(whole)) <= max_size:
            assert cut == whole
        else:
            assert cut == build_filter(max_size=max_size)(whole)
            assert cut.endswith(CUT) and len(to_json(cut)) <= max_size


def test_a_secret_longer_than_the_cap_is_not_partly_shown():
    output = build_filter("pin", patterns=["BEGIN.*END"], max_size=100)
    assert output(f"a BEGIN{'x' * 9000}END b") == "a [redacted] b"
    assert output(f'{{"pin": "{"x" * 9000}"}}') == '{"pin": "[redacted]"}'


@pytest.fixture
def work(monkeypatch):
    counts = Counter()
    finditer, scan_value = re2._Regexp.finditer, fields._scan_value

    def count_matches(pattern, text):
        counts["searches"] += 1
        for match in finditer(pattern, text):
            counts["matches"] += 1
            yield match

    def count_scanned(text, start):
        end, is_complete = scan_value(text, start)
        counts["scanned"] += end - start
        return end, is_complete

    monkeypatch.setattr(re2._Regexp, "finditer", count_matches)
    monkeypatch.setattr(fields, "_scan_value", count_scanned)
    return counts


def test_each_pattern_searches_all_scalars_at_once(work):
    rows = [{"id": number, "sku": f"A{number}"} for number in range(2000)]
    assert build_filter(patterns=["[0-9]{16}", "^sk-"])(rows) == rows
    assert work["searches"] == 2


def test_work_stops_once_the_cut_is_certain(work):
    output = build_filter("pin", patterns=["[0-9]{4}"], max_size=200)
    assert output([*["row"] * 1000, object()]).endswith(CUT)
    assert output('{"pin": 1234}\n' * 10_000).endswith(CUT)
    assert work["matches"] < 100 and work["scanned"] < 400


@pytest.mark.parametrize(
    "unit", ['"pin": [', "'pin': [\"", '"pin": {"a": ', "(pin=", '"pin": <', r"\"pin\": ["]
)
def test_hostile_text_is_scanned_a_bounded_number_of_times(work, unit):
    text = unit * 1000 + "SECRET"
    assert "SECRET" not in build_filter("pin").text(text)
    assert work["scanned"] < 20 * len(text)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({b"pin": b"1234", b"n": 2}, {"pin": "[redacted]", "n": 2}),
        ("{'pin': 'one two '\n        'three',\n 'n': 2}", "{'pin': '[redacted]',\n 'n': 2}"),
        ("{ n: 2, pin: '1234' }", "{ n: 2, pin: '[redacted]' }"),
        ("{\n  pin: [ 1, 2 ],\n  n: 2\n}", "{\n  pin: [redacted],\n  n: 2\n}"),
    ],
)
def test_bytes_keys_wrapped_literals_and_javascript_objects_are_redacted(value, expected):
    assert OutputFilter(Output(redact=frozenset({"pin"})))(value) == expected
