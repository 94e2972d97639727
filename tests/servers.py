"""Real servers: finding their programs, and a Redis of the tests' own."""

import os
import re
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

import pytest

_INSTALL = {
    "redis-server": "`apt-get install redis-server` or `brew install redis`",
    "mcp-server-git": "`pip install mcp-server-git`",
    "mcp-server-filesystem": "`npm install -g @modelcontextprotocol/server-filesystem`",
    "mcp-server-everything": "`npm install -g @modelcontextprotocol/server-everything`",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, *other_names):
    """Its path, beside this Python or on PATH. Without it the test is skipped, or fails if so required."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for candidate in (name, *other_names):
        if found := shutil.which(candidate, path=folders):
            return found
    skip_or_fail(f"{name} is not installed" + (f": run {_INSTALL[name]}" if name in _INSTALL else ""))
    return None


def require_git_for_server():
    """`mcp-server-git` reads objects through GitPython, which runs `git cat-file -Z`."""
    output = subprocess.check_output(["git", "--version"], text=True)
    if tuple(map(int, re.search(r"(\d+)\.(\d+)", output).groups())) < (2, 42):
        skip_or_fail(f"mcp-server-git needs git 2.42 or later, found {output.strip()}")


def skip_or_fail(reason):
    if os.environ.get("CALLGATE_REQUIRE_SERVERS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


class RedisServer:
    """It can be started again, on the same port and data. `with` starts it, then removes all trace of it."""

    def __init__(self, *extra_args):
        self._program = program("redis-server", "valkey-server")
        self._extra_args = [str(argument) for argument in extra_args]
        self._temporary = tempfile.TemporaryDirectory(prefix="callgate-redis-")
        self._process = None
        self.folder = Path(self._temporary.name)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        assert self._process is None, "it is already running"
        log = self.folder / "log"
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "no"]
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command + self._extra_args, cwd=self.folder, stdout=output, stderr=output
            )
        # Its own word, since an answer on the port could be another program's.
        give_up = time.monotonic() + 30
        while b"eady to accept connections" not in log.read_bytes():
            if self._process.poll() is not None or time.monotonic() > give_up:
                self.kill()
                raise RuntimeError(f"redis-server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.005)
        return self

    def stop(self):
        """A clean shutdown."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(10)
            finally:
                self.kill()

    def kill(self):
        """A crash."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._temporary.cleanup()
