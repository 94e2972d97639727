"""The review commands, in this process, so that starting Python does not hide how they grow."""

import json
from collections.abc import Iterator
from typing import Any

from click.testing import CliRunner
from workload import SCHEMA

from callgate.cli import main
from growth.cases import Case, Work, order, policy_file, saved, tool, unique


def output(*arguments: str) -> str:
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    if result.exit_code:
        raise SystemExit(f"callgate {arguments[0]} failed: {result.output[:1000]}")
    return result.stdout


def schema(number: int) -> dict[str, Any]:
    """No two are alike, so that no tool shares another's work."""
    return SCHEMA | {"properties": SCHEMA["properties"] | {f"option_{number}": {"type": "boolean"}}}


def ruled_tools(number: int, above: int = 500) -> dict[str, Any]:
    return {
        f"tool_{n}": tool(
            schema=schema(n),
            rules=[{"id": "large", "when": {"args.amount": {"gt": above + n}}, "then": "deny"}],
        )
        for n in range(number)
    }


def check(number: int) -> Work:
    policy = policy_file(ruled_tools(number))
    return lambda: f"{number} tools" in output("check", policy).replace(",", "")


def show(number: int) -> Work:
    policy = policy_file(ruled_tools(number))
    return lambda: output("show", policy).count("tool_") >= number


def diff(number: int) -> Work:
    old, new = policy_file(ruled_tools(number)), policy_file(ruled_tools(number, above=600))

    def work() -> bool:
        changes = json.loads(output("diff", old, new, "--format", "json"))["changes"]
        return [change["direction"] for change in changes] == ["wider"] * number

    return work


def test(number: int) -> Work:
    fates = [(5, "ok"), (900, "denied")]
    steps = [{"call": "tool_0", "args": order(amount=amount), "expect": code} for amount, code in fates]
    suite = {
        "policy": policy_file(ruled_tools(10)),
        "callers": {"sam": {"roles": ["support"]}},
        "tests": [{"name": unique(), "steps": steps} for _ in range(number)],
    }
    path = saved(json.dumps(suite, indent=1), ".test.yaml")
    return lambda: f"{number} passed" in output("test", path).replace(",", "")


def replay(number: int) -> Work:
    calls = [
        {"session": f"s{n // 10}", "name": f"tool_{n % 10}", "arguments": order()} for n in range(number)
    ]
    traffic = saved("\n".join(map(json.dumps, calls)), ".jsonl")
    arguments = ("replay", policy_file(ruled_tools(10)), traffic, "--role", "support", "--format", "json")
    return lambda: json.loads(output(*arguments))["codes"] == {"ok": number}


def init(number: int) -> Work:
    source = saved(json.dumps([{"name": f"t{n}", "inputSchema": schema(n)} for n in range(number)]), ".json")
    return lambda: f"{number} tools" in output("init", "--from", source, "--out", unique()).replace(",", "")


def cases() -> Iterator[Case]:
    yield Case("`check`, {} tools with rules", 100, check)
    yield Case("`show`, {} tools with rules", 100, show)
    yield Case("`diff`, {} changed rules", 20, diff)
    yield Case("`test`, {} tests", 100, test)
    yield Case("`replay`, {} calls", 1000, replay)
    yield Case("`init`, {} tools", 100, init)
