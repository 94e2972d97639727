"""The official client, through the one-liner, to the real git and filesystem servers."""

import asyncio
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from gateway.harness import ERAS, SERVE, code, tool, write_policy
from servers import program, require_git_for_server


def in_front_of(command, policy, era):
    words = ["--policy", policy, "--role", "dev", "--store", "memory://", "--", *command]
    return Client(StdioServerParameters(command=SERVE[0], args=[*SERVE[1:], *map(str, words)]), mode=era)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("era", ERAS)
def test_git(tmp_path, era):
    require_git_for_server()
    repo = tmp_path / "repo"

    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, "-C", repo, *words], text=True)

    repo.mkdir()
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "first")
    (repo / "staged").write_text("x")
    git("add", "staged")
    only_agent = {"id": "prefix", "unless": {"args.branch_name": {"starts_with": "agent/"}}, "then": "deny"}
    policy = write_policy(
        tmp_path / "policy.yaml",
        git_log=tool(takes=["repo_path"]),
        git_create_branch=tool("side_effecting", takes=["repo_path", "branch_name"], rules=[only_agent]),
        git_commit=tool("side_effecting", takes=["repo_path", "message"], roles=["lead"]),
    )

    async def session():
        async with in_front_of([program("mcp-server-git"), "-r", repo], policy, era) as client:

            async def call(name, **arguments):
                return await client.call_tool(name, {"repo_path": str(repo), **arguments})

            assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[era]
            assert [t.name for t in (await client.list_tools()).tools] == ["git_log", "git_create_branch"]
            assert "first" in (await call("git_log")).content[0].text
            before = contents(repo)
            assert code(await call("git_reset")) == "unknown_tool"
            assert code(await call("git_commit", message="no")) == "forbidden"
            assert code(await call("git_create_branch", branch_name="release")) == "denied"
            assert code(await call("git_create_branch", branch_name="agent/a", x=1)) == "invalid_arguments"
            assert contents(repo) == before
            assert code(await call("git_create_branch", branch_name="agent/a")) == "ok"
            assert code(await call("git_create_branch", branch_name="agent/a")) == "duplicate_call"

    asyncio.run(session())
    assert "agent/a" in git("branch")


@pytest.mark.parametrize("era", ERAS)
def test_filesystem(tmp_path, era):
    disk = tmp_path / "disk"
    (disk / "out").mkdir(parents=True)
    (disk / "keep").write_text("précieux", encoding="utf-8")
    only_out = {"id": "out", "unless": {"args.path": {"under": [str(disk / "out")]}}, "then": "deny"}
    policy = write_policy(
        tmp_path / "policy.yaml",
        read_text_file=tool(takes=["path"]),
        write_file=tool("idempotent", takes=["path", "content"], rules=[only_out]),
    )

    async def session():
        async with in_front_of([program("mcp-server-filesystem"), disk], policy, era) as client:
            read, _ = (await client.list_tools()).tools
            assert (
                read.description and read.output_schema and list(read.input_schema["properties"]) == ["path"]
            )
            reply = await client.call_tool("read_text_file", {"path": f"{disk}/keep"})
            assert reply.structured_content == {"content": "précieux"}
            before = contents(disk)
            for path in ("keep", "out/../keep", "new"):
                reply = await client.call_tool("write_file", {"path": f"{disk}/{path}", "content": "x"})
                assert reply.is_error and code(reply) == "denied"
            move = {"source": f"{disk}/keep", "destination": f"{disk}/out/keep"}
            assert code(await client.call_tool("move_file", move)) == "unknown_tool"
            assert contents(disk) == before
            assert (
                code(await client.call_tool("write_file", {"path": f"{disk}/out/a", "content": "x"})) == "ok"
            )

    asyncio.run(session())
    assert (disk / "out" / "a").read_text() == "x"
