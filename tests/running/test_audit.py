import json
import logging
import os
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import structlog

from callgate import Call, PolicyError, ToolError, TransientError
from support import ANN, MIA, ZED, eventually, play, write_policy

CANARY = "canary-7f3a"
POLICY = """
    tools:
      read:
        schema:
          properties:
            {text: {type: string}, n: {type: integer}, map: {type: object, additionalProperties: false}}
        rules: [{id: small, when: {args.n: {present: true, gt: 5}}, then: deny}]
      pay: {retry: side_effecting, timeout: 50ms, idempotency: {key: [args.text]}}
      wire: {approvers: [manager], rules: [{id: ask, then: approve}]}
      shown: {audit: {show: [args.n, result.id]}, rules: [{id: trial, then: deny, mode: shadow}]}
"""


def events(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_a_canary_reaches_no_log_and_no_refusal(load, run, backend, tmp_path, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    log = tmp_path / "audit.jsonl"
    for audit in (None, log):
        engine = load(POLICY, audit=audit, store="memory://")
        backend.release.clear()
        backend.script = [CANARY, *[TransientError(CANARY)] * 3, KeyError(CANARY), "resist"]
        backend.late = CANARY
        text = {"text": CANARY}
        results = [run(engine, tool, text) for tool in ("read", "read", "read", "pay", "pay", "wire", "nope")]
        for bad in ({"n": CANARY}, {CANARY: 1}, {"map": {CANARY: 1}}, {"n": 9, **text}, f'{{"{CANARY}'):
            results.append(run(engine, "read", bad))
        results.append(run(engine, "read", f'{{"{CANARY}": 1, "{CANARY}": 2}}'))
        backend.release.set()
        eventually(lambda engine=engine: not engine.effects.unknown())
        results.append(run(engine, "pay", {**text, "other": 1}))
        assert len({result.code for result in results}) == 9
        assert CANARY not in "".join(result.message for result in results)
    eventually(lambda: '"late":true' in log.read_text(encoding="utf-8"))
    assert "tool_unavailable" in caplog.text
    assert CANARY not in caplog.text + log.read_text(encoding="utf-8")
    assert capsys.readouterr() == ("", "")


def test_each_kind_of_event_is_written_with_its_fields(load, run, backend, tmp_path):
    log = tmp_path / "audit.jsonl"
    engine = load(POLICY, audit=log)
    backend.script = [TransientError()]
    run(engine, "read", {"n": 1}, session="s\n1", id="c1")
    run(engine, "read", {"n": 9})
    engine.approvals.approve(run(engine, "wire").approval_id, by=MIA)
    engine.reload()
    write_policy(tmp_path / "policy.yaml", "tools: {}")
    with pytest.raises(PolicyError):
        engine.reload()
    engine.close()
    found = events(log)
    assert [(e["event"], e["code"], e.get("attempt"), e.get("rule")) for e in found] == [
        ("decision", "ok", 0, None),
        ("retry", "tool_unavailable", 1, None),
        ("outcome", "ok", 2, None),
        ("decision", "denied", 0, "small"),
        ("decision", "approval_required", 0, "ask"),
        ("approval", "approved", None, None),
        ("reload", "ok", None, None),
        ("reload", "invalid_policy", None, None),
    ]
    expected = {"tenant": "acme", "caller": "ann", "session": "s\n1", "tool": "read", "call_id": "c1"}
    assert (
        found[1].items() >= (expected | {"error": "TransientError", "policy": engine.policy.digest}).items()
    )
    assert found[1]["time"] == "2027-01-15T08:00:00+00:00"
    assert "conftest.py:" in found[1]["error_at"]
    assert found[2]["latency_ms"] > 0
    assert os.name == "nt" or log.stat().st_mode & 0o077 == 0


def test_the_digest_is_keyed_and_tells_identical_calls(load, monkeypatch):
    def digests():
        capture = structlog.testing.CapturingLogger()
        engine = load(POLICY, audit=capture, store="memory://")
        for arguments, caller in [
            ('{"n": 1}', ANN),
            ('{"n":1.0}', ANN),
            ('{"n": 2}', ANN),
            ('{"n": 1}', ZED),
        ]:
            play(engine, "read", arguments, caller)
        return [call.kwargs["args_digest"] for call in capture.calls if call.args == ("decision",)]

    first, same, other, other_tenant = digests()
    assert first == same
    assert len({first, other, other_tenant, digests()[0]}) == 4
    monkeypatch.setenv("CALLGATE_AUDIT_KEY", "shared")
    assert digests() == digests()


def test_only_chosen_values_are_shown_and_shadow_verdicts_are_logged(load, tmp_path):
    log = tmp_path / "audit.jsonl"
    engine = load(POLICY, audit=log)
    play(engine, "shown", {"n": 3, "text": CANARY}, returns={"id": 7, "text": CANARY})
    play(engine, "\ud800" * 999)
    decision, outcome, odd = eventually(lambda: events(log)[2:] and events(log))
    assert (decision["shown"], outcome["shown"]) == ({"args.n": 3}, {"result.id": 7})
    assert [(s["check"], s["detail"]) for s in decision["shadow"]] == [("rule trial", "would deny")]
    assert len(odd["tool"]) == 200


def test_shown_paths_read_as_they_do_in_a_rule(load, tmp_path):
    engine = load(
        """
        roles: {agent: {includes: [reader]}, reader: {}}
        tools:
          a: {marks: [seen], remember: {n: args.n}}
          b: {audit: {show: [session.marks, session.called, session.n, caller.roles]}}
        """,
        audit=tmp_path / "log",
    )
    play(engine, "a", {"n": 1}, session="s")
    play(engine, "b", session="s")
    engine.close()
    assert events(tmp_path / "log")[2]["shown"] == {
        "session.marks": ["seen"],
        "session.called": ["a"],
        "session.n": 1,
        "caller.roles": ["agent", "reader"],
    }


def test_a_log_that_cannot_be_written_fails_the_load_or_catches_up(load, tmp_path):
    folder = tmp_path / "logs"
    with pytest.raises(FileNotFoundError):
        load(POLICY, audit=folder / "audit.jsonl")
    folder.mkdir()
    engine = load(POLICY, audit=folder / "audit.jsonl")
    folder.rename(tmp_path / "away")
    assert play(engine, "read").ok
    engine.close()
    folder.mkdir()
    eventually(lambda: [path for path in folder.iterdir() if b'"outcome"' in path.read_bytes()])


OUTPUT = r"""
    tools:
      pay:
        retry: side_effecting
        idempotency: {key: [args.n]}
        output: {redact: [token], patterns: ['\d{16}', '\d{4}-end'], max_size: 200}
"""


class Hostile:
    def __getattr__(self, name):
        raise KeyError(name)


@dataclass
class Account:
    Token: str
    card: int


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"a": [{"token": {"x": 1}, "n": 1}]}, {"a": [{"token": "[redacted]", "n": 1}]}),
        (Account("t", 4000_0000_0000_0002), {"Token": "[redacted]", "card": "[redacted]"}),
        ("é 4000000000000002-end é", "é [redacted] é"),
        ('{"token": "t"}', '{"token": "[redacted]"}'),
        ('[{"a": {"token": "t"}, "a": 1}]', '[{"a": {"token": "[redacted]"}, "a": 1}]'),
        ("x" * 160 + "4000000000000002" + "é" * 99, "x" * 160 + "[redact [cut: the result was too long]"),
        ({"row": namedtuple("Row", "token n")("t", 1)}, {"row": {"token": "[redacted]", "n": 1}}),
        (b'{"token": "t", "n": NaN}', '{"token": "[redacted]", "n": NaN}'),
        (object(), None),
        (Hostile(), None),
    ],
    ids=range(10),
)
def test_output_is_redacted_before_it_is_returned_or_stored(load, value, shown):
    engine = load(OUTPUT)
    first, again = (play(engine, "pay", {"n": 1}, returns=value) for _ in range(2))
    assert (first.code, first.value, again.value) == ("ok", shown, shown)


