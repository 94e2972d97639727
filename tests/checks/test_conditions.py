"""What each test of a condition means. None stands for unknown."""

import jsonschema_rs
import pytest

from callgate.checks.conditions import compile_passes
from callgate.checks.facts import Facts
from callgate.checks.lowering import passes_schema
from callgate.policy import model
from callgate.policy.paths import ValuePath


def check(name, operand, ignore_case=False):
    if name in ("same_as", "one_of"):
        operand = ValuePath.parse(operand)
    return model.Test(name, operand, ignore_case)


def clause(path, *test):
    return model.Clause(ValuePath.parse(path), check(*test))


def truth(condition, **args):
    document = {"args": args, "caller": {"id": "sam"}}
    true, false = compile_passes(None, condition)(document), compile_passes(condition, None)(document)
    assert not (true and false)
    return true if true or false else None


@pytest.mark.parametrize(
    ("test", "value", "expected"),
    [
        (("eq", 1), 1.0, True),
        (("eq", 1), True, None),
        (("eq", True), 1, None),
        (("eq", 10**30), 10**30 + 1, False),
        (("eq", [1]), [True], False),
        (("eq", None), None, None),
        (("ne", "eu"), 5, None),
        (("ne", "eu"), None, None),
        (("in", ("a", 1)), 2, False),
        (("in", ()), {}, False),
        (("not_in", ()), None, None),
        (("gt", 500), 500, False),
        (("gte", 500), 500, True),
        (("lt", 0.1), 0.1, False),
        (("gt", 2**53), 2**53 + 1, True),
        (("gt", 0), "5", None),
        (("gt", 0), True, None),
        (("present", True), False, True),
        (("present", False), None, True),
        (("matches", "b"), "abc", True),
        (("matches", "^a$"), "a\n", None),
        (("matches", "^a|b$", True), "xB", True),
        (("ends_with", "@a.example"), "x@a.example\n", False),
        (("ends_with", "@a.example"), "x@axexample", False),
        (("eq", "Zoë", True), "ZOË", True),
        (("eq", "prod", True), "PROD\n", False),
        (("not_in", ("a", 1), True), "A", False),
        (("has", "a", True), [1, "A"], True),
        (("has", "a"), [1, "b"], None),
        (("has", "a"), "a", None),
        (("each", (check("gt", 1),)), [], True),
        (("each", (check("gt", 1),)), [2, None], None),
        (("each", (check("gt", 1),)), [0, None], False),
        (("some", (check("gt", 1),)), [], False),
        (("some", (check("eq", "a"),), True), ["A"], True),
        (("some", (check("under", ("/a",)), check("ends_with", ".md"))), ["/a/x.py", "/b/x.md"], False),
        (("some", (check("under", ("/a",)), check("ends_with", ".md"))), [5, "/a/x.md"], True),
    ],
)
def test_tests(test, value, expected):
    assert truth(clause("args.x", *test), x=value) is expected


@pytest.mark.parametrize(
    "text", [*map(chr, range(128)), "\\d", "\\cA", "a|b", "(?=a)", "[a", "a\\", "😀", ""]
)
def test_operands_are_text_and_never_patterns(text):
    for ignore_case in (False, True):
        for name in ("eq", "starts_with", "ends_with"):
            assert truth(clause("args.x", name, f"é{text}", ignore_case), x=f"é{text}") is True
            assert truth(clause("args.x", name, f"é{text}", ignore_case), x="éñ") is (
                name == "starts_with" and not text
            )


def test_a_long_list_can_ignore_case():
    condition = clause("args.x", "in", tuple(f"user{n}@acme.example" for n in range(1000)), True)
    assert truth(condition, x="USER999@acme.example") is True
    assert truth(condition, x="USER1000@acme.example") is False


