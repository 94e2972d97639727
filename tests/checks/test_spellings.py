"""Line breaks, letter case and Unicode spellings in conditions. None stands for unknown."""

import re
import sys
import unicodedata
from collections import defaultdict
from itertools import product
from random import Random

import pytest

from callgate.checks.lowering import passes_schema
from callgate.policy import model
from callgate.policy.case_folding import fold_case
from callgate.policy.schema.validator import matcher
from checks.test_conditions import check, clause, truth

LINE_BREAKS = ["\n", "\r", "\r\n", "\x0b", "\x0c", "\x1c", "\x85", "\u2028", "\u2029"]


def evaluate_test(value, *test):
    return truth(clause("args.x", *test), x=value)


@pytest.mark.parametrize("line_break", LINE_BREAKS)
def test_a_line_break_does_not_make_a_pattern_false(line_break):
    for pattern, template in [
        ("^sudo ", "ls{}sudo id"),
        ("[.]pem$", "key.pem{}"),
        ("^halt$", "ls{0}halt{0}ls"),
        ("^a.*z$", "x{0}a{0}z{0}x"),
        ("(^|/)etc(/|$)", "x{0}etc{0}"),
    ]:
        assert evaluate_test(template.format(line_break), "matches", pattern) is None, pattern
        assert evaluate_test(f"one{line_break}two", "matches", pattern) is False, pattern
    assert evaluate_test(f"union{line_break}select", "matches", "union.+select") is not False


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        (r"\Aa\z", "a\n", False),
        (r"a[^\n]*b", "a\nb", False),
        (r"a\.b|a[.^$]b|a\$", "a\nb", False),
        ("(?m)^b$", "a\nb", True),
        ("(?m)^b$", "a\rb", None),
        ("(?s)^a.b$", "a\nb", True),
        ("(?s:a.)b.", "a\nb\n", None),
        ("(?-m)^b", "a\nb", False),
        ("(?-ms)^b|a.b", "a\nb", False),
        ("(?-s:a.b)|^c", "a\nb", False),
        ("(?-s:a.b)|^c", "a\nc", None),
        ("((?-m)^x)|^b", "a\nb", None),
        ("(?x) ^ b  # [ or (\n . c", "a\nb\nc", None),
        ("(?P<a.b>x).y", "x\ny", None),
        (r"^[a-z\n]+$", "a\nb", True),
    ],
)
def test_inline_flags_and_escapes(pattern, value, expected):
    assert evaluate_test(value, "matches", pattern) is expected


def test_matches_agrees_with_the_readings_of_python():
    random = Random(1)
    texts = ["".join(letters) for length in range(5) for letters in product("ab\n", repeat=length)]
    pieces = ["a", "b", ".", ".*", "^", "$", r"\n", r"\s*", "(^|a)", "(b|$)", r"\b", "[^a]", "|"]
    for _ in range(150):
        pattern = "".join(random.choices(pieces, k=random.randint(1, 4)))
        plain, widest = re.compile(pattern.replace("$", r"\z")), re.compile(pattern, re.M | re.S)
        for text in texts:
            expected = True if plain.search(text) else None if widest.search(text) else False
            assert evaluate_test(text, "matches", pattern) is expected, (pattern, text)


def test_an_ambiguous_match_stays_unknown_in_not_each_and_some():
    inner = (check("matches", "^drop"),)
    assert truth(model.Not(clause("args.x", "matches", "^drop")), x="\ndrop") is None
    assert evaluate_test(["a", "\nDROP"], "some", inner, True) is None
    assert evaluate_test(["drop", "\ndrop"], "some", inner) is True
    assert evaluate_test(["drop", "\ndrop"], "each", inner) is None
    assert evaluate_test(["a", "\ndrop"], "each", inner) is False


