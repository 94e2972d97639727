import json

import pytest

LOOSE = """\
version: 1
tools:
  t:
    roles: [a]
    retry: read_only
    schema: {type: object, properties: {id: {pattern: "[0-9]%0A", type: string}}}
"""


def test_a_valid_policy_gets_one_line(callgate, root):
    result = callgate("check", str(root / "policies" / "orders"))
    assert result.exit_code == 0
    assert result.output == f"{root / 'policies' / 'orders'}: ok (4 tools, 4 rules, 4 limits)\n"


def test_every_problem_is_shown(callgate, write):
    write(
        "policy.yaml",
        "version: 1\ntools:\n  t:\n    schema: {type: object}\n    roles: [a]\n    retry: read_only\n"
        "    timout: 1s\n    repaet: 2\n",
    )
    result = callgate("check", "policy.yaml")
    assert result.exit_code == 1
    assert "policy.yaml:7:5: " in result.stdout
    assert "policy.yaml:8:5: " in result.stdout
    assert result.stdout.endswith("policy.yaml: 2 problems\n")


def test_a_python_check_that_is_not_installed_is_only_noted(callgate):
    result = callgate("check", "policy.yaml")
    assert result.exit_code == 0
    assert "policy.yaml:10: note: the Python check 'fraud' is not installed" in result.stdout


def test_warnings_fail_only_when_strict(callgate, write):
    write("policy.yaml", LOOSE)
    lenient, strict = callgate("check", "policy.yaml"), callgate("check", "policy.yaml", "--strict")
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert lenient.stdout.startswith("policy.yaml:6:55: warning: the pattern '[0-9]%0A' allows any text")
    assert lenient.stdout.endswith("policy.yaml: ok (1 tool, 0 rules, 0 limits), 1 warning\n")
    assert strict.stdout.endswith("policy.yaml: 1 warning, which --strict refuses\n")


def test_a_note_is_not_a_warning(callgate, write):
    write("policy.yaml", LOOSE.replace("[0-9]%0A", "^a$") + "    checks: [{use: fraud}]\n")
    result = callgate("check", "policy.yaml", "--strict", "--format", "github")
    assert result.exit_code == 0
    assert result.stdout.startswith("::notice file=policy.yaml,line=7,")


def test_annotations_are_escaped_and_spelt_from_the_workspace(callgate, write, tmp_path):
    write("base/a,b.yaml", LOOSE)
    write("prod/policy.yaml", 'include: ["../base/a,b.yaml"]')
    workspace = {"GITHUB_WORKSPACE": str(tmp_path.parent)}
    annotation, _ = callgate("check", "prod", "--format", "github", env=workspace).stdout.splitlines()
    _, command, message = annotation.split("::")
    place = f"file={tmp_path.name}/base/a%2Cb.yaml,line=6,col=55"
    assert command == f"warning {place},title=callgate unanchored-pattern"
    assert message.startswith("the pattern '[0-9]%250A' allows any text before and after its match%0Astart")


def test_errors_are_annotated(callgate, write):
    write("policy.yaml", LOOSE + "    timout: 1s\n")
    result = callgate("check", "policy.yaml", "--format", "github", env={"GITHUB_WORKSPACE": None})
    assert result.exit_code == 1
    assert result.stdout.startswith("::error file=policy.yaml,line=7,col=5,")


@pytest.mark.parametrize(
    ("more", "options", "status", "severity", "line"),
    [("", [], 0, "warning", 6), ("", ["--strict"], 1, "warning", 6), ("oops: 1\n", [], 1, "error", 7)],
)
def test_json_is_one_object(callgate, write, more, options, status, severity, line):
    write("policy.yaml", LOOSE + more)
    result = callgate("check", "policy.yaml", "--format", "json", *options)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (status, status == 0)
    (finding,) = report["findings"]
    assert list(finding) == ["severity", "kind", "file", "line", "column", "cause", "fix"]
    assert (finding["severity"], finding["file"], finding["line"]) == (severity, "policy.yaml", line)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_warnings_are_the_same_however_the_file_is_saved(callgate, write, encoding):
    write("policy.yaml", LOOSE)
    clean = callgate("check", "policy.yaml").stdout
    write("policy.yaml", LOOSE.replace("\n", "\r\n"), encoding)
    assert callgate("check", "policy.yaml").stdout == clean