@pytest.mark.parametrize(
    ("path", "test", "x", "expected"),
    [
        ("args.x[*].n", ("each", (check("lt", 5),)), [{"n": 1}, {}], None),
        ("args.x[*].n", ("each", (check("present", True),)), [{"n": 1}, {}], False),
        ("args.x[*].n[*]", ("has", 2), [{"n": [1]}, {"n": [2]}], True),
        ("args.x[*].n[*]", ("has", 2), [{"n": [1]}, {"n": []}], False),
        ("args.x[*].n[*]", ("has", 2), [{"n": [1]}, {}], None),
        ("args.x[*].n", ("eq", [1, 2]), [{"n": 1}, {"n": 2}], True),
        ("args.x[*].n", ("gt", 0), [{"n": 1}], None),
        ("args.x[*].n", ("present", True), "no list", False),
        ("args.x.y.z", ("present", False), 5, True),
        ("session.marks", ("has", "web"), 5, None),
    ],
)
def test_paths(path, test, x, expected):
    assert truth(clause(path, *test), x=x) is expected


@pytest.mark.parametrize(
    ("name", "x", "y", "expected"),
    [
        ("same_as", "a", "a", True),
        ("same_as", "a", "A", False),
        ("same_as", None, None, None),
        ("same_as", 1, True, None),
        ("same_as", 1, "1", None),
        ("same_as", {"a": [1]}, {"a": [1.0]}, True),
        ("same_as", {"a": [1]}, {"a": [True]}, False),
        ("one_of", "a", [1, "a"], True),
        ("one_of", "a", [1, "b"], None),
        ("one_of", "a", [], False),
        ("one_of", "a", "a", None),
        ("one_of", None, [None], None),
    ],
)
def test_comparing_two_values(name, x, y, expected):
    assert truth(clause("args.x", name, "args.y"), x=x, y=y) is expected


def test_one_of_judges_long_lists():
    condition = clause("args.x", "each", (check("one_of", "args.y"),), True)
    known = [f"w{n}" for n in range(10_000)]
    assert truth(condition, x=[word.upper() for word in reversed(known)], y=known) is True
    assert truth(condition, x=[*known, "other"], y=known) is False


@pytest.mark.parametrize(
    ("folder", "path", "expected"),
    [
        ("/srv/docs", "/srv/docs", True),
        ("/srv/docs/", "/srv//./docs/a/../b", True),
        ("/srv/docs", "/../srv/docs/a", True),
        ("/srv/docs", "/srv/docs/..a", True),
        ("/srv/docs", "/srv/docs/..", False),
        ("/srv/docs", "/srv/docs-old", False),
        ("/srv/docs", "/srv/docs\n", False),
        ("/srv/docs", "/SRV/docs", None),
        ("/srv/docs", "srv/docs", None),
        ("/srv/docs", "/srv/docs/..\\keys", None),
        ("/srv/docs", "/srv/docs/a\0", None),
        ("/srv/docs", "//srv/docs", None),
        ("/srv/docs", "C:/srv/docs", None),
        ("/", "/", True),
        ("/", "/etc", True),
        (".", "a/..", True),
        (".", ".../a", True),
        (".", "", None),
        (".", "~/a", None),
        (".", "/a", None),
        (".", "a/../../b", None),
        ("docs", "./docs/a", True),
        ("docs", "keys", False),
        ("docs", "../here/docs", None),
        ("../docs", "../docs/a", True),
        ("../docs", "a", None),
        ("..", "../../a", None),
        ("~/docs", "/a", None),
        ("C:\\Docs", "c:/docs\\A.txt", True),
        ("C:\\Zoë", "C:\\ZOË\\a", True),
        ("C:\\Docs", "C:\\..\\Docs.\\a", True),
        ("C:\\Docs", "C:\\Docs. .", True),
        ("C:\\Docs", "C:\\Docs\\..\\Keys", False),
        ("C:\\Docs", "C:\\Docs\\..", False),
        ("C:\\Docs", "C:\\Docſ", None),
        ("C:\\Docs", "D:\\Docs", False),
        ("C:\\", "C:\\.\\a", True),
        ("C:\\Docs", "C:\\Docs\\.. ", None),
        ("C:\\Docs", "C:\\Docs\\...\\a", None),
        ("C:\\Docs", "C:\\Docs::$INDEX_ALLOCATION\\a", None),
        ("C:\\Docs", "C:\\Docs\\nul.txt", None),
        ("C:\\Docs", "C:Docs", None),
        ("C:\\Docs", "\\\\server\\Docs", None),
        ("C:\\Docs", "/Docs", None),
    ],
)
def test_under(folder, path, expected):
    assert truth(clause("args.x", "under", (folder,)), x=path) is expected


