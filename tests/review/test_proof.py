"""The prover against the run-time validator: no value may exist where it says that none does."""

import json
from collections import Counter
from itertools import combinations, islice, permutations
from random import Random

import pytest

from callgate.checks.closing import close
from callgate.checks.lowering import passes_schema
from callgate.policy.documents import parse_document
from callgate.policy.loader import load_inline
from callgate.policy.schema import compile_schema
from callgate.policy.schema.keywords import DEFS, with_definitions
from callgate.review.proof import examples, satisfiable
from callgate.review.proof.algebra import has_value
from callgate.review.proof.strings import OUTLINES
from review import random_schemas
from review.schema_edits import edited, linked, real_schemas


def membership(every, none, definitions):
    whole = {"allOf": [True, *every, *({"not": schema} for schema in none)]}
    return compile_schema(with_definitions(whole, definitions)).is_valid


def checked_answer(every, none, definitions, values):
    """The prover's answer, once brute force and the validator have found no fault with it."""
    is_member = membership(every, none, definitions)
    answer = satisfiable(every, none, definitions)
    found = list(islice(examples(every, none, definitions), 2))
    assert all(map(is_member, found)), (every, none, found)
    if answer is False:
        assert [*found, *filter(is_member, values)] == [], (every, none, definitions)
    return answer


def assert_mostly_decided(answers, share):
    counts = Counter(answers)
    assert min(counts[True], counts[False]) > counts.total() / 10
    assert counts[True] + counts[False] >= share * counts.total()


def random_question(seed):
    random = Random(seed)
    schemas = [random_schemas.schema(random, may_refer=True) for _ in range(random.randint(1, 4))]
    cut = random.randint(0, len(schemas))
    every = [{"type": random.choice(random_schemas.TYPES)}, *schemas[:cut]]
    return every, schemas[cut:], {"node": random_schemas.schema(random)}


def apart(first, second):
    """Two linked schemas and one set of definitions for both."""
    second = json.loads(json.dumps(second).replace(DEFS, f"{DEFS}second."))
    renamed = {f"second.{name}": node for name, node in second.get("$defs", {}).items()}
    return first, second, first.get("$defs", {}) | renamed


def test_random_schemas():
    assert_mostly_decided(
        (checked_answer(*random_question(n), random_schemas.VALUES) for n in range(1200)), 0.99
    )


def test_the_algebra_agrees_with_the_validator():
    answered = 0
    for seed in range(300):
        question = random_question(seed)
        members = list(filter(membership(*question), random_schemas.VALUES))
        answer = has_value(*question)
        assert not (members and answer is False), question
        answered += answer is not None
    assert answered > 150


def test_random_patterns():
    def answer(random):
        text = {"type": "string", "minLength": random.randint(0, 2), "maxLength": random.randint(1, 4)}
        first, *others = ({"pattern": random_schemas.pattern(random)} for _ in range(random.randint(1, 3)))
        return checked_answer([text, first, *others[1:]], others[:1], {}, random_schemas.WORDS)

    assert_mostly_decided((answer(Random(seed)) for seed in range(200)), 0.9)


def test_numbers_that_a_float_cannot_tell_apart():
    values = random_schemas.LARGE_NUMBERS + random_schemas.NUMBERS

    def answer(random):
        centre = float(random.choice(values))
        near = [value for value in values if float(value) == centre]
        schemas = [random_schemas.number_schema(random, near) for _ in range(4)]
        return checked_answer([{"type": "number"}, *schemas[1:]], schemas[:1], {}, values)

    assert_mostly_decided((answer(Random(seed)) for seed in range(1500)), 0.98)


