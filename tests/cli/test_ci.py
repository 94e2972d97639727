"""The GitHub Action's script and the pre-commit hooks' commands, run in a real repository."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the Action runs on Linux and macOS")

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
HOOKS = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
FOLDER = "-my $policy"
POLICY = "version: 1\ntools:\n  refund: {schema: {type: object}, roles: [%s], retry: read_only}\n"
TESTS = "callers: {a: {roles: [intern]}}\ntests: [{name: n, steps: [{call: refund, expect: %s}]}]\n"


def git(*words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *settings, *words], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def base(write, tmp_path, monkeypatch):
    """Enters a shallow clone whose last commit lets interns refund. Returns the commit before it."""
    git("init", "origin")
    for roles, code in (("support", "forbidden"), ("support, intern", "ok")):
        write(f"origin/{FOLDER}/policy.yaml", POLICY % roles)
        write(f"origin/{FOLDER}/policy.test.yaml", TESTS % code)
        git("-C", "origin", "add", ".")
        git("-C", "origin", "commit", "-m", roles)
    git("clone", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    monkeypatch.chdir("clone")
    return git("-C", "../origin", "rev-parse", "HEAD~").strip()


@pytest.fixture
def action(base, tmp_path):
    """Runs the last step as a runner does, with this installation of callgate in place of a new one."""
    (tmp_path / "callgate" / "bin").mkdir(parents=True)
    program = shutil.which("callgate", path=Path(sys.executable).parent) or shutil.which("callgate")
    (tmp_path / "callgate" / "bin" / "callgate").symlink_to(program)
    step, summary = ACTION["runs"]["steps"][-1], tmp_path / "summary.md"

    def action(**given):
        inputs = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
        inputs |= {"policy": FOLDER, "base": base} | {k.replace("_", "-"): v for k, v in given.items()}
        env = {k: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", v)[1]] for k, v in step["env"].items()}
        env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_WORKSPACE": "."}
        summary.write_text("")
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, env=os.environ | env, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, summary.read_text()

    return action


def test_no_expression_reaches_a_script():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_the_action_fetches_the_base_and_reports_the_change(action):
    status, log, summary = action()
    assert status == 0
    assert "intern" in summary
    assert re.search(r"^::stop-commands::(\w{32})\n1 passed, 0 failed\n.*^::\1::\n\Z", log, re.M | re.S)


def test_a_wider_policy_fails_on_request_and_is_still_reported(action):
    status, _, summary = action(fail_on="wider", tests="none")
    assert status == 1
    assert "intern" in summary


def test_a_failed_test_fails_the_action_but_not_its_summary(action, write):
    write(f"{FOLDER}/policy.test.yaml", TESTS % "forbidden")
    status, log, summary = action(policy=f"{FOLDER}/policy.yaml")
    assert (status, "0 passed, 1 failed" in log, "intern" in summary) == (1, True, True)


def test_a_warning_is_annotated_and_fails_a_strict_run(action, write):
    write(f"{FOLDER}/more.yaml", "rules: [{id: r, then: deny, when: {caller.role: {eq: x}}}]")
    status, log, _ = action(strict="true", tests="none")
    assert status == 1
    assert log.startswith(f"::warning file={FOLDER}/more.yaml,line=1,")


def test_a_base_that_cannot_be_fetched_fails_with_its_cause(action):
    status, _, summary = action(base="absent", tests="none")
    assert status == 2
    assert summary.startswith("callgate could not compare the policies.\n\n    ")
    assert "absent" in summary


@pytest.mark.parametrize("inputs", [{"strict": "yes"}, {"policy": ""}])
def test_a_wrong_input_is_named(action, inputs):
    status, log, _ = action(**inputs)
    assert status == 2
    assert log.startswith(f"::error::the input '{next(iter(inputs))}'")


@pytest.mark.parametrize(
    ("hook", "status", "words"),
    [("callgate-check", 0, "ok (1 tool"), ("callgate-test", 1, "1 failed"), ("callgate-diff", 0, "guest")],
)
def test_the_hooks_judge_the_working_copy(callgate, base, write, hook, status, words):
    write(f"{FOLDER}/policy.yaml", POLICY % "guest")
    result = callgate(*shlex.split(HOOKS[hook]["entry"])[1:], "--", FOLDER)
    assert result.exit_code == status
    assert words in result.stdout


def test_the_action_fetches_the_base_commit_of_a_shallow_submodule(action, write, tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.chdir(tmp_path)
    git("init", "library")
    for rules in ("[{id: closed, then: deny}]", "[]"):
        write("library/rules.yaml", f"rules: {rules}")
        git("-C", "library", "add", ".")
        git("-C", "library", "commit", "-m", rules)
    write(f"origin/{FOLDER}/include.yaml", "include: [../shared]")
    git("-C", "origin", "add", ".")
    git("-C", "origin", "submodule", "add", (tmp_path / "library").as_uri(), "shared")
    for revision in ("HEAD~", "-"):
        git("-C", "origin/shared", "checkout", revision)
        git("-C", "origin", "commit", "-am", "move the submodule")
    git(
        "clone",
        "--depth=1",
        "--recurse-submodules",
        "--shallow-submodules",
        (tmp_path / "origin").as_uri(),
        "ci",
    )
    monkeypatch.chdir("ci")
    status, _, summary = action(base=git("-C", "../origin", "rev-parse", "HEAD~").strip(), fail_on="wider")
    assert (status, "rule closed is removed" in summary) == (1, True)
