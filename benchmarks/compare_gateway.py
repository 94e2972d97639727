"""One MCP echo server on loopback: directly, through `callgate serve`, and through FastMCP's proxy."""

import asyncio
import random
import re
import secrets
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import httpx2
import workload
import yaml
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_servers import TOOL, command
from timing import print_table

Send = Callable[[dict[str, Any]], Awaitable[Any]]
"""Calls the tool, and returns its value, or else why it failed."""

WARM_UP_ROUNDS, ROUNDS = 1, 15
ONE_AT_A_TIME = 50  # calls in a round
AT_ONCE, EACH = 8, 4  # callers in a round, and the calls of each
DEADLINE = 120

DIRECT, CALLGATE, FASTMCP, REST = "direct", "callgate serve", "FastMCP proxy", "callgate POST /v1/calls"
SERVE = [str(Path(sysconfig.get_path("scripts"), "callgate")), "serve"]
CALLER = {"id": "sam", "roles": ["support"]}
RULE = {"id": "large-amount", "when": {"args.amount": {"gt": workload.MANAGERS_ABOVE}}, "then": "deny"}
CHECKS = {
    "schema": workload.SCHEMA,
    "roles": CALLER["roles"],
    "retry": "read_only",
    "rules": [RULE],
    "repeat": workload.MAX_REPEATS,
    "limits": [{"max": workload.MAX_PER_MINUTE, "every": "1m"}],
    "concurrency": 2 * AT_ONCE,
}

_serials = count()


def _arguments() -> dict[str, Any]:
    serial = next(_serials)
    return {"order_id": f"ORD-{serial:06}", "amount": 1 + serial % workload.MANAGERS_ABOVE, "currency": "EUR"}


class Rig(AsyncExitStack):
    """Starts the servers and connects to them. Leaving it stops them all."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._write("policy.yaml", session={"max_calls": workload.MAX_PER_MINUTE}, tools={TOOL: CHECKS})

    async def over_stdio(self) -> dict[str, Send]:
        commands = {
            DIRECT: command("echo", "stdio"),
            CALLGATE: self._gateway({"command": command("echo", "stdio")}, stdio=CALLER),
            FASTMCP: command("proxy", "stdio"),
        }
        return {
            name: await self._mcp(StdioServerParameters(command=program, args=arguments))
            for name, (program, *arguments) in commands.items()
        }

    async def over_http(self) -> dict[str, Send]:
        key = secrets.token_hex(32)
        echo = await self._listening(command("echo", "http"))
        agents = {"keys": [{"key": key, **CALLER}]}
        gateway, proxy = await asyncio.gather(
            self._listening(self._gateway({"url": f"{echo}/mcp"}, agents=agents, listen={"port": 0})),
            self._listening(command("proxy", "http", f"{echo}/mcp")),
        )

        async def http() -> httpx2.AsyncClient:
            client = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False)
            return await self.enter_async_context(client)

        async def post(arguments: dict[str, Any]) -> Any:
            response = await rest.post(f"{gateway}/v1/calls", json={"name": TOOL, "arguments": arguments})
            return response.json()["value"] if response.is_success else response.text

        rest = await http()
        return {
            name: await self._mcp(streamable_http_client(f"{url}/mcp", http_client=await http()))
            for name, url in {DIRECT: echo, CALLGATE: gateway, FASTMCP: proxy}.items()
        } | {REST: post}

    def _write(self, name: str, **document: Any) -> str:
        path = self._folder / name
        path.write_text(yaml.safe_dump({"version": 1, **document}), encoding="utf-8")
        return str(path)

    def _gateway(self, backend: dict[str, Any], **front: Any) -> list[str]:
        file = self._write(
            "gateway.yaml", policy="policy.yaml", store="memory://", mcp={TOOL: backend}, **front
        )
        return [*SERVE, file]

    async def _listening(self, words: list[str]) -> str:
        """The URL that the program logs, once it has chosen a free port."""
        log = self._folder / f"{next(_serials)}.log"
        with log.open("wb") as file:
            process = self.enter_context(subprocess.Popen(words, stderr=file))
        self.callback(process.terminate)
        while not (found := re.search(r" on (http://127\.0\.0\.1:\d+)", log.read_text(encoding="utf-8"))):
            if process.poll() is not None:
                raise RuntimeError(f"{words} did not start:\n{log.read_text(encoding='utf-8')}")
            await asyncio.sleep(0.05)
        return found[1]

    async def _mcp(self, server: Any) -> Send:
        client = await self.enter_async_context(Client(server))
        await client.list_tools()

        async def send(arguments: dict[str, Any]) -> Any:
            result = await client.call_tool(TOOL, arguments)
            return result.content if result.is_error else result.structured_content

        return send


@dataclass
class Timings:
    latencies: list[float] = field(default_factory=list)  # µs
    rates: list[float] = field(default_factory=list)  # calls a second


async def _latencies(name: str, send: Send, calls: int) -> list[float]:
    times = []
    for _ in range(calls):
        arguments, start = _arguments(), time.perf_counter()
        value = await send(arguments)
        times.append((time.perf_counter() - start) * 1e6)
        if value != arguments:
            raise RuntimeError(f"{name} answered {arguments} with {value}")
    return times


async def _race(routes: dict[str, Send]) -> dict[str, Timings]:
    """All routes take each round in a shuffled order, so that a busy moment hits all alike."""
    for name in routes.keys() & {CALLGATE, REST}:
        too_large = _arguments() | {"amount": workload.MAX_AMOUNT}
        if await routes[name](too_large) == too_large:
            raise RuntimeError(f"{name} allowed a call that is against the rule")
    rng, timings = random.Random(0), {name: Timings() for name in routes}
    for turn in range(WARM_UP_ROUNDS + ROUNDS):
        for name, send in rng.sample(list(routes.items()), len(routes)):
            latencies = await _latencies(name, send, ONE_AT_A_TIME)
            start = time.perf_counter()
            await asyncio.gather(*(_latencies(name, send, EACH) for _ in range(AT_ONCE)))
            if turn >= WARM_UP_ROUNDS:
                timings[name].rates.append(AT_ONCE * EACH / (time.perf_counter() - start))
                timings[name].latencies += latencies
    return timings


def _report(title: str, timings: dict[str, Timings]) -> None:
    cuts = {name: quantiles(timing.latencies, n=100) for name, timing in timings.items()}
    whole = {f"p{rank}, µs": {name: cut[rank - 1] for name, cut in cuts.items()} for rank in (50, 99)}
    rates = {name: median(timing.rates) for name, timing in timings.items()}
    print_table(title, whole | {f"calls/s, {AT_ONCE} at once": rates})
    print()
    proxies = [name for name in (FASTMCP, CALLGATE, REST) if name in timings]
    added = {
        heading: {name: times[name] - times[DIRECT] for name in proxies} for heading, times in whole.items()
    }
    print_table(f"{title}, added to direct", added)
    print()


async def _compare() -> None:
    async with asyncio.timeout(DEADLINE):
        for title, start in {"stdio": Rig.over_stdio, "Streamable HTTP": Rig.over_http}.items():
            with tempfile.TemporaryDirectory() as folder:
                async with Rig(Path(folder)) as rig:
                    _report(title, await _race(await start(rig)))


def main() -> None:
    asyncio.run(_compare())
    print("The REST row's client is plain HTTP, which is lighter than the MCP client of the other rows.")
