import gc
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from callgate.cli import main
from callgate.policy.loader import load_policy
from callgate.review.replay import file, player
from callgate.review.replay.report import replay
from callgate.review.replay.traffic import Traffic
from support import write_policy

POLICY = """\
tools:
  read: {repeat: 2}
  login: {remember: {user: result.user}}
  mine: {rules: [{id: own, unless: {args.user: {same_as: session.user}}, then: deny}]}
  mail: {rules: [{id: tainted, when: {session.marks: {has: web}}, then: deny}]}
  pay:
    retry: side_effecting
    limits: [{max: 100, sum: args.n, every: 1h, per: tenant}]
    rules:
      - {id: big, when: {args.n: {gt: 70}}, then: approve}
      - {id: trial, when: {args.n: {eq: 13}}, then: deny, mode: shadow}
"""


def call(name, arguments=None, **fields):
    return {"name": name, "arguments": arguments or {}, **fields}


def pay(n, **fields):
    return call("pay", {"n": n}, **fields)


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_policy(Path("p.yaml"), POLICY)

    def run(traffic, *options):
        Path("t.jsonl").write_bytes(traffic.encode() if isinstance(traffic, str) else traffic)
        return CliRunner().invoke(main, ["replay", "p.yaml", "t.jsonl", *options], catch_exceptions=False)

    return run


@pytest.fixture
def codes(run):
    def codes(*records, options=()):
        result = run(lines(*records), "--format", "json", *options)
        assert result.stderr == ""
        found = json.loads(result.stdout)["codes"]
        assert result.exit_code == (0 if list(found) == ["ok"] else 1)
        return found

    return codes


def test_loops_are_counted_in_each_session(codes):
    assert codes(*[call("read", session=s) for s in "ababa"]) == {"ok": 4, "repeat_limit": 1}
    assert codes(*[{"calls": [call("read")] * 2}] * 3) == {"ok": 6}


@pytest.mark.parametrize(
    "times",
    [
        (1_800_000_000, 1_800_000_060, 1_800_003_700),
        (1_800_000_000_000, 1_800_000_060_000, 1_800_003_700_000),
        ("2027-01-01T00:00:00Z", "2027-01-01T02:01:00+02:00", "2027-01-01 01:02:00"),
    ],
)
def test_budgets_span_sessions_and_follow_recorded_time(codes, times):
    assert codes(*[pay(60, time=t, session=str(t)) for t in times]) == {"ok": 2, "budget_exhausted": 1}


def test_tenants_share_no_budget(codes):
    assert codes(pay(60, time=1, tenant="a"), pay(60, time=2, caller={"tenant": "b"})) == {"ok": 2}


def test_a_failed_side_effect_may_be_tried_again(codes):
    assert codes(pay(1, error="declined"), pay(1), pay(1)) == {"ok": 2, "duplicate_call": 1}


def test_an_approved_call_spends_its_budget(codes):
    assert codes(pay(80), pay(30)) == {"approval_required": 1, "budget_exhausted": 1}


def test_marks_and_keys_reach_the_engine(codes):
    assert codes(call("mail"), call("read", marks=["web"]), call("mail")) == {"ok": 2, "denied": 1}
    assert codes(*[pay(n, idempotency_key="k") for n in (1, 2)]) == {"ok": 1, "idempotency_conflict": 1}


def test_recorded_roles_outrank_the_option(codes):
    records = [call("read", caller={"id": "a", "roles": []}), call("read")]
    assert codes(*records, options=["--role", "agent"]) == {"forbidden": 1, "ok": 1}
    assert codes({"name": "read", "role": "guest"}, {"tool": "read", "role": "guest"}) == {"forbidden": 2}


@pytest.mark.parametrize(
    "record",
    [
        {"tool": "pay", "args": {"n": 80}, "role": "agent", "output": ["done"]},
        {"name": "pay", "arguments": '{"n": 80}'},
        {"type": "tool_use", "name": "pay", "input": {"n": 80}},
        {"type": "function", "function": {"name": "pay", "arguments": '{"n": 80}'}},
        {"tool": {"name": "pay"}, "calls": [{"arguments": {"n": 80}}]},
        [pay(80)],
        {"choices": [{"message": {"tool_calls": [{"function": pay(80)}]}}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "pay", "args": {"n": 80}}}]}}]},
        {
            "output": {
                "message": {
                    "role": "assistant",
                    "content": [{"toolUse": {"name": "pay", "input": {"n": 80}}}],
                }
            }
        },
        {"output": [{"type": "function_call", "call_id": "1", **pay(80)}]},
    ],
)
def test_shapes_of_a_call(codes, record):
    assert codes(record) == {"approval_required": 1}


