"""Warnings about loose allow rules and unpaired marks."""

import json

import pytest

from callgate.policy.loader import load_policy
from callgate.review.warnings import find_warnings

EMAIL, URI = {"format": "email"}, {"format": "uri"}


@pytest.fixture
def list_warnings(tmp_path):
    def list_warnings(tools):
        defaults = {"roles": ["*"], "retry": "read_only", "schema": {"type": "object"}}
        (tmp_path / "p.yaml").write_text(json.dumps({"version": 1, "defaults": defaults, "tools": tools}))
        return [
            f"{problem.cause}; {problem.fix}" for problem in find_warnings(load_policy(tmp_path / "p.yaml"))
        ]

    return list_warnings


def build_tools(name, schema, *conditions):
    schema = {"type": "object", "required": [name], "properties": {name: {"type": "string", **schema}}}
    rules = [{"id": f"r{index}", "then": "deny", **condition} for index, condition in enumerate(conditions)]
    return {"t": {"schema": schema, "rules": rules}}


@pytest.mark.parametrize(
    ("name", "schema", "test", "expected"),
    [
        ("x", {}, {"starts_with": "http://intranet"}, "host_in"),
        ("x", {}, {"starts_with": "https://a.example/api/"}, "host_in"),
        ("x", URI, {"ends_with": ".a.example"}, "host_in"),
        ("callbackUrl", {}, {"matches": r"a\.example"}, "host_in"),
        ("x", {}, {"matches": r"^https?://(www|api)\.a\.example"}, "host_in"),
        ("x", {}, {"matches": r"^https://.*\.a\.example/.*$"}, "host_in"),
        ("x", {}, {"starts_with": "C:\\Users\\Public"}, "under"),
        ("x", {}, {"starts_with": "./out/"}, "under"),
        ("file_path", {}, {"starts_with": "docs/"}, "under"),
        ("x", {}, {"matches": "^/var/(log|tmp)/"}, "under"),
        ("x", {}, {"matches": r"^/srv/docs/.*\.md$"}, "under"),
        ("x", {}, {"ends_with": "@a.example"}, "format: email"),
        ("x", {}, {"matches": "@a[.]example$"}, "format: email"),
        ("x", {}, {"matches": r"^.+@a\.example$"}, "format: email"),
        ("x", EMAIL, {"matches": r"@a\.example"}, "ends_with"),
        ("x", EMAIL, {"ends_with": "a.example"}, "ends_with"),
        ("x", EMAIL, {"starts_with": "ann@a.example"}, "ends_with"),
        ("x", EMAIL, {"ends_with": "@a.example"}, None),
        ("x", EMAIL, {"ends_with": ".a.example"}, None),
        ("x", {}, {"matches": r"^[a-z]+@a\.example$"}, None),
        ("x", {"pattern": "^[^@]+@[^@]+$"}, {"ends_with": "@a.example"}, None),
        ("url", {}, {"starts_with": "https://"}, None),
        ("url", {}, {"starts_with": "https://a.example/"}, None),
        ("url", {}, {"starts_with": "https://a.example/api/", "host_in": ["a.example"]}, None),
        ("path", {}, {"ends_with": ".md"}, None),
        ("path", {}, {"starts_with": "/"}, None),
        ("path", {}, {"starts_with": "/srv/a", "under": "/srv"}, None),
        ("path", {"enum": ["/srv/a", "/b"]}, {"starts_with": "/srv/"}, None),
        ("branch", {}, {"starts_with": "agent/"}, None),
        ("to", {}, {"starts_with": "+44"}, None),
    ],
)
def test_a_loose_allow_rule_names_the_right_test(list_warnings, name, schema, test, expected):
    condition = {f"args.{name}": test}
    for rule in ({"unless": condition}, {"when": {"not": condition}}):
        found = list_warnings(build_tools(name, schema, rule))
        assert [expected in text.partition("; ")[2] for text in found] == [True] * bool(expected), found
    assert list_warnings(build_tools(name, schema, {"when": condition})) == []


def test_under_silences_a_prefix_only_if_it_is_required_too(list_warnings):
    prefix, under = {"args.x": {"starts_with": "/srv/a"}}, {"args.x": {"under": "/srv"}}
    assert list_warnings(build_tools("x", {}, {"unless": prefix}, {"unless": under})) == []
    assert len(list_warnings(build_tools("x", {}, {"unless": {"any": [prefix, under]}}))) == 1


@pytest.mark.parametrize(
    ("marks", "test", "expected"),
    [
        (["untrusted", "untrsted"], {"has": "untrusted"}, ["no rule or limit reads the mark 'untrsted'"]),
        (["untrusted", "Untrusted"], {"has": "untrusted"}, ["no rule or limit reads the mark 'Untrusted'"]),
        (["untrusted_input"], {"has": "untrusted"}, ["no tool sets the mark 'untrusted'"]),
        (["tainted"], {"some": {"in": ["tainted", "taint"]}}, ["no tool sets the mark 'taint'"]),
        (["tainted"], {"has": "TAINTD", "ignore_case": True}, ["no tool sets the mark 'TAINTD'"]),
        (["tainted"], {"has": "TAINTED", "ignore_case": True}, []),
        (["web1", "web2"], {"has": "web1", "some": {"starts_with": "web"}}, []),
        (["untrusted", "billing"], {"has": "untrusted"}, []),
        (["untrusted"], {"has": "pii"}, []),
    ],
)
def test_an_unpaired_mark_is_reported_once(list_warnings, marks, test, expected):
    rule = {"id": "r", "when": {"session.marks": test}, "then": "deny"}
    found = list_warnings({"read": {"marks": marks}, "send": {"rules": [rule]}})
    assert [text.partition(";")[0] for text in found] == expected
