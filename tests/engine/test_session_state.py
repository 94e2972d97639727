"""Session state that cannot be trusted or read, and the state that a replay leaves."""

import json
import logging

import pytest

from callgate import Call
from support import ANN, BOB, MIA, code, play, write_policy

POLICY = """
    tools:
      verify: {marks: [seen], remember: {customer: args.customer, blocked: "result[*].to"}}
      marked: {rules: [{id: r, when: {session.marks: {has: seen}}, then: deny}]}
      after: {rules: [{id: r, unless: {session.called: {has: verify}}, then: deny}]}
      before: {rules: [{id: r, when: {session.called: {has: verify}}, then: deny}]}
      same: {rules: [{id: r, unless: {args.customer: {same_as: session.customer}}, then: deny}]}
      first: {rules: [{id: r, when: {session.customer: {present: true}}, then: deny}]}
      only_first: {rules: [{id: r, unless: {not: {session.customer: {present: true}}}, then: deny}]}
      send: {rules: [{id: r, when: {args.to: {one_of: session.blocked}}, then: deny}]}
"""


@pytest.mark.parametrize("session", [None, ""])
@pytest.mark.parametrize("name", ["marked", "after", "before", "same", "first", "only_first", "send"])
def test_without_a_session_id_only_marks_are_known(load, session, name):
    engine = load(POLICY)
    arguments = {"customer": 1, "to": "eve"}
    assert engine.preview(Call(name, arguments, session), ANN).allowed == (name == "marked")
    play(engine, "verify", {"customer": 1}, session=session, returns=[])
    assert code(engine, name, arguments, session=session) == "denied"


def test_a_missing_session_id_is_logged_as_the_cause(load, tmp_path, caplog):
    engine = load(POLICY, audit=tmp_path / "log")
    with caplog.at_level(logging.WARNING, "callgate"):
        for session in (None, None, "s"):
            play(engine, "after", session=session)
    engine.close()
    assert [record.getMessage()[:33] for record in caplog.records] == ["after: the call has no session id"]
    events = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert ["no session id" in event.get("detail", "") for event in events] == [True, True, False]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ([], "ok"),
        ([{"to": "lee"}], "ok"),
        ([{"to": "lee"}, {}], "denied"),
        ([{"to": None}], "denied"),
        (["eve"], "denied"),
        ({"items": [{"to": "eve"}]}, "denied"),
        ("eve", "denied"),
        (None, "denied"),
        ([object()], "denied"),
    ],
)
def test_an_unreadable_item_makes_not_found_unknown(load, result, expected):
    engine = load(POLICY)
    play(engine, "verify", {"n": 1}, session="s", returns=[{"to": "kim"}])
    play(engine, "verify", {"n": 2}, session="s", returns=result)
    assert code(engine, "send", {"to": "eve"}, session="s") == expected


def test_a_success_with_no_result_is_unreadable(load):
    engine = load(POLICY)
    play(engine, "verify", {"n": 1}, session="s", returns=[])
    engine.evaluate(Call("verify", {"n": 2}, "s"), ANN).succeed()
    assert code(engine, "send", {"to": "eve"}, session="s") == "denied"


@pytest.mark.parametrize("output", ["{redact: [name, ids]}", "{patterns: [eve, '7']}", "{max_size: 64}"])
@pytest.mark.parametrize("key", ["idempotency: {key: [args.case]}", "repeat: 1"])
def test_a_replay_leaves_the_state_that_the_run_left(load, tmp_path, output, key):
    engine = load(
        f"""
        tools:
          open:
            retry: side_effecting
            {key}
            marks: [opened]
            remember: {{name: result.name, ids: "result.ids[*]", case: args.case}}
            output: {output}
          show: {{audit: {{show: [session.marks, session.called, session.name, session.ids, session.case]}}}}
        """,
        audit=tmp_path / "log",
    )
    first = engine.evaluate(Call("open", {"case": 1}, "first"), ANN)
    assert code(engine, "open", {"case": 1}, session="second") == "in_progress"
    shown_value = first.succeed({"padding": "x" * 70, "name": "eve", "ids": [7, 8]}).value
    assert play(engine, "open", {"case": 1}, session="second").value == shown_value
    for session in ("first", "second"):
        play(engine, "show", session=session)
    engine.close()
    events = map(json.loads, (tmp_path / "log").read_text().splitlines())
    expected = {"marks": ["opened"], "called": ["open"], "name": "eve", "ids": [7, 8], "case": 1}
    assert [event["shown"] for event in events if "shown" in event] == [
        {f"session.{name}": value for name, value in expected.items()}
    ] * 2


def build_wire_policy(*keys):
    tool = ", ".join(["retry: side_effecting, approvers: {roles: [manager], ttl: 1h}", *keys])
    return f"tools: {{wire: {{{tool}}}}}"


ASKS_OVER_5 = "rules: [{id: large, when: {args.n: {gt: 5}}, then: approve}]"


@pytest.mark.parametrize(
    "edited",
    [
        ASKS_OVER_5.replace("5", "50"),
        ASKS_OVER_5.replace("large", "renamed"),
        ASKS_OVER_5.replace("then:", "approvers: [finance], then:"),
        "rules: []",
    ],
)
def test_a_denial_outlasts_an_edit(load, tmp_path, clock, edited):
    engine = load(build_wire_policy(ASKS_OVER_5))
    approval_id = play(engine, "wire", {"n": 9}).approval_id
    engine.approvals.deny(approval_id, by=MIA)
    write_policy(tmp_path / "policy.yaml", build_wire_policy(edited))
    engine.reload()
    clock.now += 3599
    decision = engine.evaluate(Call("wire", {"n": 9}), ANN)
    assert (decision.code, decision.approval_id) == ("approval_denied", approval_id)
    assert [verdict.check for verdict in decision.verdicts if verdict.outcome == "fail"] == ["approval"]
    assert code(engine, "wire", {"n": 9}, BOB) != "approval_denied"
    clock.now += 1
    assert code(engine, "wire", {"n": 9}) != "approval_denied"


@pytest.mark.parametrize(
    "key", ["limits: [{max: 1, every: 1m, then: approve}]", "repeat: {max: 1, within: 1m, then: approve}"]
)
def test_a_denial_outlasts_the_window_that_asked(load, clock, key):
    engine = load(build_wire_policy(key, *["repeat: 9"] * key.startswith("limits")))
    play(engine, "wire")
    engine.approvals.deny(play(engine, "wire").approval_id, by=MIA)
    clock.now += 61
    assert [code(engine, "wire"), code(engine, "wire", {"other": 1})] == ["approval_denied", "ok"]


def test_a_denial_covers_other_spellings_of_the_call(load, clock):
    schema = "schema: {type: object, properties: {currency: {type: string, default: USD}}}"
    engine = load(build_wire_policy("repeat: 9", "limits: [{max: 1, every: 1m, then: approve}]", schema))
    play(engine, "wire")
    engine.approvals.deny(play(engine, "wire").approval_id, by=MIA)
    clock.now += 61
    assert [code(engine, "wire", {"currency": name}) for name in ("USD", "EUR")] == ["approval_denied", "ok"]
