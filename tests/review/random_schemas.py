"""Random schemas and patterns over a vocabulary so small that brute force meets most of what they accept."""

from itertools import product

from callgate.policy.schema import pattern_fault

KEYS = ["a", "b", "ab", ""]
TYPES = ["string", "integer", "number", "boolean", "object", "array", "null"]
NUMBERS = [-1, 0, 0.1, 0.3, 0.5, 1, 1.0, 1.5, 2, 3, 4, 6]
LARGE_NUMBERS = [2**53, 2**53 + 1, 2.0**53 + 2, 2**60, 2.0**60, 10**23, 1e23, int(1e23), 3e23, 3 * 10**23]
LARGE_NUMBERS += [int(3e23), 2.0**60 + 256, 2**60 + 256, 1e308, -(2**63) - 1, -(2.0**63), 2**64, 2.0**64]
TEXTS = ["", "a", "b", "A", "ab", "ba", "aa", "abc", "1", "é", "a\n", "2030-01-15", "a@b.co", "http://a.co"]
PATTERNS = ["^a", "b$", "a", "^a*$", "^[ab]+$", "(?i)^a$", r"^\d", "^.$", "^$", "^(ab|ba)", r"\bb", r"\pL"]
FORMATS = ["date", "email", "uri", "uri-reference", "regex", "unknown"]

_SCALARS = [None, True, False, *NUMBERS, -2, 0.25, 2.5, 5, 7, *TEXTS]
_FEW = [None, True, 0, 1, 1.5, "a", "b", [], {}, [1], {"a": 1}]
VALUES = [
    *_SCALARS,
    *([value] for value in _SCALARS),
    *(list(items) for length in (0, 2) for items in product(_FEW, repeat=length)),
    *(list(items) for items in product([0, 1, "a", None], repeat=3)),
    {},
    *({key: value} for key in [*KEYS, "c"] for value in [*_FEW, 2, 3, "", "ab"]),
    *({"a": one, key: other} for key in ("b", "c") for one, other in product(_FEW, repeat=2)),
    *(dict(zip(KEYS, items, strict=False)) for items in product([1, "a", None], repeat=3)),
]


def number_schema(random, numbers):
    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "const"]
    return random.choice(
        [
            *({bound: random.choice(numbers)} for bound in bounds),
            {"multipleOf": random.choice([0.1, 0.5, 1, 1.5, 2, 3, 3.0, 5, 2.5, 10, abs(numbers[-1]) or 1])},
            {"type": "integer"},
        ]
    )


def schema(random, depth=2, *, may_refer=False):
    """A reference to the definition `node` stands only inside a value, so that it cannot loop in place."""
    if random.random() < 0.08:
        return random.random() < 0.6
    if may_refer and random.random() < 0.15:
        return {"$ref": "#/$defs/node"}

    def same():
        return schema(random, depth - 1, may_refer=may_refer)

    def inner():
        return schema(random, depth - 1, may_refer=True)

    def some(options):
        return random.sample(options, random.randint(1, 2))

    def tagged():
        tag = random.choice([{"const": random.choice(_FEW)}, {"enum": some(_FEW)}])
        return {"properties": {random.choice("aaab"): tag}, "required": [random.choice("aaab")]}

    pick, sized = random.choice, ["Length", "Items", "Properties"]
    makers = [
        lambda: {"type": pick(TYPES)},
        lambda: {"type": some(TYPES)},
        lambda: {"enum": some(_SCALARS) + some(_FEW)},
        lambda: number_schema(random, NUMBERS),
        lambda: {pick(["min", "max"]) + pick(sized): random.randint(0, 3)},
        lambda: {"pattern": pick(PATTERNS)},
        lambda: {"format": pick(FORMATS)},
        lambda: {"required": some(KEYS)},
        lambda: {"uniqueItems": pick([True, False])},
        lambda: {pick(["dependentRequired", "dependencies"]): {pick(KEYS): some(KEYS)}},
    ]
    if depth:
        makers += 2 * [
            lambda: {pick(["allOf", "anyOf", "oneOf"]): [same() for _ in range(random.randint(1, 3))]},
            lambda: {key: same() for key in ["if", *some(["then", "else"])]},
            lambda: {"oneOf": [tagged() for _ in range(random.randint(2, 3))]},
            lambda: {"not": same()},
            lambda: {"properties": {key: inner() for key in some(KEYS)}},
            lambda: {"patternProperties": {pattern: inner() for pattern in some(PATTERNS)}},
            lambda: {pick(["additionalProperties", "items", "propertyNames"]): inner()},
            lambda: {pick(["additionalProperties", "unevaluatedProperties", "unevaluatedItems"]): inner()},
            lambda: {"prefixItems": [inner() for _ in range(random.randint(1, 2))]},
            lambda: {"contains": inner(), pick(["minContains", "maxContains"]): random.randint(0, 2)},
            lambda: {"dependentSchemas": {pick(KEYS): same()}},
        ]
    return {key: value for _ in range(random.randint(1, 3)) for key, value in pick(makers)().items()}


_ATOMS = r"""a b k A é É . ^ $ \s \S \w \W \d \D \b \B \n \. \x61 \u00e9 \u{e9} \cJ \0 \A \z \pL \p{Lu} - ] }
[ab] [^a] [a-k] [^\s] [\w-] [é-ü] [] [^] []a] [^]a] [a[b]] [a&&b] [a-z--b] [[:alpha:]] [\b] [\]] [.] [$^] [\D]
(?i) (?s) (?m) (?-i) \/ \-""".split()  # noqa: SIM905
_CHARACTERS = "abkAK1 \n\r].-éÉñ\u212a\u2028\u00a0\x85\x08٣😀"
WORDS = ["".join(chars) for length in range(3) for chars in product(_CHARACTERS, repeat=length)]
WORDS += ["".join(chars) for length in (3, 4) for chars in product("ab]\n", repeat=length)]


def pattern(random):
    def sequence(depth):
        return "".join(piece(depth) for _ in range(random.randint(1, 3)))

    def piece(depth):
        atom = random.choice(_ATOMS)
        if depth and random.random() < 0.25:
            branches = "|".join(sequence(depth - 1) for _ in range(random.randint(1, 2)))
            atom = f"{random.choice(['(', '(?:', '(?i:'])}{branches})"
        return atom + random.choice([*[""] * 8, "*", "+", "?", "*?", "??", "{2}", "{0,2}", "{1,}", "{0}"])

    while pattern_fault(
        text := random.choice(["", "^", "^", "(?i)^"]) + sequence(1) + random.choice(["", "$"])
    ):
        pass
    return text