@pytest.mark.parametrize(
    ("every", "none", "value"),
    [
        ([{"pattern": "^[]a]*$"}], [{"pattern": "^[a\\]]*$"}], None),
        ([{"pattern": "^[^]a]$", "minLength": 3}], [], "xa]"),
        ([{"pattern": "^[[:alpha:]]$", "minLength": 2}], [], "a]"),
        ([{"pattern": r"\b$", "minLength": 2}, {"pattern": "^-"}], [], "-a"),
        ([{"pattern": "drop"}], [{"pattern": r"\bdrop\b"}], "drops"),
        ([{"type": "integer", "minimum": 10**23, "maximum": 10**23}], [{"const": 1e23}], 10**23),
        ([{"type": "object"}], [{"dependencies": {"a": ["b"]}}], {"a": 1}),
    ],
)
def test_corners_of_the_validator(every, none, value):
    kind = {"type": "string"} if "pattern" in every[0] else True
    assert checked_answer([kind, *every], none, {}, [value, *random_schemas.WORDS]) is (value is not None)


def suite_groups(public_data, files):
    for file in sorted((public_data / "jsonschema-suite" / "draft2020-12").glob(files)):
        groups = json.loads(file.read_bytes())
        yield [(linked(group["schema"]), [test["data"] for test in group["tests"]]) for group in groups]


def test_the_json_schema_suite(public_data):
    answers = []
    for groups in suite_groups(public_data, "**/*.json"):
        groups = [(schema, values) for schema, values in groups if schema is not None]
        for schema, values in groups:
            definitions = schema.get("$defs", {})
            for value in filter(is_encodable, values):
                # Bounds that only just admit the value; `const` would hand the question to the validator.
                sides = ([schema], []) if compile_schema(schema).is_valid(value) else ([], [schema])
                answers.append(satisfiable([around(value), *sides[0]], sides[1], definitions))
                assert answers[-1] is not False, (schema, value)
        for (first, values), (second, more) in islice(combinations(groups, 2), 10):
            first, second, definitions = apart(first, second)
            checked_answer([first], [second], definitions, filter(is_encodable, values + more))
    assert answers.count(True) > 1500


def is_encodable(value):
    return "\\ud" not in repr(value)


def around(value):
    if isinstance(value, dict):
        properties = {name: around(inner) for name, inner in value.items()}
        return {
            "type": "object",
            "properties": properties,
            "required": list(value),
            "maxProperties": len(value),
        }
    if isinstance(value, list):
        prefix = {"prefixItems": list(map(around, value))} if value else {}
        return {"type": "array", "minItems": len(value), "items": False} | prefix
    if isinstance(value, str):
        return {"type": "string", "minLength": len(value), "maxLength": len(value)}
    if value is None or isinstance(value, bool):
        return {"const": value}
    return {"type": "number", "minimum": value, "maximum": value}


@pytest.mark.parametrize("name", OUTLINES)
def test_an_outline_matches_every_text_of_its_format(name):
    is_valid, matches = compile_schema({"format": name}).is_valid, compile_schema({"pattern": OUTLINES[name]})
    texts = list(islice(examples([{"type": "string", "format": name}], [], {}), 10))
    assert len(texts) == 10
    for text in texts:
        for at in range(len(text) + 1):
            pieces = ["", "\n", *'+- 0aZ_.:@"{é٣']
            changed = [text[:at] + piece + text[at + cut :] for piece in pieces for cut in (0, 1, len(text))]
            assert [other for other in changed if is_valid(other) and not matches.is_valid(other)] == []


def test_edits_to_real_schemas_are_decided(public_data):
    random, answers = Random(1), []
    for schema in random.sample(real_schemas(public_data), 200):
        versions = [linked(schema), linked(edited(schema, random)[1])]
        if None not in versions:
            *pair, definitions = apart(*map(close, versions))
            values = [value for one in pair for value in islice(examples([one], [], definitions), 10)]
            answers += [
                checked_answer([one], [other], definitions, values) for one, other in permutations(pair)
            ]
    assert_mostly_decided(answers, 0.99)


