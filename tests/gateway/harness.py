"""Real `callgate serve` processes, and the official client in front of them."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support import eventually

SERVE = [sys.executable, "-m", "callgate", "serve"]
LEDGER = [sys.executable, str(Path(__file__).with_name("ledger_server.py"))]
ERAS = ["legacy", "auto"]
KEYS = {"sam": "s" * 32, "kim": "k" * 32}


def bearer(who):
    return {"Authorization": f"Bearer {KEYS[who]}"}


def code(reply):
    return (reply.meta or {}).get("callgate", {}).get("code", "ok")


def tool(retry="read_only", *, takes=(), **keys):
    schema = {"type": "object", "properties": {name: {} for name in takes}}
    return {"schema": schema, "roles": ["dev"], "retry": retry, **keys}


def write_policy(path, **tools):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": 1, "tools": tools}))
    return path


def write_gateway(folder, **keys):
    agents = {"keys": [{"key": key, "id": who, "roles": ["dev"]} for who, key in KEYS.items()]}
    settings = {"version": 1, "policy": "policy.yaml", "agents": agents, **keys}
    settings["listen"] = {"port": 0, **keys.get("listen", {})}
    (folder / "gateway.yaml").write_text(json.dumps(settings))
    return folder / "gateway.yaml"


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Served:
    """A gateway on HTTP. It starts at once, so that several can start side by side."""

    def __init__(self, file, name="log"):
        self._log = file.with_name(name)
        with self._log.open("wb") as output:
            self.process = subprocess.Popen([*SERVE, file], stdin=subprocess.DEVNULL, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def addresses(self):
        assert self.process.poll() is None, self.log
        return re.findall(r"listening on (\S+)", self.log)

    def __enter__(self):
        self.url = eventually(self.addresses)[0]
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(60)

    def post(self, name, arguments, who="sam"):
        call = {"name": name, "arguments": arguments}
        return self.http.post("/v1/calls", json=call, headers=bearer(who)).json()

    @asynccontextmanager
    async def client(self, era="auto", who="sam", **options):
        async with (
            httpx2.AsyncClient(headers=bearer(who), trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=era, **options) as made,
        ):
            yield made
