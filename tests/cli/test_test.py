import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from callgate.review.testing.reader import read_suite
from callgate.review.testing.runner import run_suite

HEAD = "callers:\n  ann: {roles: [agent], attrs: {account: A}}\ntests:\n  - name: the test\n    steps:\n"
WIRE = """{schema: {type: object}, roles: [agent], retry: read_only,
    approvers: [boss], rules: [{id: r, then: approve}]}"""
PASSING = HEAD + "      - {call: read, expect: ok}\n"


@pytest.fixture
def run(callgate, write):
    """Runs one test, whose first step is on line 6."""

    def run(*steps):
        write("a.test.yaml", HEAD + "".join(f"      - {step}\n" for step in steps))
        return callgate("test", "a.test.yaml")

    return run


def test_a_failure_shows_its_line_both_codes_and_the_verdicts(run):
    result = run("{call: read, expect: ok}", "{call: pay, args: {account: B}, expect: ok}")
    assert result.exit_code == 1
    assert result.stdout.startswith("a.test.yaml:7: FAILED the test\n  expected: ok\n  actual:   denied: Not")
    assert re.search(r"fail .*own +policy.yaml:7", result.stdout)
    assert result.stdout.endswith("0 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("step", "report"),
    [
        ("{call: read, args: {n: 2}, received: {n: '2'}, expect: ok}", 'received {"n": 2}'),
        ("{call: read, args: {n: [1]}, received: {n: [true]}, expect: ok}", 'received {"n": [1]}'),
        ("{call: read, args: {n: 1}, received: {}, expect: ok}", "expected: received {}"),
        ("{call: pay, received: {}, expect: denied}", "the handler did not run"),
        ("{call: pay, rule: tainted, expect: denied}", "actual:   rule own"),
        ("{call: read, times: 7, expect: ok}", "ok (call 6 of 7)"),
        ("{call: vetted, expect: denied}", "add `checks: {fraud: true}`"),
        ("{approve: last, expect: refused}", "no call in this test has asked"),
    ],
)
def test_a_step_fails(run, step, report):
    result = run(step)
    assert result.exit_code == 1
    assert "a.test.yaml:6: FAILED" in result.stdout
    assert report in result.stdout


@pytest.mark.parametrize(
    ("step", "report"),
    [
        ("{approve: last, as: ann}", "expected: ok\n  actual:   refused: "),
        ("{deny: last, as: mia, expect: refused}", "expected: refused\n  actual:   ok"),
        ("{resolve: last, happened: true}", "there is none"),
    ],
)
def test_a_persons_step_fails(callgate, write, step, report):
    write("wire.yaml", "version: 1\ntools:\n  wire: " + WIRE)
    steps = f"[{{call: wire, expect: approval_required}}, {step}]"
    callers = "{ann: {roles: [agent]}, mia: {roles: [boss]}}"
    write("a.test.yaml", f"policy: wire.yaml\ncallers: {callers}\ntests: [{{name: n, steps: {steps}}}]")
    result = callgate("test", "a.test.yaml")
    assert result.exit_code == 1
    assert report in result.stdout


def test_each_way_for_a_handler_to_end(run):
    codes = {"tool_error": "tool_error", "transient": "tool_unavailable", "crash": "tool_unavailable"}
    codes |= {"timeout": "timeout", "hold": "ok", "ok": "ok"}
    result = run(
        *(f"{{call: read, args: {{n: {how}}}, handler: {how}, expect: {codes[how]}}}" for how in codes)
    )
    assert (result.exit_code, result.output) == (0, "1 passed, 0 failed\n")


