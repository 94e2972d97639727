import os
import subprocess
import sys
from pathlib import Path

import pytest

RULE = """\
version: 1
tools:
  t: {{schema: {{type: object}}, roles: ["*"], retry: read_only}}
rules: [{{id: r, then: deny, message: "{}"}}]
"""


def python(*words, **environment):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, env=os.environ | environment, check=False
    )


def test_help_lists_the_verbs(callgate):
    result = callgate("--help")
    assert result.exit_code == 0
    assert all(f"  {verb} " in result.stdout for verb in ("check", "eval", "test"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["chekc"], "'check'"),
        (["console"], "No such command"),
        (["check", "absent"], "does not exist"),
        (["eval", "absent", "read"], "does not exist"),
        (["test", "absent"], "does not exist"),
        (["test"], "Missing argument"),
    ],
)
def test_what_cannot_run_exits_2(callgate, words, cause):
    result = callgate(*words)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_verb_is_imported_only_when_used():
    result = python("-X", "importtime", "-m", "callgate", "--version")
    assert result.stdout.startswith(b"callgate, version ")
    assert b"callgate.review" not in result.stderr


def test_output_survives_a_console_that_is_not_utf8(write):
    write("policy.yaml", RULE.format("é 退款"))
    result = python("-m", "callgate", "eval", "policy.yaml", "t", PYTHONIOENCODING="cp1252")
    assert (result.returncode, result.stderr) == (1, b"")
    assert r"é \u9000\u6b3e" in result.stdout.decode("cp1252")


@pytest.mark.parametrize(
    ("verb", "policy"),
    [
        (["eval", "policy.yaml", "t"], RULE.format(r"\e[2J\u009b\u202e\rok")),
        (["check", "policy.yaml"], RULE.format("x") + '"\\e[2J": "\u202e"\n'),
    ],
)
def test_policy_text_cannot_drive_the_terminal(callgate, write, verb, policy):
    write("policy.yaml", policy)
    result = callgate(*verb, color=True)
    assert "[2J" in result.output
    assert not any(text in result.output for text in ("\x1b[2J", "\x9b", "\u202e", "\r"))


def test_the_store_variable_is_ignored(callgate, write):
    write(
        "a.test.yaml", "callers: {a: {roles: [agent]}}\ntests: [{name: n, steps: [{call: read, expect: ok}]}]"
    )
    for words in (["check", "."], ["eval", ".", "read", "--role", "agent"], ["test", "."]):
        assert callgate(*words, env={"CALLGATE_STORE": "sqlite:///live.db"}).exit_code == 0
    assert not Path("live.db").exists()


def test_the_demo_runs_from_any_directory(write, root):
    result = python(str(root / "examples" / "demo.py"))
    assert (result.returncode, result.stderr) == (0, b"")
    assert [line[23:].split()[0] for line in result.stdout.decode().splitlines()[1:]] == [
        *["ok", "unknown_tool", "invalid_arguments", "malformed_arguments", "forbidden"],
        *["ok", "ok", "repeat_limit", "denied", "approval_required"],
        *["ok", "ok", "ok", "ok", "budget_exhausted"],
    ]


def test_a_broken_installed_check_is_a_problem(write):
    write("site/fraud-1.dist-info/METADATA", "Name: fraud\nVersion: 1\n")
    write("site/fraud-1.dist-info/entry_points.txt", "[callgate.checks]\nfraud = gone:check\n")
    result = python("-m", "callgate", "check", "policy.yaml", PYTHONPATH="site")
    assert (result.returncode, result.stderr) == (1, b"")
    assert b"the Python check 'fraud' cannot be imported" in result.stdout
