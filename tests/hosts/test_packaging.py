import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "hosts").glob("[!_]*.py"))
PACKAGES = {
    "langchain": ("langchain", ["langchain", "langchain_core", "langgraph"]),
    "openai_agents": ("openai-agents", ["agents"]),
    "pydantic_ai": ("pydantic-ai", ["pydantic_ai"]),
    "fastmcp": ("fastmcp", ["fastmcp", "mcp", "mcp_types"]),
    "otel": ("otel", ["opentelemetry"]),
    "redis": ("redis", ["redis"]),
}


def python(*words, cwd=None):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=120, cwd=cwd)


def test_the_engine_imports_no_plugin_and_no_sdk():
    formats = "from callgate.formats import anthropic, bedrock, gemini, openai_chat, openai_responses"
    loaded = python("-c", f"import sys, callgate; {formats}; print(*sys.modules)").stdout.split()
    foreign = {name for _, names in PACKAGES.values() for name in names}
    foreign |= {"callgate_plugins", "openai", "anthropic", "botocore", "pydantic", "google.genai"}
    assert "callgate.formats" in loaded
    assert foreign.isdisjoint(loaded)


@pytest.mark.parametrize("plugin", PACKAGES)
def test_a_missing_extra_names_its_install_command(plugin):
    extra, packages = PACKAGES[plugin]
    done = python(
        "-c", f"import sys; sys.modules |= dict.fromkeys({packages}); import callgate_plugins.{plugin}"
    )
    assert f"[{extra}]" in done.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Side by side, since most of each run is the import of an SDK."""
    with ThreadPoolExecutor(4) as pool:
        yield {path: pool.submit(python, path, cwd=tmp_path_factory.mktemp(path.stem)) for path in EXAMPLES}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(example, runs):
    done = runs[example].result()
    assert done.returncode == 0, done.stderr
    assert done.stdout
