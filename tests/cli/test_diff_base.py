"""`diff --base` reads all of the base policy, or exits 2."""

import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = """\
version: 1
tools:
  pay: {schema: {properties: {amount: {type: integer}}, required: [amount]}, roles: [a], retry: read_only}
"""
RULES = "rules: [{id: cap, when: {args.amount: {gt: %d}}, then: deny}]\n"
WIDENING = "with args.amount from 6 to 9"


def run_git(directory, *arguments):
    settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(["git", *options, *arguments], cwd=directory, check=True, capture_output=True)


def commit_all(directory):
    run_git(directory, "init")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "change")


@pytest.fixture
def run_diff(callgate, write, tmp_path, monkeypatch):
    """Enter `app`, whose policy has no rules. The repository `library` beside it has one."""
    write("library/rules.yaml", RULES % 5)
    commit_all("library")
    write("app/policy/tools.yaml", TOOLS)
    commit_all("app")
    monkeypatch.chdir("app")
    return lambda path="policy", base="HEAD": callgate("diff", "--base", base, path, "--fail-on", "wider")


def add_submodule(path, source="../library", parent="."):
    run_git(parent, "submodule", "add", str(Path(source).resolve()), path)
    run_git(parent, "submodule", "update", "--init", "--recursive")


@pytest.mark.parametrize("layout", ["inside", "included", "symlinked", "nested"])
def test_a_submodule_is_read_at_its_base_commit(run_diff, write, layout):
    rules = "policy/shared/rules.yaml" if layout == "inside" else "vendor/rules.yaml"
    if layout == "nested":
        write("../outer/README", "")
        commit_all("../outer")
        add_submodule("inner", parent="../outer")
        commit_all("../outer")
        add_submodule("policy/outer", "../outer")
        rules = "policy/outer/inner/rules.yaml"
    else:
        add_submodule(str(Path(rules).parent))
    if layout == "included":
        write("policy/include.yaml", "include: [../vendor/rules.yaml]")
    if layout == "symlinked":
        Path("policy/shared").symlink_to("../vendor")
    commit_all(".")
    assert run_diff().stdout == "no change\n"
    write(rules, RULES % 9)
    result = run_diff()
    assert (result.exit_code, WIDENING in result.stdout) == (1, True)


def test_a_removed_submodule_is_wider(run_diff):
    add_submodule("policy/shared")
    commit_all(".")
    run_git(".", "rm", "policy/shared")
    result = run_diff()
    assert (result.exit_code, "rule cap is removed" in result.stdout) == (1, True)


def test_the_revision_is_the_superproject_s_when_the_policy_is_in_a_submodule(run_diff, write, monkeypatch):
    write("../library/tools.yaml", TOOLS)
    commit_all("../library")
    add_submodule("vendor")
    commit_all(".")
    write("vendor/rules.yaml", RULES % 9)
    commit_all("vendor")
    assert WIDENING in run_diff("vendor").stdout
    monkeypatch.chdir("vendor")
    assert run_diff(".").stdout == "no change\n"


@pytest.mark.parametrize(
    ("submodule", "include", "exit_code"),
    [
        ("policy/shared", "", 2),
        ("vendor", "../vendor", 2),
        ("vendor", "../vendor/rules.yaml", 2),
        ("vendor", "", 0),
    ],
)
def test_a_submodule_that_cannot_be_read_matters_only_if_the_base_needs_it(
    run_diff, write, submodule, include, exit_code
):
    add_submodule(submodule)
    write("policy/include.yaml", f"include: [{include}]")
    commit_all(".")
    run_git(".", "submodule", "deinit", submodule)
    Path(".git/modules").rename("../unavailable")
    write("policy/include.yaml", "include: []")
    result = run_diff()
    assert result.exit_code == exit_code
    assert (f"cannot read the submodule {submodule} at " in result.stderr) == bool(exit_code)


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize("reference", ["symlink", "include"])
def test_rules_outside_the_repository_have_no_base(run_diff, write, tmp_path, reference, is_absolute):
    target = tmp_path / "library" if is_absolute else "../../library"
    if reference == "symlink":
        Path("policy/shared").symlink_to(target)
    else:
        write("policy/include.yaml", f"include: ['{target}']")
    commit_all(".")
    write("../library/rules.yaml", RULES % 9)
    assert run_diff().exit_code == 2


def test_a_symlink_that_now_leads_to_another_repository_is_read_at_this_one_s_revision(run_diff, write):
    write("policy/rules.yaml", RULES % 5)
    Path("live").symlink_to("policy")
    commit_all(".")
    write("../library/rules.yaml", RULES % 9)
    write("../library/tools.yaml", TOOLS)
    commit_all("../library")
    Path("live").unlink()
    Path("live").symlink_to("../library")
    assert WIDENING in run_diff("live").stdout


def test_a_symlink_to_a_tracked_directory_without_policy_files_is_harmless(run_diff, write):
    write("notes/README.md", "")
    Path("policy/notes").symlink_to("../notes")
    commit_all(".")
    assert run_diff().stdout == "no change\n"


@pytest.mark.parametrize(("kind", "exit_code"), [("ignored", 2), ("clone", 2), ("untracked", 0)])
def test_rules_that_git_does_not_track(run_diff, write, kind, exit_code):
    shutil.copytree("../library", "policy/shared", ignore=lambda *_: [] if kind == "clone" else [".git"])
    write(".gitignore", "shared/" if kind == "ignored" else "")
    result = run_diff()
    assert (result.exit_code, "base version is unknown" in result.stderr) == (exit_code, bool(exit_code))


def test_an_lfs_pointer_at_the_base_exits_2(run_diff, write):
    write(
        "policy/rules.yaml", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 70\n"
    )
    commit_all(".")
    write("policy/rules.yaml", RULES % 9)
    result = run_diff()
    assert (result.exit_code, "does not load at HEAD" in result.stderr) == (2, True)
