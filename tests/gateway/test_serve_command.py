"""The command line, and the life of a gateway on standard input."""

import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from callgate_plugins.gateway.command import serve
from callgate_plugins.gateway.serving.wire import LONGEST_LINE
from gateway.harness import LEDGER, SERVE, is_running, tool, write_gateway, write_policy
from support import eventually

needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CALLGATE_STORE", raising=False)
    monkeypatch.setattr("logging.config.dictConfig", lambda _: None)
    mine = {"id": "mine", "unless": {"caller.level": {"gt": 2}, "caller.tenant": {"eq": "a"}}, "then": "deny"}
    pay = tool("side_effecting", takes=["to", "until"])
    write_policy(tmp_path / "policy.yaml", pay=pay, whoami=tool(rules=[mine]))


def request(name, **arguments):
    params = {"name": name, "arguments": arguments, "_meta": MODERN}
    return json.dumps({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params}) + "\n"


def start(*command):
    options = ["--policy", "policy.yaml", "--role", "dev", "--tenant", "a", "--attr", "level=3"]
    return subprocess.Popen(
        [*SERVE, *options, "--audit", "audit.jsonl", "--", *command],
        env=os.environ | {"API_TOKEN": "t", "CALLGATE_STORE": "memory://"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        encoding="utf-8",
    )


def test_it_answers_then_ends_with_its_input_and_takes_its_child(tmp_path):
    gateway = start(*LEDGER)
    output, log = gateway.communicate("\ufeff\r\nsecret words\n" + request("whoami"), timeout=60)
    assert gateway.returncode == 0, log
    child = [json.loads(line) for line in output.splitlines()][-1]["result"]["structuredContent"]
    assert child["env"]["API_TOKEN"] == "t" and "CALLGATE_STORE" not in child["env"]
    assert not is_running(child["pid"])
    assert "extra" in log and "secret" not in log  # the drift report
    assert '"session":"stdio-' in (tmp_path / "audit.jsonl").read_text()


def test_lines_that_cannot_be_taken_as_sent_are_refused_under_their_ids(tmp_path):
    def pay(to, before=b"", after=b""):
        params = b'{"name":"pay","_meta":%s,"arguments":{"to":%s}}' % (json.dumps(MODERN).encode(), to)
        return b'{"jsonrpc":"2.0",%s"method":"tools/call","params":%s%s}\r\n' % (before, params, after)

    long = b'{"id":7,"a":"%s","id":8}' % (b"a" * (LONGEST_LINE + 100_000))
    lines = [
        pay(long, before=b'"id":1,'),
        pay(long, after=b', "id": "last"'),
        pay(b'"Jos\xe9"', before=b'"id":3,'),
        pay(b'{"a":"\xe9","id":9}'),
        b'{"jsonrpc":"2.0","id":5,"result":{"a":"\xe9"}}\n',
        pay(b'"first","to":123456789012345678901234567890', before=b'"id":6,'),
    ]
    with start(*LEDGER) as gateway:
        gateway.stdin.buffer.writelines(lines)
        gateway.stdin.flush()
        *refused, paid = [json.loads(gateway.stdout.readline()) for _ in lines]
        gateway.communicate(timeout=60)
    assert [reply["id"] for reply in refused] == [1, "last", 3, None, None]
    assert [reply["error"]["code"] for reply in refused] == [-32600] * 2 + [-32700] * 3
    assert paid["result"]["structuredContent"] == {"did": "pay"}
    assert (tmp_path / "ledger").read_text() == "123456789012345678901234567890\n"


@pytest.fixture(params=["SIGTERM", "SIGHUP"])
def stop(request):
    number = signal.Signals[request.param]
    earlier = signal.signal(number, signal.SIG_DFL)  # under nohup, the gateway would inherit "ignore"
    yield number
    signal.signal(number, earlier)


@needs_signals
def test_a_signal_lets_a_call_finish_while_input_is_open(tmp_path, stop):
    with start(*LEDGER) as gateway:
        print(request("pay", to="x", until="go"), file=gateway.stdin, flush=True)
        eventually((tmp_path / "ledger").exists)
        gateway.send_signal(stop)
        assert any("draining" in line for line in gateway.stderr)
        (tmp_path / "go").touch()
        assert json.loads(gateway.stdout.readline())["result"]["structuredContent"] == {"did": "pay"}
        assert gateway.wait(60) == 0


def test_a_call_that_outlasts_its_input_is_unknown():
    output, log = start(*LEDGER).communicate(request("pay", to="x", until="never"), timeout=60)
    assert json.loads(output)["result"]["_meta"]["callgate"] == {"code": "outcome_unknown"}, log


@needs_signals
def test_sigterm_while_a_server_is_still_starting(tmp_path):
    with start("sh", "-c", "echo $$ > new; mv new pid; exec cat 3>&1 > /dev/null") as gateway:
        eventually((tmp_path / "pid").exists)
        gateway.terminate()
        assert gateway.wait(60) == 0
        assert "not answered" not in gateway.stderr.read()
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_missing_program_is_told_without_a_traceback():
    gateway = start("./no-such-server")
    output, log = gateway.communicate(timeout=60)
    assert (gateway.returncode, output) == (2, "")
    assert "no-such-server" in log and "Traceback" not in log


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "give a gateway file"),
        ("nowhere.yaml", "does not exist"),
        ("--policy policy.yaml", "command after --"),
        ("--role dev gateway.yaml", "go with --policy"),
        ("--policy policy.yaml --attr level -- server", "NAME=VALUE"),
        ("--policy policy.yaml -- server", "pass --store"),
        ("gateway.yaml", "several workers need a shared store"),
    ],
)
def test_mistakes(tmp_path, words, said):
    write_gateway(tmp_path, store="memory://", mcp={"a": {"command": LEDGER}}, listen={"workers": 2})
    result = CliRunner().invoke(serve, words.split())
    assert result.exit_code == 2 and said in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("library", "words"), [("mcp", "--policy policy.yaml -- server"), ("httpx2", "gateway.yaml")]
)
def test_a_missing_library_names_the_extra(tmp_path, library, words):
    write_gateway(tmp_path, mcp={"a": {"command": LEDGER}})
    script = f"import sys; sys.modules[{library!r}] = None; from callgate.cli import main; main()"
    command = [sys.executable, "-c", script, "serve", *words.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "callgate[gateway]" in result.stderr
