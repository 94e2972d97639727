import gzip
import json
import logging
import random
import re
import threading
from pathlib import Path

import pytest

from callgate import Call, ToolError, TransientError
from callgate.plugin import Paused
from support import ANN, BOB, MIA, ZED, eventually, play

POLICY = """
session: {max_calls: 400}
tools:
  read: {repeat: 1000}
  slow: {timeout: 20ms, retry: {class: read_only, attempts: 1}}
  soft: {fallback: none}
  frail: {breaker: {failures: 1, cooldown: 30s}}
  pay: {retry: side_effecting, approvers: [manager], rules: [{id: r, when: {args.n: {gt: 0}}, then: approve}]}
"""


@pytest.fixture
def engine(load, write):
    return load(POLICY, audit="log")


@pytest.fixture
def log(engine):
    def log():
        engine.close()
        return Path("log").read_bytes()

    return log


@pytest.fixture
def report(callgate, log):
    def report(*words, text=None):
        result = callgate("audit", "-", "--format", "json", *words, input=text or log())
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return report


@pytest.fixture
def taking(engine, monkeypatch):
    """Plays a call whose logged latency is the given number of milliseconds."""

    def taking(milliseconds, tool, number, raises=None):
        decision = engine.evaluate(Call(tool, {"n": number}), ANN)
        with monkeypatch.context() as patch:
            patch.setattr(
                "callgate.audit.log.perf_counter", lambda: decision._ticket.started + milliseconds / 1000
            )
            decision.fail(raises) if raises else decision.succeed()

    return taking


def repeats(found):
    return [(entry["repeat"], entry["repeat_of"]) for entry in found["entries"] if entry["repeat"]]


def test_each_call_has_one_final_code(engine, report):
    play(engine, "read")
    play(engine, "read", "{")
    play(engine, "read", raises=ToolError("no"))
    held = engine.evaluate(Call("read"), ANN)
    assert report()["tools"][0]["codes"] == {
        "ok": 1,
        "malformed_arguments": 1,
        "tool_error": 1,
        "no_outcome": 1,
    }
    assert held


def test_made_up_names_are_one_row_whatever_their_code(engine, report):
    for name in ["ghost"] * 4 + [f"ghost{n}" for n in range(400)] + ["read"]:
        play(engine, name)
    play(engine, "read", caller=BOB)
    assert {tool["tool"]: tool["codes"] for tool in report()["tools"]} == {
        "read": {"ok": 1, "session_limit": 1},
        None: {"unknown_tool": 399, "repeat_limit": 1, "session_limit": 4},
    }