@pytest.mark.parametrize(
    ("schema", "refused", "first"),
    [
        ({"type": "integer", "maximum": 5000}, {"maximum": 500}, 501),
        ({"enum": ["USD", "EUR"]}, {"const": "USD"}, "EUR"),
        ({"type": "string", "format": "date"}, False, "2030-01-15"),
        ({"type": "string", "pattern": r"^ORD-\d{4}$"}, False, "ORD-1111"),
        ({"type": "string", "format": "email", "pattern": r"@acme\.com$"}, False, "user@acme.com"),
        ({"type": "string", "format": "idn-email"}, {"format": "email"}, "josé@example.com"),
        ({"type": "string", "format": "uri"}, {"pattern": "^https:"}, "http://example.com"),
        (
            {
                "type": "object",
                "properties": {"to": {"type": "object", "properties": {"n": {"type": "integer"}}}},
            },
            {"properties": {"to": {"properties": {"n": {"maximum": 9}}}}},
            {"to": {"n": 10}},
        ),
    ],
)
def test_the_first_example_is_plain(schema, refused, first):
    assert next(examples([schema], [refused], {})) == first


def test_a_union_of_many_tagged_objects():
    def union(last):
        properties = [{"kind": {"const": n}, "size": {"maximum": 5 if n < 39 else last}} for n in range(40)]
        return {"oneOf": [{"type": "object", "required": ["kind"], "properties": p} for p in properties]}

    assert satisfiable([union(5)], [union(6)], {}) is False
    assert next(examples([union(6)], [union(5)], {})) == {"kind": 39, "size": 6}


ARGUMENTS = {
    "amount": {"type": "number", "minimum": 0},
    "currency": {"enum": ["USD", "EUR", "GBP"]},
    "to": {"type": "string", "format": "email"},
    "order": {"type": "string", "pattern": r"^ORD-\d{6}$"},
    "note": {"type": "string", "maxLength": 200},
    "tags": {"type": "array", "items": {"type": "string"}},
    "ship": {"type": "object", "properties": {"country": {"type": "string"}}, "required": ["country"]},
}


def random_rule(random, number):
    word = "".join(random.choices("abcdefgh", k=5))
    tests = [
        ("args.amount", {"gt": random.randint(1, 5000)}),
        ("args.to", {"ends_with": f"@{word}.com"}),
        ("args.order", {"starts_with": f"ORD-{random.randint(10, 99)}"}),
        ("args.note", {"matches": random.choice([word, rf"(?i)\b{word}\b", rf"{word}.*\d+"])}),
        ("args.tags", {"has": word}),
        ("args.ship.country", {"in": [word, "KP"]}),
        ("args.currency", {"eq": "EUR"}),
    ]
    *when, unless = random.sample(tests, random.randint(2, 4))
    rule = {"id": f"rule{number}", "when": dict(when), "then": "deny"}
    return rule | {"unless": dict([unless])} if random.random() < 0.3 else rule


@pytest.mark.parametrize("seed", range(4))
def test_each_of_fifty_rules_is_decided_against_the_rest(seed):
    random = Random(seed)
    written = {
        "schema": {"type": "object", "properties": ARGUMENTS, "required": list(ARGUMENTS)},
        "roles": ["*"],
        "retry": "read_only",
        "rules": [random_rule(random, number) for number in range(50)],
    }
    document = parse_document(json.dumps({"version": 1, "tools": {"pay": written}}).encode(), "policy.yaml")
    tool = load_inline(document.root, document).tools["pay"]
    call = {"type": "object", "required": ["args"], "properties": {"args": close(tool.schema)}}
    rules = [passes_schema(rule.when, rule.unless) for rule in tool.rules]
    questions = [([call, *rules[:n], *rules[n + 1 :]], [rules[n]], {}) for n in range(seed, 50, 4)]
    found = [value for question in questions for value in islice(examples(*question), 1)]
    answers = [checked_answer(*question, found) for question in questions]
    assert None not in answers
    assert 0 < answers.count(True) == len(found)