def test_a_tool_errors_text_is_redacted_too(load):
    result = play(load(OUTPUT), "pay", {"n": 1}, raises=ToolError("Card 4000000000000002 is frozen."))
    assert result.message == "Card [redacted] is frozen."


@pytest.mark.parametrize("text", ["\\" * 100_000, "\\" + "u005c" * 20], ids=range(2))
def test_a_tool_errors_text_that_cannot_be_redacted_is_withheld(load, text):
    engine = load(OUTPUT)
    result = play(engine, "pay", {"n": 1}, raises=ToolError(text))
    assert (result.code, result.message) == ("tool_error", "pay failed.")
    assert play(engine, "pay", {"n": 1}).code == "ok"


def test_a_standard_logger_is_a_target_and_true_is_not(load, caplog):
    caplog.set_level(logging.INFO, "shop")
    play(load(POLICY, audit=logging.getLogger("shop")), "read")
    assert [json.loads(line)["event"] for line in caplog.messages] == ["decision", "outcome"]
    with pytest.raises(TypeError, match="audit takes a path"):
        load(POLICY, audit=True)


@pytest.mark.parametrize("breaks", ["entering", "leaving"])
def test_a_broken_observer_fails_no_call(load, caplog, breaks):
    class Broken:
        def event(self, name, fields):
            pass

        @contextmanager
        def running(self, run_id):
            if breaks == "leaving":
                yield
            raise OSError

    engine = load(POLICY)
    engine.observe(Broken())
    assert engine.run(Call("read"), ANN, lambda: 7).value == 7
    with engine.evaluate(Call("read"), ANN) as decision:
        pass
    assert decision.result.ok
    assert caplog.messages == ["an audit event was lost: OSError"] * 2


@pytest.mark.parametrize("outcome", ["done", TimeoutError()])
def test_a_side_effects_events_are_in_the_file_before_its_result_is_returned(load, run, tmp_path, outcome):
    engine = load("tools: {pay: {retry: side_effecting}}", audit=tmp_path / "log")
    events_at_start = []

    def pay():
        events_at_start.extend(event["event"] for event in events(tmp_path / "log"))
        if isinstance(outcome, Exception):
            raise outcome

    run(engine, "pay", handler=pay)
    assert events_at_start == ["decision"]
    assert [event["event"] for event in events(tmp_path / "log")] == ["decision", "outcome"]