def chat(name, arguments, result):
    use = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    reply = {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)}
    return [{"role": "assistant", "tool_calls": [use]}, reply]


def responses(name, arguments, result):
    use = {"type": "function_call", "call_id": "1", "name": name, "arguments": json.dumps(arguments)}
    return [use, {"type": "function_call_output", "call_id": "1", "output": json.dumps(result)}]


def anthropic(name, arguments, result):
    use = {"type": "tool_use", "id": "1", "name": name, "input": arguments}
    reply = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [{"type": "text", "text": json.dumps(result)}],
    }
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [reply]}]


def gemini(name, arguments, result):
    use, reply = {"name": name, "args": arguments}, {"name": name, "response": {"output": result}}
    return [{"role": "model", "parts": [{"functionCall": use}]}, {"parts": [{"functionResponse": reply}]}]


def bedrock(name, arguments, result):
    use = {"toolUse": {"toolUseId": "1", "name": name, "input": arguments}}
    reply = {"toolResult": {"toolUseId": "1", "content": [{"json": result}]}}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [reply]}]


@pytest.mark.parametrize("turn", [chat, responses, anthropic, gemini, bedrock])
def test_transcripts_pair_calls_with_results_though_ids_repeat(codes, turn):
    messages = [
        {"role": "user", "content": "Hello"},
        *turn("read", {}, {"user": "eve"}),
        *turn("login", {}, {"user": "kim"}),
        *turn("mine", {"user": "kim"}, {}),
        *turn("mine", {"user": "kim"}, {}),
        *turn("mine", {"user": "eve"}, {}),
    ]
    assert codes(messages) == codes({"messages": messages}) == codes(*messages) == {"ok": 4, "denied": 1}


def test_messages_keep_their_sessions_apart(codes):
    assert codes(*[m | {"session_id": s} for s in "ab" for m in chat("pay", {"n": 1}, {})]) == {"ok": 2}


def test_calls_beyond_a_policy_are_never_reported_as_fine(run):
    items = [{"type": "web_search_call"}, {"type": "custom_tool_call", "name": "read", "input": "x"}]
    report = json.loads(run(lines({"output": items}), "--format", "json").stdout)
    assert report["codes"] == {"cannot_judge": 1}
    assert "1 call ran at the provider" in report["notes"][0]


def test_shadow_rules_are_listed_and_fail_nothing(run):
    result = run(lines(pay(13)))
    assert result.exit_code == 0
    assert re.search(r"In shadow mode\n +1  pay: .* by trial \(p.yaml:13\)", result.stdout)


@pytest.mark.parametrize(
    ("old_rule", "direction"),
    [
        ("{gt: 70}}, then: deny", "wider"),
        ("{gt: 90}}, then: approve", "narrower"),
        ("{gt: 71}}, then: approve", None),
    ],
)
def test_against_reports_changes_and_fails_only_on_request(run, old_rule, direction):
    write_policy(Path("old.yaml"), POLICY.replace("{gt: 70}}, then: approve", old_rule))
    traffic = lines(call("nope"), pay(80))
    result = run(traffic, "--against", "old.yaml", "--format", "json")
    changes = [(c["direction"], c["examples"]) for c in json.loads(result.stdout)["changes"]]
    assert (result.exit_code, changes) == (0, [(direction, [{"line": 2, "call": 1}])] if direction else [])
    for wanted in ("wider", "narrower", "change"):
        caught = direction is not None and wanted in (direction, "change")
        assert run(traffic, "--against", "old.yaml", "--fail-on", wanted).exit_code == caught


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps([json.loads(line) for line in text.split("\n")[:-1]], indent=2),
    ],
)
def test_files_as_people_save_them(run, save):
    result = run(save(lines(*[call("read", {"city": "Zürich\u2028"})] * 3)), "--format", "json")
    assert json.loads(result.stdout)["codes"] == {"ok": 2, "repeat_limit": 1}