@pytest.mark.parametrize(
    ("host", "url", "expected"),
    [
        ("acme.example", "HTTPS://user:pw@ACME.example.:8443/a?to=b@c&cc=d@e", True),
        ("ACME.example.", "postgres://Acme.Example/db", True),
        ("acme.example", "https://acme.example@other.example/", False),
        ("acme.example", "https://other.example#@acme.example", False),
        ("acme.example", "https://a.acme.example", False),
        ("*.acme.example", "https://a.b.acme.example", True),
        ("*.acme.example", "https://acme.example", False),
        ("*.acme.example", "https://notacme.example", False),
        ("*.acme.example", "https://other.example;.acme.example", None),
        ("*.acme.example", f"https://{'a.' * 200}acme.example", None),
        ("*.acme.example", f"https://{'a' * 64}.acme.example", None),
        ("acme.example", f"https://{'a' * 300}@acme.example", True),
        ("acme.example", f"https://{'é' * 300}@acme.example", None),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("*.xn--bcher-kva.example", "https://a.BÜCHER.example", True),
        ("fass.example", "https://faß.example", None),
        ("192.0.2.1", "http://192.0.2.1:80", True),
        ("192.0.2.1", "http://[::ffff:192.0.2.1]", True),
        ("192.0.2.1", "http://0xc0.0.2.1", None),
        ("192.0.2.1", "redis://3221225985", None),
        ("[2001:db8::1]", "http://[2001:DB8:0::1]/", True),
        ("2001:db8::1", "http://[2001:db8::2]/", False),
        ("https://acme.example", "https://acme.example", None),
        *(
            ("acme.example", url, None)
            for url in [
                "https://acme.example\\@other.example",
                "https://a@b@acme.example",
                "https://acme.exa\tmple",
                " https://acme.example",
                "https://acme%2eexample",
                "https://acme.example..",
                "https://acme.example:port",
                "https:acme.example",
                "https:///acme.example",
                "//acme.example",
                "acme.example",
                "file://acme.example/a",
                "JavaScript://acme.example/%0aalert(1)",
                "data://acme.example/,a",
                "https://[acme.example]",
                5,
            ]
        ),
    ],
)
def test_host_in(host, url, expected):
    assert truth(clause("args.x", "host_in", (host,)), x=url) is expected


def test_a_rule_without_conditions_always_fires():
    assert compile_passes(None, None)({"args": {}}) is False


def test_equal_conditions_compile_once():
    assert compile_passes(clause("args.x", "eq", [1]), None) is compile_passes(
        clause("args.x", "eq", [1]), None
    )


def test_facts_are_named_by_path_and_leave_the_document_alone():
    document = {"args": {"x": "a/./b"}}
    facts = Facts([clause("args.x", "under", ("a",)), None]).added_to(document)["facts"]
    assert facts == {"args.x": {"value": "a/./b", "path": "./a/b/", "folded path": "./a/b/"}}
    assert document == {"args": {"x": "a/./b"}}


@pytest.mark.parametrize(
    ("path", "narrow", "wide"),
    [
        ("args.x", ("lte", 500), ("lte", 900)),
        ("args.x", ("eq", "a"), ("in", ("a", "b"))),
        ("args.x[*].n", ("each", (check("lt", 5),)), ("each", (check("lt", 9),))),
        ("args.x", ("host_in", ("a.example",)), ("host_in", ("a.example", "*.b.example"))),
        ("args.x", ("under", ("/a",)), ("under", ("/a", "/b"))),
    ],
)
def test_schema_algebra_can_compare_lowered_rules(path, narrow, wide):
    old, new = (jsonschema_rs.canonicalize(passes_schema(None, clause(path, *t))) for t in (narrow, wide))
    assert old.subtract(new).satisfiability() == jsonschema_rs.canonical.Satisfiability.NO
    assert new.subtract(old).satisfiability() != jsonschema_rs.canonical.Satisfiability.NO
