import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from callgate.cli import main
from support import write_policy

CALLERS = {"ann": {"roles": ["agent"]}, "guest": {"roles": []}}
PAY = """\
tools:
  pay:
    rules: [{id: big, when: {args.n: {gt: 9}}, then: deny}]
    limits: [{max: 1, every: 1h}]
"""


def step(expect, n=1, who="ann", tool="pay"):
    return {"call": tool, "args": {"n": n}, "as": who, "expect": expect}


@pytest.fixture
def cover(tmp_path, monkeypatch):
    """Runs one test file for each list of steps. Gives the exit status, the gaps and the whole output."""
    monkeypatch.chdir(tmp_path)

    def cover(policy, *files, options=("--coverage",)):
        write_policy(Path("p.yaml"), policy)
        for number, steps in enumerate(files):
            Path(f"t{number}").mkdir(exist_ok=True)
            suite = {"policy": "../p.yaml", "callers": CALLERS, "tests": [{"name": "t", "steps": steps}]}
            Path(f"t{number}/p.test.yaml").write_text(json.dumps(suite))
        result = CliRunner().invoke(main, ["test", ".", *options], catch_exceptions=False)
        assert f"{len(files)} passed, 0 failed" in result.output
        gaps = [line.split(": ", 1)[1] for line in result.output.splitlines() if " never " in line]
        return result.exit_code, gaps, result.output

    return cover


def test_gaps_are_named_with_their_places(cover):
    status, gaps, output = cover(PAY, [step("ok")])
    assert (status, len(gaps)) == (0, 3)
    assert "p.yaml:4: tool pay never refused" in output
    assert "p.yaml:5: rule big never refused" in output
    assert "p.yaml:6: limit of 1 call in 1h per caller never refused" in output


def test_what_a_call_never_reached_has_not_passed(cover):
    _, gaps, _ = cover(PAY, [step("forbidden", who="guest")])
    assert [gap.split(" never ")[1] for gap in gaps] == ["passed", "passed or refused", "passed or refused"]


def test_files_that_share_a_policy_add_up(cover):
    status, gaps, output = cover(
        PAY, [step("ok"), step("rate_limited", 2)], [step("denied", 10)], options=["--fail-under", "100"]
    )
    assert (status, gaps) == (0, [])
    assert output.count("covered") == 1
    assert "100% covered (3 of 3" in output


@pytest.mark.parametrize(("least", "status"), [("66.6", 0), ("66.7", 1)])
def test_fail_under(cover, least, status):
    found, _, output = cover(PAY, [step("ok"), step("denied", 10)], options=["--fail-under", least])
    assert found == status
    assert "66.6% covered" in output


def test_coverage_is_only_shown_on_request(cover):
    assert cover(PAY, [step("ok")], options=[])[2] == "1 passed, 0 failed\n"


@pytest.mark.parametrize(("then", "code"), [("approve", "approval_required"), ("deny, mode: shadow", "ok")])
def test_approvals_and_shadows_count_as_firing(cover, then, code):
    policy = PAY.replace("then: deny", f"then: {then}").replace("max: 1", "max: 5")
    assert "rule big never passed" in cover(policy, [step(code, 10)])[1]


def test_a_shadow_rule_does_not_pass_because_another_rule_denied(cover):
    policy = """\
    tools:
      pay:
        rules:
          - {id: big, when: {args.n: {gt: 9}}, then: deny}
          - {id: trial, when: {args.n: {gt: 5}}, then: deny, mode: shadow}
    """
    assert any(gap.startswith("rule trial never passed") for gap in cover(policy, [step("denied", 10)])[1])


def test_a_shared_rule_is_one_part(cover):
    policy = "tools: {pay: {}, send: {}}\nrules: [{id: big, when: {args.n: {gt: 9}}, then: deny}]"
    _, gaps, output = cover(policy, [step("ok"), step("denied", 10, tool="send")])
    assert gaps == ["tool pay never refused", "tool send never passed"]
    assert "(1 of 3" in output


def test_limits_that_read_alike_are_told_apart(cover):
    policy = """\
    tools:
      pay:
        limits:
          - {max: 1, every: 1h, when: {args.n: {gt: 9}}}
          - {max: 1, every: 1h, when: {args.n: {lt: 9}}}
    """
    _, gaps, output = cover(policy, [step("ok"), step("rate_limited", 2)])
    assert len(gaps) == 1
    assert "p.yaml:6: limit" in output


def test_a_missing_sum_does_not_exhaust_a_budget(cover):
    policy = "tools: {pay: {limits: [{max: 5, sum: args.cost, every: 1h}]}}"
    assert any(gap.endswith("never passed or refused") for gap in cover(policy, [step("denied")])[1])


def test_a_side_that_cannot_happen_is_not_asked_for(cover):
    policy = "tools: {pay: {roles: []}, send: {rules: [{id: closed, then: deny}]}}"
    assert "100% covered (3 of 3" in cover(policy, [step("forbidden"), step("denied", tool="send")])[2]