def test_standard_input(run):
    result = CliRunner().invoke(main, ["replay", "p.yaml", "-"], input=lines(call("read")))
    assert (result.exit_code, result.stdout[:7]) == (0, "1 call,")


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"name": "read', "not JSON"),
        (b'{"name": "read",', "not JSON"),
        (b'{"name": "r\xe9ad"}', "not UTF-8"),
        pytest.param(b"[" * 200_000 + b"]", "nested too deeply", id="deep"),
        (b"7", "must be a JSON object"),
        (b'{"what": 1}', "no call, conversation or transcript"),
        (b'{"calls": [7]}', "call 1: a call must be"),
        (b'{"name": "read", "time": "noon"}', "`time` must be"),
        (b'{"name": "read", "roles": "agent"}', "`roles` (a list"),
        (b'{"name": "read", "marks": "web"}', "`marks` must be"),
        (b'{"tool": "read", "args_digest": "0"}', "audit event"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_judged(run, bad, cause, first):
    good = lines(call("read")).encode()
    result = run(bad + b"\n" + good * 2 if first else good + bad + b"\n" + good)
    assert (result.exit_code, result.stdout[:8]) == (2, "2 calls,")
    assert result.stderr.startswith(f"t.jsonl:{1 if first else 2}: ")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("traffic", "options", "cause"),
    [
        ("", [], "no tool calls"),
        ("x\n" * 500, [], "stopped after 100"),
        (gzip.compress(lines(call("read")).encode(), mtime=0)[:-9], [], "damaged or cut short"),
        (lines(call("read" * 99)), [], "line 1 is over 200"),
        (lines(call("read")), ["--fail-on", "change"], "needs --against"),
    ],
    ids=["empty", "junk", "cut", "long", "usage"],
)
def test_could_not_run(run, monkeypatch, traffic, options, cause):
    monkeypatch.setattr(file, "LONGEST", 200)
    result = run(traffic, *options)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_output_holds_no_values_and_no_terminal_codes(run):
    output = run(lines(call("mine", {"user": "s3cret"}), call("\x1b[2Jx")) + '{"s3cret\n').output
    assert "mine: denied by own" in output
    assert "s3cret" not in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    "record",
    [
        lambda n: {"calls": [pay(1)]},
        lambda n: pay(1, session=n),
        lambda n: pay(1, session=n, time=n * 86400),
    ],
)
def test_memory_is_flat(run, monkeypatch, record):
    monkeypatch.setattr(player, "MOST_OPEN", 50)
    policy = load_policy("p.yaml")

    source = io.BufferedReader(io.BytesIO(lines(*map(record, range(1500))).encode()))
    held = []

    def watched():
        for recorded in Traffic(source):
            if recorded.line in (300, 1500):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            yield recorded

    tracemalloc.start()
    try:
        assert replay(watched(), policy).codes == {"ok": 1500}
    finally:
        tracemalloc.stop()
    assert held[1] < held[0] + 100_000


def test_a_terminal_shows_progress(run):
    pty = pytest.importorskip("pty")
    report = run(lines(call("read"))).stdout
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "callgate", "replay", "p.yaml", "t.jsonl"]
    env, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env, text=True) as process:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as stream, suppress(OSError):  # Linux ends with an error
            while chunk := stream.read(4096):
                shown += chunk
        assert process.communicate()[0] == report
    assert b"Replaying" in shown


def test_a_real_runaway_loop_is_cut_off(run, public_data):
    definitions = json.loads((public_data / "tau-tools.json").read_bytes())["tau2-telecom"]
    tools = {d["function"]["name"]: {"schema": d["function"]["parameters"]} for d in definitions}
    write_policy(Path("p.yaml"), f"tools: {json.dumps(tools)}")
    with gzip.open(public_data / "tau.jsonl.gz") as stream:
        records = [record for record in map(json.loads, stream) if record["domain"] == "tau2-telecom"]
    report = json.loads(run(lines(*records), "--format", "json").stdout)
    assert report["calls"] == sum(len(record["calls"]) for record in records)
    assert set(report["codes"]) == {"ok", "repeat_limit"}
    assert len(records[report["refusals"][0]["examples"][0]["line"] - 1]["calls"]) > 50
