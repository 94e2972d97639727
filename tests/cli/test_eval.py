import json
import re

import pytest


@pytest.fixture
def evaluate(callgate):
    return lambda *words, **options: callgate("eval", "policy.yaml", *words, "--role", "agent", **options)


def test_a_refusal_shows_each_verdict_and_the_message(evaluate):
    result = evaluate("pay", '{"account": "B"}', "--attr", "account=A")
    assert result.exit_code == 1
    assert re.search(r"^pass +roles +policy.yaml:2\b", result.stdout, re.MULTILINE)
    assert re.search(r"^fail .*own +policy.yaml:7\b", result.stdout, re.MULTILINE)
    assert result.stdout.splitlines()[-1].startswith("denied: Not yours.")


def test_json_output(evaluate):
    refused = json.loads(evaluate("pay", "--format", "json").stdout)
    assert (refused["allowed"], refused["code"], refused["rule"]) == (False, "denied", "own")
    assert refused["source"] == "policy.yaml:7"
    assert [each["source"] for each in refused["verdicts"] if each["outcome"] == "fail"] == ["policy.yaml:7"]
    allowed = json.loads(evaluate("read", '{"n": 2.0}', "--format", "json").stdout)
    assert (allowed["allowed"], allowed["code"], allowed["arguments"]) == (True, "ok", {"n": 2})


@pytest.mark.parametrize(
    ("attr", "account", "status"),
    [
        ("7", 7, 0),
        ("7", "7", 1),
        ('"7"', "7", 0),
        ("007", "007", 0),
        ("NaN", "NaN", 0),
        ("1e999", "1e999", 0),
        ("a=b", "a=b", 0),
        ("true", True, 0),
    ],
)
def test_an_attribute_is_json_or_else_text(evaluate, attr, account, status):
    result = evaluate("pay", json.dumps({"account": account}), "--attr", f"account={attr}", "--attr", "x=1")
    assert result.exit_code == status


def test_the_caller_and_the_marks(evaluate):
    assert evaluate("staff", "--caller", "ann", "--tenant", "acme", "--role", "other").exit_code == 0
    assert evaluate("staff", "--caller", "ann").exit_code == 1
    assert evaluate("staff", "--tenant", "acme").exit_code == 1
    assert evaluate("pay", '{"account": 1}', "--attr", "account=1", "--mark", "web").exit_code == 1


def test_arguments_may_be_absent_or_piped(evaluate):
    assert evaluate("read").exit_code == 0
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        piped = '{"account": "é"}\r\n'.encode(encoding)
        assert evaluate("pay", "-", "--attr", "account=é", input=piped).exit_code == 0
    assert "malformed_arguments" in evaluate("read", "-", input="{").stdout
    assert "not UTF-8" in evaluate("read", "-", input=b"\xff{").stderr


def test_a_python_check_needs_an_answer(evaluate):
    result = evaluate("vetted")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--check fraud=true" in result.stderr
    assert evaluate("vetted", "--check", "fraud=true").exit_code == 0
    assert "denied" in evaluate("vetted", "--check", "fraud=false").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--attr", "account"], "not NAME=VALUE"),
        (["--attr", "a=1", "--attr", "a=2"], "given twice"),
        (["--check", "fraud=maybe"], "'true', 'false'"),
        (["--check", "fruad=true"], "no Python check called 'fruad'"),
    ],
)
def test_a_wrong_option_exits_2(evaluate, options, cause):
    result = evaluate("read", *options)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_an_invalid_policy_exits_1(evaluate, write):
    write("policy.yaml", "version: 1\n")
    result = evaluate("read", "--format", "json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "policy.yaml:1:" in result.stderr