def test_a_checks_answer_lasts_one_step(run):
    result = run(
        "{call: vetted, checks: {fraud: true}, expect: ok}",
        "{call: vetted, checks: {fraud: false}, expect: denied}",
        "{call: vetted, expect: denied}",
    )
    assert result.stdout.startswith("a.test.yaml:8: FAILED")


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_installed_check_runs_unless_the_step_answers(write, kind):
    write(
        "site/fraud_check.py", f"{kind} check(tool, arguments, caller, name): return arguments == {{name: 1}}"
    )
    write("site/fraud-1.dist-info/METADATA", "Name: fraud\nVersion: 1\n")
    write("site/fraud-1.dist-info/entry_points.txt", "[callgate.checks]\nfraud = fraud_check:check\n")
    steps = [
        "{call: vetted, args: {strict: 1}, expect: ok}",
        "{call: vetted, args: {strict: 2}, expect: denied}",
        "{call: vetted, args: {strict: 2}, checks: {fraud: true}, expect: ok}",
    ]
    write("a.test.yaml", HEAD + "".join(f"      - {step}\n" for step in steps))
    result = subprocess.run(
        [sys.executable, "-m", "callgate", "test", "."],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout + result.stderr == "1 passed, 0 failed\n"


MISTAKES = {
    "{call: read, expect: ok, arg: {}}": "'args'",
    "{call: read, expect: ok, as: anne}": "'ann'",
    "{call: read, expect: deneid}": "'denied'",
    "{call: read}": "expect",
    "{call: read, expect: ok, wait: 1s}": "both",
    "{expect: ok}": "a step needs",
    "{call: read, expect: ok, times: 0}": "times",
    "{call: read, expect: ok, times: true}": "times",
    "{call: read, expect: ok, times: 1000000000}": "times",
    "{call: read, expect: ok, handler: crahs}": "'crash'",
    "{call: read, expect: ok, args: [1]}": "args",
    "{call: read, expect: []}": "expect",
    "{call: vetted, expect: ok, checks: {fruad: true}}": "'fraud'",
    "{call: vetted, expect: ok, checks: {fraud: yes}}": "true or false",
    "{wait: 5}": "wait",
    "{wait: 1s, as: ann}": "'as'",
    "{approve: first}": "last",
    "{deny: last, expect: denied}": "refused",
    "{resolve: last}": "happened",
    "{release: one}": "all",
    "read": "mapping",
    "null": "mapping",
}


def test_all_mistakes_come_at_once_with_their_lines(run):
    result = run(*MISTAKES)
    assert result.exit_code == 1
    reports = re.findall(r"^a.test.yaml:(\d+):\d+: (.*)\n.*\n(  .*)?", result.stdout, re.MULTILINE)
    assert [int(line) for line, _, _ in reports] == list(range(6, 6 + len(MISTAKES)))
    for (_, cause, fix), word in zip(reports, MISTAKES.values(), strict=True):
        assert word in cause + fix


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "tests: [",
        "callers: {a: {}}\ntests: []",
        "callers: {a: {}}\ntests: [{name: n, steps: []}]",
        "callers: {a: {}}\ntests: [{name: n}]",
        "callers: [a]\ntests: 3",
        PASSING.replace("roles:", "role:"),
        PASSING.replace("[agent]", "agent"),
        PASSING[PASSING.index("tests") :],
        "policy: absent.yaml\n" + PASSING,
        "policy: 3\n" + PASSING,
        "policy: {version: 1}\n" + PASSING,
    ],
)
def test_a_faulty_file_never_passes(callgate, write, text):
    write("a.test.yaml", text)
    result = callgate("test", "a.test.yaml")
    assert result.exit_code == 1
    assert re.match(r"a.test.yaml:\d+:\d+: ", result.stdout)


def test_folders_are_searched_at_any_depth_less_hidden_names(callgate, write):
    write("a.test.yaml", PASSING)
    write("deep/er/b.test.yml", "policy: ../../policy.yaml\n" + PASSING.replace("\n", "\r\n"), "utf-16")
    write(".hidden/c.test.yaml", "broken")
    write(".d.test.yaml", "broken")
    result = callgate("test", ".", "a.test.yaml")
    assert (result.exit_code, result.output) == (0, "2 passed, 0 failed\n")


def test_no_tests_is_not_a_pass(callgate):
    result = callgate("test", ".")
    assert result.exit_code == 2
    assert "no tests found" in result.stderr


def test_a_shared_policys_problem_is_shown_once_and_other_files_run(callgate, write):
    write("bad/policy.yaml", Path("policy.yaml").read_text() + "sesion: {}\n")
    write("bad/a.test.yaml", PASSING)
    write("bad/b.test.yaml", PASSING)
    write("c.test.yaml", "policy: policy.yaml\n" + PASSING)
    result = callgate("test", ".")
    assert result.exit_code == 1
    assert result.stdout.count("policy.yaml:13:1") == 1
    assert result.stdout.endswith("1 passed, 0 failed; 1 problem, so 2 files did not run\n")


def test_each_test_gets_a_new_store_and_the_observer_sees_each_decision(write):
    steps = "[{call: read, times: 5, expect: ok}, {call: read, expect: repeat_limit}]"
    write("a.test.yaml", HEAD.removesuffix("\n") + f" &s {steps}\n  - {{name: again, steps: *s}}\n")
    stores, codes = ["memory://", "memory://"], []
    outcomes = run_suite(
        read_suite(Path("a.test.yaml")),
        new_store=stores.pop,
        observe=lambda step, decision: codes.append(decision.code),
    )
    assert [failure for _, failure in outcomes] == [None, None]
    assert stores == []
    assert codes == (["ok"] * 5 + ["repeat_limit"]) * 2


def test_a_policy_given_in_place_of_its_tests_is_one_problem(callgate):
    result = callgate("test", "policy.yaml")
    assert result.exit_code == 1
    assert "policy.yaml:3:1: this is a policy, not a test file" in result.stdout
    assert "1 problem," in result.stdout