@pytest.mark.parametrize(
    ("answers", "timeouts", "p99", "timeout", "why_not"),
    [
        (200, 0, 198, "600ms", None),
        (198, 2, 198, "600ms", None),
        (197, 3, None, None, "too many timeouts (3 of 200)"),
        (99, 0, 99, None, "too few samples (99 of 100)"),
    ],
)
@pytest.mark.parametrize("name", ["read", "soft"])
def test_the_suggested_timeout(taking, report, name, answers, timeouts, p99, timeout, why_not):
    for number in range(answers + timeouts):
        taking(number + 1, name, number, TimeoutError() if number >= answers else None)
    taking(0, name, -1, ConnectionError())
    [tool] = report()["tools"]
    assert tool["p50_ms"] == pytest.approx((answers + timeouts + 1) // 2, rel=0.01)
    assert tool["p99_ms"] == (p99 and pytest.approx(p99, rel=0.01))
    assert (tool["suggested_timeout"], tool["why_not"]) == (timeout, why_not)


def test_a_late_finish_replaces_its_timeout_in_any_order(engine, report, log):
    release = threading.Event()
    assert engine.run(Call("slow"), ANN, lambda: release.wait(20)).code == "timeout"
    release.set()
    eventually(lambda: b'"late"' in log())
    [tool] = report()["tools"]
    assert (tool["codes"], tool["late"], tool["samples"], tool["censored"]) == ({"timeout": 1}, 1, 1, 0)
    assert tool["p99_ms"] >= 19
    assert report(text=b"\n".join(reversed(log().splitlines())))["tools"] == [tool]


def test_the_timeline_tells_repeats_apart_in_any_order(engine, report, log, clock):
    for call_id in ("a", "b", "a", ""):
        clock.now += 1
        play(engine, "read", id=call_id, session="s")
    play(engine, "read", id="a", session="another")
    failures = [TransientError()]

    def flaky(n):
        if failures:
            raise failures.pop()

    clock.now += 1
    engine.run(Call("read", {"n": 1}, "s", id="c"), ANN, flaky)
    expected = [("model", 1), ("redelivery", 1), ("unclear", 1), ("retry", 5)]
    assert repeats(report("--session", "s")) == expected
    lines = log().splitlines()
    random.Random(1).shuffle(lines)
    assert repeats(report("--session", "s", text=b"\n".join(lines))) == expected


@pytest.mark.parametrize("ids", [[None] * 3, ["", "x", "b"], ["call_0"] * 3])
def test_empty_and_reused_ids_prove_nothing(engine, report, ids):
    for number, call_id in zip([1, 2, 1], ids, strict=True):
        play(engine, "read", {"n": number}, id=call_id)
    assert repeats(report("--session", "")) == [("unclear", 1)]


def test_an_approved_call_is_no_redelivery(engine, report):
    engine.approvals.approve(play(engine, "pay", {"n": 1}, id="a", session="s").approval_id, MIA)
    play(engine, "pay", {"n": 1}, id="a", session="s")
    found = report("--session", "s")
    assert repeats(found) == [("approval", 1)]
    assert (found["entries"][1]["call"], found["entries"][1]["by"]) == (1, "mia")


@pytest.mark.parametrize("session", ["s", None])
def test_a_breaker_turns_in_the_session_that_turned_it(engine, report, log, callgate, clock, session):
    play(engine, "frail", session=session, raises=ConnectionError())
    play(engine, "frail", session="bystander")
    clock.now += 31
    play(engine, "frail", {"n": 1}, session=session)
    logged = [event for event in map(json.loads, log().splitlines()) if "breaker" in event]
    assert [event["breaker"] for event in logged] == ["closed", "open", "open", "half_open", "closed"]
    assert len({event["circuit"] for event in logged}) == 1

    summary = report()
    assert summary["lines"] == {"events": 7, "blank": 0, "damaged": 0, "other": 0}
    assert summary["tools"][0]["codes"] == {"ok": 1, "circuit_open": 1, "tool_unavailable": 1}
    for text in (log(), b"\n".join(reversed(log().splitlines()))):
        found = report("--session", session or "", text=text)
        turns = [(entry["call"], entry["code"]) for entry in found["entries"] if entry["event"] == "breaker"]
        assert (found["caller"], turns) == ("ann", [(1, "open"), (2, "closed")])
    assert [entry["code"] for entry in report("--session", "bystander")["entries"]] == ["circuit_open"]
    assert re.search(
        r"#1 +frail .* breaker +open", callgate("audit", "log", "--session", session or "").output
    )


@pytest.mark.parametrize("resumed_as", ["a", "b", None])
def test_a_paused_call_is_no_sample_and_resuming_it_is_no_repeat(engine, report, resumed_as):
    play(engine, "read", id="a", raises=Paused())
    play(engine, "read", id=resumed_as)
    [tool] = report()["tools"]
    assert (tool["codes"], tool["samples"]) == ({"ok": 1, "paused": 1}, 1)
    assert repeats(report("--session", "")) == []
    play(engine, "read", id=resumed_as)
    assert repeats(report("--session", "")) == [("redelivery" if resumed_as else "unclear", 2)]


def test_an_approved_call_that_pauses_uses_its_approval_once(engine, report):
    engine.approvals.approve(play(engine, "pay", {"n": 1}, id="a").approval_id, MIA)
    assert play(engine, "pay", {"n": 1}, id="a", raises=Paused()).code == "paused"
    assert play(engine, "pay", {"n": 1}, id="a").code == "ok"
    assert repeats(report("--session", "")) == [("approval", 1)]


def test_an_ambiguous_session_asks_whose(engine, report, callgate):
    for caller in (ANN, BOB, ZED):
        play(engine, "read", caller=caller, session="s")
    assert report("--session", "s", "--tenant", "globex")["caller"] == "zed"
    assert len(report("--session", "s", "--caller", "bob")["entries"]) == 2
    for words, cause in [
        (["--session", "s"], "--tenant 'acme' --caller 'bob'"),
        (["--session", "t"], "no session 't'"),
        (["--tenant", "acme"], "need --session"),
    ]:
        result = callgate("audit", "log", *words)
        assert result.exit_code == 2
        assert cause in result.stderr


@pytest.mark.parametrize(
    ("change", "skipped"),
    [
        (lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n"), {}),
        (lambda log: log.rstrip(), {}),
        (lambda log: log.replace(b"\n", b"\r"), {}),
        (lambda log: log + log[:90], {"damaged": 1}),
        (lambda log: log[:90] + log, {"damaged": 1}),
        (lambda log: b"\n \r\n" + log, {"blank": 2}),
        (lambda log: log + b'GET /\n\xff\n[1]\n{"v":9,"event":"login"}\n{"event":[]}\n', {"other": 5}),
        (lambda log: b'{"a":' * 9999 + b"\n" + log, {"other": 1}),
        (lambda log: b"x" * (17 << 20) + b"\n" + log, {"damaged": 1}),
    ],
)
def test_untidy_logs_give_the_same_report(engine, report, log, change, skipped):
    play(engine, "read")
    clean = report()
    assert report(text=change(log())) == clean | {"lines": clean["lines"] | skipped}


@pytest.mark.parametrize("layout", ["%(asctime)s {%(name)s} %(message)s", "%(message)s [%(process)d]"])
def test_the_standard_logger_can_be_read(load, report, caplog, layout):
    with caplog.at_level(logging.INFO, "callgate.audit"):
        play(load(POLICY), "read")
    text = "\n".join(map(logging.Formatter(layout).format, caplog.records))
    assert report(text=text)["tools"][0]["codes"] == {"ok": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log + log.replace(b'"v":1', b'"v":2'), "format v2"),
        (lambda log: b"", "no audit events"),
        (gzip.compress, "uncompressed"),
    ],
)
def test_an_unreadable_log_says_why(engine, log, callgate, change, cause):
    play(engine, "read")
    result = callgate("audit", "-", input=change(log()))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_log_that_powershell_saved_reads_alike(engine, log, callgate):
    play(engine, "read")
    saved = callgate("audit", "-", input=log().decode().replace("\n", "\r\n").encode("utf-16"))
    assert (saved.exit_code, saved.output) == (0, callgate("audit", "-", input=log()).output)


@pytest.mark.parametrize("output", ["text", "json"])
def test_log_text_stays_text(engine, log, callgate, output):
    text = "\x1b[2J\x9b\u202e\r[red]\ud800"
    play(engine, text, id=text, session="s")
    shown = callgate("audit", "-", "--session", "s", "--format", output, input=log(), color=True).output
    assert "[red]" in shown
    assert shown.replace("\n", "").replace("\x1b[0m", "").isprintable()  # click ends each line with a reset
