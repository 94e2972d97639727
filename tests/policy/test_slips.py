"""Values that look right and could never work, and their sound neighbours."""

import json

import pytest

from callgate.checks.output import OutputFilter
from callgate.errors import PolicyError
from callgate.policy.loader import load_policy


@pytest.fixture
def load(tmp_path):
    def load(version=1, **keys):
        tool = {"schema": {"type": "object"}, "roles": ["*"], "retry": "read_only", **keys}
        (tmp_path / "p.yaml").write_text(json.dumps({"version": version, "tools": {"t": tool}}))
        return load_policy(tmp_path / "p.yaml").tools["t"]

    return load


def rule(when):
    return [{"id": "r", "then": "deny", "when": when}]


def only_problem(load, **keys):
    with pytest.raises(PolicyError) as raised:
        load(**keys)
    [problem] = raised.value.problems
    return problem


@pytest.mark.parametrize(
    ("test", "place", "fix"),
    [
        ("under", "~/x", "not expanded"),
        ("under", r"\\server\share", "network path"),
        ("under", "//server/share", "network path"),
        ("under", r"a\b", "backslash"),
        ("under", "C:docs", "C:/docs"),
        ("under", "C:/NUL", "C:/docs"),
        ("host_in", "a!b.example", "no scheme"),
        ("host_in", "a" * 64 + ".example", "no scheme"),
        ("host_in", "192.0.2.999", "no scheme"),
        ("host_in", "192.0.2.0/24", "no scheme"),
        ("host_in", "[1::2::3]", "no scheme"),
        ("host_in", "2001:db8::1", "brackets"),
        ("host_in", "*.192.0.2.1", "IP address"),
        ("host_in", "192.0.2", "in full"),
        ("host_in", "192.0.2.010", "leading zeros"),
    ],
)
def test_a_place_that_could_never_match_is_refused(load, test, place, fix):
    assert fix in only_problem(load, rules=rule({"args.a": {test: [place]}})).fix


def test_sound_places_load(load):
    folders = ["/", ".", "../shared", "docs/", r"C:\Docs"]
    hosts = ["*.Acme.example.", "bücher.example", "192.0.2.1", "[2001:db8::1]", "[::ffff:192.0.2.1]", "db_1"]
    [loaded] = load(rules=rule({"args.a": {"under": folders, "host_in": hosts}})).rules
    assert [list(part.test.operand) for part in loaded.when.parts] == [folders, hosts]


@pytest.mark.parametrize("pattern", [r"\u00e9", "a{1001}", "(?x)a b", "(", r"(a)\1", "(?<!a)b"])
def test_an_output_pattern_that_could_not_run_is_refused_quietly(load, pattern, capfd):
    assert only_problem(load, output={"patterns": [pattern]}).cause.startswith("this pattern")
    assert capfd.readouterr() == ("", "")


def test_an_output_pattern_may_use_all_of_its_engines_syntax(load):
    tool = load(output={"patterns": [r"\Qa.b\E"]})
    assert OutputFilter(tool.output)("a.b axb") == "[redacted] axb"


def test_the_version_may_be_quoted(load):
    assert load(version="1").name == "t"
    assert "unsupported version" in only_problem(load, version=True).cause


@pytest.mark.parametrize(
    ("when", "meant"),
    [
        ({"args.a": {">": 5}}, "gt"),
        ({"args.a": {"equals": 5}}, "eq"),
        ({"or": [{"args.a": {"eq": 5}}]}, "any"),
    ],
)
def test_another_languages_word_leads_to_ours(load, when, meant):
    assert only_problem(load, rules=rule(when)).fix == f"did you mean '{meant}'?"