@pytest.mark.parametrize("padding", [0, 40])
@pytest.mark.parametrize(
    ("directory", "path", "expected"),
    [
        ("/srv/caf\u00e9", "/srv/caf\u00e9/a", True),
        ("/srv/caf\u00e9", "/srv/cafe\u0301/a", None),
        ("/srv/cafe\u0301", "/srv/CAF\u00c9", None),
        ("/srv/caf\u00e9", "/srv/cafe/a", False),
        ("/srv/cafe", "/srv/cafe\u0301/a", False),
        ("/srv/\ud55c", "/srv/\u1112\u1161\u11ab/a", None),
        ("/srv/q\u0323\u0307", "/srv/q\u0307\u0323/a", None),
        ("/srv/strasse", "/srv/stra\u00dfe/a", None),
        ("/srv/files", "/srv/\ufb01les/a", None),
        ("/srv/keys", "/srv/\u212aeys/a", None),
        ("/srv/keys", "/srv/ke\u200cys/a", None),
        ("/srv/keys", "/srv\uff0fkeys/a", None),
        ("/srv/keys", "/srv/a/\uff0e\uff0e/keys", None),
        ("/srv/keys", "/srv/keys/\uff0e\uff0e/a", None),
        ("/srv/keys", "/srv/keys/a\uff0fb\uff1a\u2026", True),
        ("/srv/keys", "/srv/KEYS/../a", False),
    ],
)
def test_under_is_unknown_for_another_spelling(directory, path, expected, padding):
    directories = (directory, *(f"/other/{index}" for index in range(padding)))
    assert evaluate_test(path, "under", directories) is expected
    assert evaluate_test([path], "some", (check("under", directories),)) is expected


def test_under_on_drives_relative_paths_and_with_ignore_case():
    assert evaluate_test("c:/cafe\u0301/a", "under", ("C:\\Caf\u00e9",)) is None
    assert evaluate_test("Docs/a", "under", ("docs",)) is None
    assert evaluate_test("/CAF\u00c9/a", "under", ("/caf\u00e9",), True) is True
    assert evaluate_test("/CAFE\u0301/a", "under", ("/caf\u00e9",), True) is None


def test_no_normalisation_of_a_directory_is_outside_it():
    random = Random(2)
    characters = [chr(code) for code in (*range(0xC0, 0x250), *range(0x300, 0x530), *range(0x1E00, 0x2000))]
    for _ in range(200):
        directory = "/" + "".join(random.choices(characters, k=3))
        for form in ("NFC", "NFD", "NFKC", "NFKD"):
            path = unicodedata.normalize(form, directory)
            assert evaluate_test(path, "under", (directory,)) is not False, ascii(directory)
        assert evaluate_test(directory, "under", (directory,)) is True


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("stra\u00dfe", "STRASSE", False),
        ("stra\u00dfe", "STRA\u1e9eE", True),
        ("\ufb01le", "file", False),
        ("\u0130", "i\u0307", False),
        ("\u0131", "I", False),
        ("\u212a", "k", True),
        ("\u03c2", "\u03a3", True),
    ],
)
def test_every_test_folds_case_alike(left, right, expected):
    for operand, value in ((left, right), (right, left)):
        assert evaluate_test(value, "eq", operand, True) is expected
        assert truth(clause("args.x", "same_as", "args.y", True), x=value, y=operand) is expected
        assert truth(clause("args.x", "one_of", "args.y", True), x=value, y=[operand]) is expected


def test_fold_case_equals_the_regex_engine_on_every_cased_character():
    characters = map(chr, range(sys.maxunicode + 1))
    cased = {c for c in characters if c.lower() != c.upper() or c.casefold() != c}
    classes = defaultdict(set)
    for character in cased:
        classes[fold_case(character)].add(character)
    for folded, members in classes.items():
        assert all(map(matcher(f"(?i){folded}"), members)), ascii(folded)
        assert not matcher(f"(?i){folded}")("".join(cased - members)), ascii(folded)


@pytest.mark.parametrize(
    ("name", "operand", "value"),
    [("host_in", "*.h{}.example", "https://a.h{}.example/"), ("under", "/srv/d{}", "/srv/d{}/a")],
)
def test_a_long_list_compiles_to_few_patterns(name, operand, value):
    condition = clause("args.x", name, tuple(map(operand.format, range(2000))))
    assert repr(passes_schema(None, condition)).count("'pattern'") <= 8
    assert [truth(condition, x=value.format(index)) for index in (0, 1999, 2000)] == [True, True, False]
