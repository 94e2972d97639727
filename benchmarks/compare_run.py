"""A call through a handler that does nothing, with its timeout armed: 100 tools."""

import tempfile
import time
from pathlib import Path
from typing import Any

import orjson
from contenders import CALLERS, PRINCIPALS, Tools, callgate_policy, edictum_guard, load_engine
from edictum import EdictumDenied
from edictum.audit import FileAuditSink
from timing import Judge, print_table, race
from workload import make_tools, requests

from callgate import Call


async def nothing(**arguments: Any) -> None:
    pass


def callgate_arun(tools: Tools, audit: Path | None) -> Judge:
    engine = load_engine(callgate_policy(tools), audit=audit)

    async def judge(tool: str, text: str, user: str, session: str) -> bool:
        return (await engine.arun(Call(tool, text, session), CALLERS[user], nothing)).ok

    return judge


def callgate_run(tools: Tools, audit: Path | None, inline: bool) -> Judge:
    engine = load_engine(callgate_policy(tools), audit=audit)

    def judge(tool: str, text: str, user: str, session: str) -> bool:
        return engine.run(Call(tool, text, session), CALLERS[user], lambda **_: None, inline=inline).ok

    return judge


def edictum_run(tools: Tools, audit: Path | None) -> Judge:
    guard = edictum_guard(tools, audit_sink=audit and FileAuditSink(audit))

    async def judge(tool: str, text: str, user: str, session: str) -> bool:
        try:
            await guard.run(tool, orjson.loads(text), nothing, session_id=session, principal=PRINCIPALS[user])
        except EdictumDenied:
            return False
        return True

    return judge


def measure() -> dict[str, dict[str, float]]:
    tools, columns = make_tools(100), {}
    with tempfile.TemporaryDirectory() as folder:
        for title, is_audited in (("no audit log", False), ("an audit file", True)):
            files = [Path(folder, f"{number}.jsonl") if is_audited else None for number in range(4)]
            judges = {
                "callgate arun": callgate_arun(tools, files[0]),
                "callgate run, inline": callgate_run(tools, files[1], inline=True),
                "callgate run, on a thread": callgate_run(tools, files[2], inline=False),
                "Edictum run": edictum_run(tools, files[3]),
            }
            columns[title] = race(judges, requests(tools))
        time.sleep(1)  # the audit files' last lines are written in the background
    return columns


def main() -> None:
    print_table("Median µs a call", measure())
