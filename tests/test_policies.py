"""The ready policies: their own tests, the real servers that they describe, and long runs of real work."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from callgate import Call, Caller, Engine, ToolError
from callgate.cli import main
from servers import require_git_for_server
from support import code

POLICIES = Path(__file__).parents[1] / "policies"
FOLDERS = sorted(folder.name for folder in POLICIES.iterdir() if folder.is_dir())
CALLERS = {
    "git": Caller("dev", ["developer"]),
    "filesystem": Caller("dev", ["editor"]),
    "coding-agent": Caller("dev", ["developer"]),
}
DEVELOPER = CALLERS["coding-agent"]


def source(name):
    return yaml.safe_load((POLICIES / name / f"{name}.yaml").read_text(encoding="utf-8"))


def engine_for(name, clock=None):
    return closing(Engine.load(POLICIES / name, store="memory://", clock=clock))


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("command", ["check --strict", "test --fail-under 100"])
def test_every_policy_is_clean_and_fully_tested(folder, command):
    result = CliRunner().invoke(main, [*command.split(), str(POLICIES / folder)])
    assert result.exit_code == 0, result.output


def test_the_copies_of_each_list_agree():
    """Each policy has its own copy, so that its folder can be taken alone."""
    lists = {}
    for name in CALLERS:
        for key, value in source(name).items():
            if key.startswith("x-") and key != "x-arguments":
                assert lists.setdefault(key, value) == value, (name, key)
    assert "x-secret" in lists


SECRETS = [
    *[".env", ".ENV", "api/.env", "./.env", ".env/", ".env/.", ".env/x/..", ".env.", ".env ", ".env::$DATA"],
    *["prod.env", ".env~", ".env.local", ".Env.Production", ".env.example.bak", ".env.example/../.env.local"],
    *[
        ".git",
        ".git/config",
        ".GIT/hooks/pre-commit",
        "a/../.git/HEAD",
        ".git/.env.example",
        "a\\.git\\config",
    ],
    *["GIT~1/config", ".g\u200cit/config", "\ufeff.git/config", ".ssh/config", ".aws/credentials", ".npmrc"],
    *["id_ed25519", "tls/server.PEM", "server.\u212aey", "server.key.bak", "config/secrets.yml"],
]
ORDINARY = [
    *[
        ".gitignore",
        ".github/workflows/ci.yml",
        ".env.example",
        "src/environment.py",
        "src/env.ts",
        "keys.py",
    ],
    *["docs/my notes.md", "app/[id]/page.tsx", "größe.txt", "نامه\u200cها.txt", "src/credentials/store.py"],
]


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        ("git", "git_add", lambda path: {"repo_path": ".", "files": ["a.py", path]}),
        ("filesystem", "read_text_file", lambda path: {"path": path}),
        ("coding-agent", "read_file", lambda path: {"path": path}),
    ],
)
def test_secrets_are_refused_however_spelt_and_their_neighbours_are_not(name, tool, arguments):
    with engine_for(name) as engine:
        codes = {path: code(engine, tool, arguments(path), CALLERS[name]) for path in SECRETS + ORDINARY}
    assert codes == dict.fromkeys(SECRETS, "denied") | dict.fromkeys(ORDINARY, "ok")


def server(name, *arguments):
    search = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if program := shutil.which(f"mcp-server-{name}", path=search):
        return Client(StdioServerParameters(command=program, args=list(map(str, arguments))))
    missing = pytest.fail if os.environ.get("CALLGATE_REQUIRE_SERVERS") == "1" else pytest.skip
    return missing(f"mcp-server-{name} is not installed")


def outline(schema):
    """What a policy must not change: names, types, defaults and what is required."""
    kinds = schema.get("type") or [branch["type"] for branch in schema["anyOf"]]
    return {
        "types": {
            kind.replace("integer", "number") for kind in ([kinds] if isinstance(kinds, str) else kinds)
        },
        "default": schema.get("default") or None,
        "required": set(schema.get("required", ())),
        "properties": {name: outline(inner) for name, inner in schema.get("properties", {}).items()},
        "items": "items" in schema and outline(schema["items"]),
    }


def work_with(name, connection, calls):
    """Makes every call, compares the policy with the server's tools, and returns the answers."""

    async def work(engine):
        async with connection as client:
            tools, texts = (await client.list_tools()).tools, []
            for tool, arguments in calls:

                async def forward(tool=tool, **judged):
                    reply = await client.call_tool(tool, judged)
                    if reply.is_error:
                        raise ToolError(reply.content[0].text)
                    return reply.content[0].text

                result = await engine.arun(Call(tool, arguments, "chat"), CALLERS[name], forward)
                assert result.ok, (tool, result)
                texts.append(result.value)
            return tools, texts

    with engine_for(name) as engine:
        tools, texts = asyncio.run(work(engine))
    written = source(name)["tools"]
    assert {tool.name: outline(tool.input_schema) for tool in tools} == {
        tool: outline(entry["schema"]) for tool, entry in written.items()
    }
    assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == {
        tool for tool, entry in written.items() if "retry" in entry and "roles" in entry
    }
    return texts


