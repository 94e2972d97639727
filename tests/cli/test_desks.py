import json

import pytest

from support import code, play

POLICY = """
    tools:
      wire: {approvers: [manager], rules: [{id: ask, then: approve}]}
      pay: {retry: side_effecting}
"""
MANAGER = ["--by", "mia", "--role", "manager", "--tenant", "acme"]


@pytest.fixture
def engine(callgate, load, store_url, monkeypatch):
    if store_url == "memory://":
        store_url = "sqlite:///relative.db"
    monkeypatch.setenv("CALLGATE_STORE", store_url)
    return load(POLICY, store=None, clock=None)


def test_approvals_are_listed_and_decided(engine, callgate, tmp_path):
    odd = {"to": "\x1b[2J\u202e"}
    first, second = (play(engine, "wire", arguments).approval_id for arguments in (odd, {}))
    text = callgate("approvals", "list").output
    assert text.index(first) < text.index(second)
    assert text.isascii()
    assert "\x1b" not in text
    listed = json.loads(callgate("approvals", "list", "--format", "json", "--tenant", "acme").output)
    assert (listed[0]["arguments"], listed[0]["approvers"]) == (odd, [["manager"]])
    assert callgate("approvals", "list", "--tenant", "globex").output == "No approvals are pending.\n"

    refused = callgate("approvals", "approve", first, "--by", "bob", "--tenant", "acme")
    assert (refused.exit_code, refused.output) == (1, "Error: 'bob' is not an approver\n")
    assert callgate("approvals", "approve", first, *MANAGER, "--audit", "audit.jsonl").output == "Approved.\n"
    assert callgate("approvals", "deny", second, *MANAGER).exit_code == 0
    assert [code(engine, "wire", odd), code(engine, "wire")] == ["ok", "approval_denied"]
    assert json.loads((tmp_path / "audit.jsonl").read_text())["by"] == "mia"


@pytest.mark.parametrize(("flag", "then"), [("--happened", "duplicate_call"), ("--did-not-happen", "ok")])
def test_unknown_outcomes_are_listed_and_resolved(engine, callgate, flag, then):
    play(engine, "pay", {"n": 1}, raises=TimeoutError())
    (effect,) = json.loads(callgate("effects", "list", "--format", "json").output)
    assert (effect["tool"], effect["arguments"], effect["running"]) == ("pay", {"n": 1}, False)
    assert callgate("effects", "resolve", effect["id"]).exit_code == 2
    assert [callgate("effects", "resolve", effect["id"], flag).exit_code for _ in range(2)] == [0, 1]
    assert code(engine, "pay", {"n": 1}) == then


@pytest.mark.parametrize(
    ("url", "cause"),
    [("sqlite:///typo.db", "no store at"), ("memory://", "private"), ("mysql://u:secret@db", "URL is")],
)
def test_a_wrong_store_is_not_an_empty_one(callgate, tmp_path, url, cause):
    result = callgate("effects", "list", "--store", url)
    assert (result.exit_code, list(tmp_path.glob("*.db"))) == (2, [])
    assert cause in result.output
    assert "secret" not in result.output
