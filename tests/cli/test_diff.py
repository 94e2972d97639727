import json
import subprocess
from pathlib import Path

import pytest

REFUNDS = """\
version: 1
roles: {support: {}, manager: {includes: [support]}, intern: {}}
tools:
  refund:
    schema: {$ref: refund.json}
    roles: [support]
    retry: side_effecting
    rules:
      - id: large
        when: {args.amount: {gt: 500}}
        unless: {caller.roles: {has: manager}}
        then: approve
"""
SCHEMA = '{"properties": {"amount": {"type": "integer", "maximum": 9000}}, "required": ["amount"]}'


@pytest.fixture
def edit(write, callgate):
    def edit(before, after, *options):
        write("refund.json", SCHEMA)
        write("old.yaml", REFUNDS)
        write("new.yaml", REFUNDS.replace(before, after))
        return callgate("diff", "old.yaml", "new.yaml", *options)

    return edit


def test_a_widening_is_worded_placed_and_shown(edit):
    result = edit("gt: 500", "gt: 5000", "--format", "json")
    (change,) = json.loads(result.stdout)["changes"]
    assert result.exit_code == 0
    assert change.pop("summary").startswith(
        "support can now call refund with args.amount from 501 to 5000 without approval"
    )
    caller = {"id": "someone", "roles": ["support"], "tenant": None, "attrs": {}}
    example = {"caller": caller, "arguments": {"amount": 501}, "before": "approval_required", "after": "ok"}
    assert change == {"tool": "refund", "direction": "wider", "source": "new.yaml:9", "example": example}


def test_an_included_role_is_traced_to_its_line(edit):
    lines = edit("intern: {}", "intern: {includes: [support]}").stdout.splitlines()
    assert lines[0] == "wider      refund: intern can now call refund: what roles include has changed"
    assert lines[1].split() == ["at", "new.yaml:2"]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("gt: 500", "gt: 501", 1),
        ("gt: 500", "gt: 499", 0),
        ("gt: 500", "gte: 501", 0),
        ("    rules:", "    checks: [{use: a}]\n    rules:", 0),
        ("version: 1", "version: 1\nnonsense: 1", 1),
    ],
)
def test_fail_on_wider(edit, before, after, status):
    assert edit(before, after, "--fail-on", "wider").exit_code == status


def test_undecided_fails_too(write, callgate):
    for name, level in (("a", 1), ("b", 2)):
        tool = (
            f"{{schema: {{}}, roles: [x], retry: read_only, checks: [{{use: c, with: {{level: {level}}}}}]}}"
        )
        write(f"{name}.yaml", f"version: 1\ntools: {{t: {tool}}}")
    result = callgate("diff", "a.yaml", "b.yaml", "--fail-on", "wider")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "1 undecided")


def test_policy_text_stays_text_in_markdown(edit):
    rule = '{id: x, when: {caller.id: {eq: "<img src=x>|\\n# @team [a](b)"}}, then: deny}'
    output = edit("    rules:", f"    rules:\n      - {rule}", "--format", "markdown").stdout
    assert len(output.splitlines()) == 5
    assert output.splitlines()[-1].replace("\\|", "").count("|") == 6
    assert not any(live in output for live in (" <img", '"<img', " @team", " [a](b)"))


def test_one_of_fifty_rules(write, callgate):
    def policy(bound):
        rules = [
            {
                "id": f"r{n}",
                "when": {
                    "args.kind": {"in": [f"k{n}", f"k{n + 1}"]},
                    "args.n": {"gt": bound if n == 25 else 100},
                },
                "unless": {
                    "any": [{"caller.roles": {"has": f"role{n}"}}, {"args.s": {"matches": f"^ok{n}-"}}]
                },
                "then": "deny" if n % 2 else "approve",
            }
            for n in range(50)
        ]
        schema = {
            "properties": {"kind": {"type": "string"}, "n": {"type": "integer"}, "s": {"type": "string"}}
        }
        tool = {"schema": schema, "roles": ["*"], "retry": "read_only", "rules": rules}
        return json.dumps({"version": 1, "tools": {"t": tool}})

    write("a.yaml", policy(100))
    write("b.yaml", policy(200))
    for paths, direction in ((("a.yaml", "b.yaml"), "wider"), (("b.yaml", "a.yaml"), "narrower")):
        (change,) = json.loads(callgate("diff", *paths, "--format", "json").stdout)["changes"]
        assert change["direction"] == direction
        assert 100 < change["example"]["arguments"]["n"] <= 200


