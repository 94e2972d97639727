"""What an MCP result with `isError` says about whether anything happened."""

import re

from callgate import ToolError

_CRASH = re.compile(r"Error calling tool '|Upstream request timed out|(Error executing tool [^\s:]+(: )?)+$")
_BAD_OUTPUT = re.compile(
    r"(MCP error -\d+: )*(Output validation error|Invalid structured content|Invalid tools/call result"
    r"|Tool \S+ has an output schema)"
)


def is_bad_output(text: str) -> bool:
    """Whether this is an SDK's complaint about what a tool returned, which means that it ran."""
    return _BAD_OUTPUT.match(text) is not None


def failure(text: str) -> Exception:
    """A refusal, unless it is worded as FastMCP and the SDKs word a crash or a bad result."""
    return RuntimeError(text) if _CRASH.match(text) or is_bad_output(text) else ToolError(text)
