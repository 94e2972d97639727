"""Files as people paste, name and save them: the clean result, or a message with its position."""

import json
import subprocess
from pathlib import Path

import pytest

TOOL = "version: 1\ntools:\n  t:\n    schema: {type: object}\n    roles: [a]\n    retry: read_only\n"
BY_REFERENCE = TOOL.replace("{type: object}", "{$ref: s.json}")


def with_test(test):
    return f"{TOOL}rules:\n- id: r\n  then: deny\n  when:\n    args.x:\n      {test}\n"


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("in: [\u201ca, b\u201d, c]", "curly quotes"),
        ('eq: \u201ca"', "curly quotes"),
        ('eq: "a\u201d', "straight quotes"),
        ("eq: \u201ca # b\u201d", "curly quotes"),
        ("eq: rm\u00a0-rf", "odd space"),
        ('in: [a, "DROP\u200b"]', "invisible"),
        ("each: {starts_with: '\u202aC:/keys'}", "invisible"),
        (r'matches: "\bdrop\b"', "single quotes"),
        (r'starts_with: "C:\temp\new"', "single quotes"),
        ("in: [1,000, 2,000]", "comma inside a number"),
    ],
)
def test_an_operand_that_is_not_what_it_seems_is_refused(callgate, write, test, cause):
    write("p.yaml", with_test(test))
    result = callgate("check", "p.yaml")
    assert result.exit_code == 1
    assert result.output.startswith("p.yaml:12:")
    assert cause in result.output


@pytest.mark.parametrize(
    ("test", "value"),
    [
        (r'eq: "a\u00a0b"', "a\u00a0b"),
        (r"matches: '\bdrop\b'", "a drop"),
        (r"starts_with: 'C:\temp'", r"C:\temp\x"),
        (r'matches: "\n"', "a\nb"),
        ("in: [100,200]", 200),
        ("in: [a - b]", "a - b"),
        ("eq: \u201ca\u201d is text", "\u201ca\u201d is text"),
    ],
)
def test_an_operand_that_is_meant_fires(callgate, write, test, value):
    write("p.yaml", with_test(test))
    result = callgate("eval", "p.yaml", "t", json.dumps({"x": value}), "--role", "a", "--format", "json")
    assert json.loads(result.output)["rule"] == "r"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (with_test("in:\n      - a\n        - b"), "p.yaml:13:9: the item on line 14 is indented further"),
        (TOOL + '    output: {patterns: ["\\bsk-[a-z]+"]}\n', "p.yaml:7:25: in double quotes"),
        (TOOL.replace("version: 1", "version:\u00a01\n\n# note"), "p.yaml:1:9: "),
    ],
)
def test_a_slip_is_shown_where_it_was_made(callgate, write, text, shown):
    write("p.yaml", text)
    assert callgate("check", "p.yaml").output.startswith(shown)


@pytest.mark.parametrize(
    ("text", "encoding", "at", "words"),
    [
        ('{\n"type":\u00a0"object"}', "utf-8", "2:8", "no-break"),
        ('{\n\u201ctype\u201d: "object"}', "utf-16", "2:1", "straight double quotes"),
        ('{\r// note\r"type": "object"}', "utf-8", "2:1", "no comments"),
        ('{\n"title": "é"}', "cp1252", "2:11", "save the file as UTF-8"),
        ('{\n\t"title": "\\ud83d\\ude00",\n\t"type": "objet"}', "utf-8", "3:10", "unknown type"),
    ],
)
def test_a_slip_in_a_schema_file_has_its_position(callgate, write, text, encoding, at, words):
    write("p.yaml", BY_REFERENCE)
    write("s.json", text, encoding)
    output = callgate("check", "p.yaml").output
    assert output.startswith(f"s.json:{at}: ")
    assert words in output


@pytest.mark.parametrize("verb", [("init", "--from"), ("replay", "policy.yaml")])
@pytest.mark.parametrize(
    ("line", "encoding", "words"),
    [('{\u201cname": "read"}', "utf-8", "straight double quotes"), ('{"name": "é"}', "cp1252", "UTF-8")],
)
def test_a_slip_in_definitions_or_traffic_has_its_line(callgate, write, verb, line, encoding, words):
    write("f.json", f'{{"name": "read"}}\n{line}\n', encoding)
    result = callgate(*verb, "f.json")
    assert result.exit_code == 2
    assert words in result.stderr
    assert "line 2" in result.stderr or "f.json:2" in result.stderr


def test_an_openapi_description_is_taken_as_it_stands(callgate, write):
    operation = "{operationId: t, summary: \u201cAll\u201d\u00a0}"
    write("api.yaml", f"openapi: 3.0.3\npaths:\n  /t:\n    get: {operation}\n")
    assert callgate("init", "--from", "api.yaml").exit_code == 0
    assert "\u201cAll\u201d" in Path("policy/policy.yaml").read_text("utf-8")


def test_windows_paths_and_editors_leavings_change_nothing(callgate, write):
    write("my base/A.YAML", TOOL)
    for name in ["A.YAML~", "A.YAML.bak", "#A.YAML#", ".A.YAML.swp", "~$A.YAML", "~$a.test.yaml"]:
        write(f"my base/{name}", "[broken")
    write("prod/p.yaml", "include: [..\\my base]\n")
    steps = "[{name: n, steps: [{call: t, expect: ok}]}]"
    write(
        "my base/a.test.yaml", f"policy: ..\\prod\\p.yaml\ncallers: {{a: {{roles: [a]}}}}\ntests: {steps}\n"
    )
    assert callgate("test", "my base").output == "1 passed, 0 failed\n"


def test_rules_are_not_left_out_for_a_slip_in_a_name_or_a_link(callgate, write):
    write("p/a.yaml", TOOL)
    write("p/deny.yaml.txt", "rules: [{id: stop, then: deny}]\n")
    Path("p/shared").symlink_to("../moved")
    output = callgate("check", "p").output
    assert "deny.yaml.txt:1:1: this file would not be read" in output
    assert "shared:1:1: this link leads nowhere" in output


def test_a_link_to_other_things_does_not_stop_a_diff_with_git(callgate, write):
    write("p/a.yaml", TOOL)
    write("manual/a.md", "")
    Path("p/docs").symlink_to("../manual")
    for words in ["init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"]:
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    assert callgate("diff", "--base", "HEAD", "p", "--fail-on", "any").exit_code == 0


def test_an_include_in_a_linked_file_must_have_one_meaning(callgate, write):
    write("real/main.yaml", "include: [policy.yaml]\n")
    write("real/policy.yaml", TOOL)
    Path("main.yaml").symlink_to("real/main.yaml")
    assert callgate("check", "main.yaml").output.startswith("main.yaml:1:11: this file is a link")
    Path("policy.yaml").unlink()
    Path("policy.yaml").symlink_to("real/policy.yaml")  # as a mounted ConfigMap is laid out
    assert callgate("check", "main.yaml").exit_code == 0


def test_a_backspace_in_a_schemas_pattern_is_a_slip(write, callgate):
    tool = r'{roles: [a], retry: read_only, schema: {properties: {s: {pattern: "\bword"}}}}'
    write("slip.yaml", f"version: 1\ntools:\n  t: {tool}")
    result = callgate("check", "slip.yaml")
    assert (result.exit_code, "slip.yaml:3" in result.output, "backspace" in result.output) == (1, True, True)