def test_the_git_policy_fits_the_real_server(tmp_path):
    require_git_for_server()
    connection = server("git", "--repository", tmp_path)

    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], text=True)

    git("init", "--initial-branch=main")
    token = "ghp_" + "a" * 36

    def calls():
        for number in range(8):
            (tmp_path / "a.txt").write_text(f"{number % 2} {token}\n")
            yield "git_status", {}
            yield "git_add", {"files": ["."]}
            yield "git_commit", {"message": "wip"}
        yield "git_create_branch", {"branch_name": "fix/a", "base_branch": None}
        for branch in ["fix/a", "main"] * 2:
            yield "git_checkout", {"branch_name": branch}
        yield "git_branch", {"branch_type": "local", "contains": "HEAD"}
        yield "git_log", {"start_timestamp": "2 weeks ago"}
        yield "git_diff", {"target": "HEAD~1"}
        yield "git_show", {"revision": "HEAD:a.txt"}

    texts = work_with(
        "git", connection, ((tool, {"repo_path": str(tmp_path)} | rest) for tool, rest in calls())
    )
    assert git("log", "--format=%s").split() == ["wip"] * 8
    assert texts[-1] == "1 [redacted]\n"


def test_the_filesystem_policy_fits_the_real_server(tmp_path):
    file = {"path": str(tmp_path / "src" / "a.txt")}
    there_and_back = [
        ("write_file", file | {"content": "one"}),
        ("read_text_file", file),
        ("edit_file", file | {"edits": [{"oldText": "one", "newText": "two"}]}),
        ("read_text_file", file),
    ]
    calls = [("create_directory", {"path": "src"}), ("list_allowed_directories", {}), *there_and_back * 8]
    texts = work_with("filesystem", server("filesystem", tmp_path), calls)
    assert texts[3::2] == ["one", "two"] * 8


TEST = ("run_command", {"command": "pytest -q"})
READ = ("read_file", {"path": "src/app.py"})


def edit(old, new):
    return "edit_file", {"path": "src/app.py", "old_text": old, "new_text": new}


def cycles(count, chance):
    """Each call, and whether it fails. In 12 cycles of every 40 the tests stay red; in 8 no edit is new."""
    for cycle in range(count):
        phase = cycle % 40
        yield READ, False
        if chance.random() < 0.3:
            yield ("search", {"pattern": "def total"}), False
        if chance.random() < 0.25:
            yield edit("text that is not there", "x"), True
            yield READ, False
        if 20 <= phase < 28:
            yield edit(*(f"{side}{cycle // 40}" for side in ("ab" if cycle % 2 else "ba"))), False
        elif phase == 35:
            yield ("write_file", {"path": "src/app.py", "content": "as it began"}), False
        else:
            yield edit(f"v{cycle}", f"v{cycle + 1}"), False
        yield READ, False
        yield ("run_command", {"command": "make build"}), chance.random() < 0.2
        yield TEST, 16 <= phase < 28 or chance.random() < 0.5
        if cycle % 5 == 4:
            yield ("git_status", {}), False
            yield ("git_diff", {}), False
            yield ("git_add", {"path": "."}), False
            yield ("git_commit", {"message": "wip"}), False


def codes_of(traffic, clock, pace):
    with engine_for("coding-agent", clock) as engine:
        for (tool, arguments), fails in traffic:
            clock.now += pace
            yield code(engine, tool, arguments, DEVELOPER, raises=ToolError("failed") if fails else None)


PACES = pytest.mark.parametrize("pace", [0.01, 3, 120])  # seconds between calls


@PACES
@pytest.mark.parametrize("seed", range(3))
def test_200_cycles_of_work_meet_no_refusal(clock, pace, seed):
    codes = Counter(codes_of(cycles(200, random.Random(seed)), clock, pace))
    assert set(codes) == {"ok", "tool_error"}, codes
    assert codes.total() > 1200


@PACES
@pytest.mark.parametrize(
    "loop",
    [
        [(READ, False)],
        [(TEST, False)],
        [(READ, False), (TEST, False)],
        [(edit("a", "b"), False), (TEST, True), (edit("b", "a"), False), (TEST, True)],
        [(("write_file", {"path": "a.py", "content": "same"}), False), (TEST, True)],
    ],
    ids=["read", "test", "read and test", "to and fro", "same write"],
)
def test_a_loop_is_stopped(clock, pace, loop):
    codes = list(codes_of(loop * (26 if loop == [(READ, False)] else 13), clock, pace))
    assert {"repeat_limit", "duplicate_call"} & set(codes)


@pytest.mark.parametrize("pace", [0.01, 3, 50])
@pytest.mark.parametrize("call", [TEST, edit("a", "b")], ids=["test", "edit"])
def test_a_call_that_only_fails_is_stopped(clock, pace, call):
    assert list(codes_of([(call, True)] * 11, clock, pace)) == ["tool_error"] * 10 + ["repeat_limit"]
