"""`test`, `eval` and `replay` give a session id to calls that name none."""

import json

import pytest

POLICY = """\
version: 1
defaults: {roles: ["*"], retry: read_only, schema: {type: object}}
tools:
  verify: {}
  read: {rules: [{id: verified, unless: {session.called: {has: verify}}, then: deny}]}
  greet: {rules: [{id: first, when: {session.called: {has: verify}}, then: deny}]}
"""
TESTS = """\
policy: sessions.yaml
callers: {ann: {roles: []}}
tests:
  - name: one session
    steps:
      - {call: verify, expect: ok}
      - {call: read, expect: ok}
      - {call: read, session: other, expect: denied}
  - name: the next session
    steps:
      - {call: greet, expect: ok}
      - {call: greet, session: "", expect: denied}
"""


@pytest.fixture(autouse=True)
def _write_policy(write):
    write("sessions.yaml", POLICY)


def test_each_policy_test_has_its_own_session(callgate, write):
    write("a.test.yaml", TESTS)
    assert callgate("test", "a.test.yaml").output == "2 passed, 0 failed\n"


def test_eval_judges_the_first_call_of_a_session(callgate):
    assert [callgate("eval", "sessions.yaml", name).exit_code for name in ("greet", "read")] == [0, 1]


@pytest.mark.parametrize("fields", [{}, {"session": ""}, {"time": 5}])
@pytest.mark.parametrize("is_conversation", [False, True])
def test_replay_records_calls_that_have_no_session_id(callgate, write, fields, is_conversation):
    calls = [{"name": name, "arguments": {}, **fields} for name in ("greet", "verify", "read")]
    write("traffic.jsonl", "\n".join(map(json.dumps, [{"calls": calls}] if is_conversation else calls)))
    result = callgate("replay", "sessions.yaml", "traffic.jsonl")
    assert result.exit_code == 0
    assert "denied" not in result.output