def git(*words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout


def test_base_reads_includes_and_schemas_as_they_were(write, callgate, monkeypatch):
    write("base/refunds.yaml", REFUNDS)
    write("base/refund.json", SCHEMA)
    write("live/live.yaml", "include: [../base]")
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    write("base/refund.json", SCHEMA.replace("9000", "9500"))
    write("added/refunds.yaml", "include: [../base]")
    status = git("status", "--short")
    monkeypatch.chdir("live")
    assert "from 9001 to 9500" in callgate("diff", "--base", "HEAD", ".").stdout
    assert "the tool is new" in callgate("diff", "--base", "HEAD", "../added").stdout
    unknown = callgate("diff", "--base", "nowhere", ".")
    assert (unknown.exit_code, "does not know the revision" in unknown.stderr) == (2, True)
    monkeypatch.chdir("..")
    assert git("status", "--short") == status


def commit_refunds(write):
    write("base/refunds.yaml", REFUNDS)
    write("base/refund.json", SCHEMA)
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    write("base/refund.json", SCHEMA.replace("9000", "9500"))


@pytest.mark.parametrize("path", ["live.yaml", "link"])
def test_base_never_compares_a_file_with_itself(write, callgate, path):
    write("live.yaml", json.dumps({"include": [str(Path("base").absolute())]}))
    Path("link").symlink_to(Path("base").absolute())
    commit_refunds(write)
    result = callgate("diff", "--base", "HEAD", path)
    assert (result.exit_code, "by an absolute path" in result.stderr) == (2, True)


def test_base_in_the_hook_of_a_worktree(write, callgate, monkeypatch):
    commit_refunds(write)
    git("worktree", "add", "second")
    write("second/base/refund.json", SCHEMA.replace("9000", "9100"))
    monkeypatch.setenv("GIT_DIR", str(Path(".git/worktrees/second").absolute()))
    monkeypatch.chdir("second")
    assert "from 9001 to 9100" in callgate("diff", "--base", "HEAD", "base").stdout


def test_base_with_a_folder_that_held_only_schemas(write, callgate):
    write("later/refund.json", SCHEMA)
    commit_refunds(write)
    write("later/refunds.yaml", REFUNDS)
    result = callgate("diff", "--base", "HEAD", "later")
    assert "the tool is new" in result.stdout
    assert "held no policy at HEAD" in result.stderr


def test_a_shadowed_rule_is_placed_in_the_new_policy(edit):
    lines = edit("then: approve", "then: approve\n        mode: shadow").stdout.splitlines()
    assert lines[0].endswith("rule large is now only logged (mode: shadow)")
    assert lines[1].split() == ["at", "new.yaml:9"]


def test_a_long_rule_shows_its_edit_and_a_group_names_no_one_tool(write, callgate):
    for name, last in (("a", 60), ("b", 61)):
        rule = {"id": "r", "unless": {"args.n": {"in": list(range(last))}}, "then": "deny"}
        tool = {"schema": {"properties": {"n": {}}}, "roles": ["x"], "retry": "read_only"}
        write(f"{name}.yaml", json.dumps({"version": 1, "tools": {"t": tool, "u": tool}, "rules": [rule]}))
    summary, _, example, _ = callgate("diff", "a.yaml", "b.yaml").stdout.splitlines()
    assert "t, u: x can now call these in more cases" in summary
    assert summary.endswith("58, 59 or 60]") and len(summary) < 160
    assert 'sends {"n": 60} to t' in example


def test_usage(callgate):
    assert callgate("diff", "policy.yaml").exit_code == 2
    assert callgate("diff", "--base", "HEAD", "policy.yaml").exit_code == 2
    assert callgate("diff", "policy.yaml", "policy.yaml").stdout == "no change\n"


def test_an_example_that_needs_marks_is_shown_to_people_only(write, callgate):
    write("new.yaml", Path("policy.yaml").read_text().replace("{has: web}", "{has: mail}"))
    assert "in a session marked web" in callgate("diff", "policy.yaml", "new.yaml").stdout
    changes = json.loads(callgate("diff", "policy.yaml", "new.yaml", "--format", "json").stdout)["changes"]
    assert [change["example"] for change in changes] == [None, None]
