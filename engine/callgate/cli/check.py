"""`callgate check`: is this policy valid, and does it mean what it seems to?"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import click
from msgspec.structs import asdict, replace

from callgate.cli.collector import rare_collections
from callgate.cli.console import EXISTING_PATH, FINDING, counted, say, say_problems
from callgate.cli.options import format_option
from callgate.errors import PolicyError, Problem
from callgate.policy.loader import load_policy
from callgate.policy.model import Policy
from callgate.review.sandbox import Sandbox
from callgate.review.warnings import find_warnings

_GITHUB_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY = _GITHUB_DATA | str.maketrans({":": "%3A", ",": "%2C"})


class Finding(NamedTuple):
    severity: str  # error, warning or note
    kind: str
    problem: Problem


@click.command("check")
@click.argument("path", metavar="POLICY", type=EXISTING_PATH)
@format_option("github", "json")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@rare_collections()
def command(path: Path, style: str, strict: bool) -> None:
    """Report a policy's errors, and warn of likely mistakes.

    POLICY is a YAML file, or a folder of them.
    """
    try:
        policy = load_policy(path)
        findings = _advice(policy)
    except PolicyError as error:
        findings = [Finding("error", "invalid", problem) for problem in error.problems]
        ok, colour, summary = False, "red", counted(len(findings), "problem")
    else:
        ok, colour, summary = True, "green", f"ok ({_size(policy)})"
        if warnings := sum(finding.severity == "warning" for finding in findings):
            if strict:
                ok, colour, summary = False, "red", f"{counted(warnings, 'warning')}, which --strict refuses"
            else:
                colour, summary = "yellow", f"{summary}, {counted(warnings, 'warning')}"

    if style == "json":
        click.echo(json.dumps({"ok": ok, "findings": [_as_json(finding) for finding in findings]}, indent=2))
    else:
        for finding in findings:
            (_annotate if style == "github" else _say_finding)(finding)
        say(f"{path}: {summary}", colour)
    if not ok:
        sys.exit(FINDING)


def _advice(policy: Policy) -> list[Finding]:
    notes = [
        Problem(source, f"the Python check {name!r} is not installed; the host must pass it in `checks=`")
        for name, source in Sandbox(policy).absent_checks().items()
    ]
    return [
        *(Finding("warning", kind, problem) for problem, kind in find_warnings(policy).items()),
        *(Finding("note", "absent-check", problem) for problem in notes),
    ]


def _size(policy: Policy) -> str:
    tools = policy.tools.values()
    counts = {
        "tool": len(tools),
        "rule": len({(rule.id, rule.source) for tool in tools for rule in tool.rules}),
        "limit": len({(limit.key, limit.source) for tool in tools for limit in tool.limits}),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def _say_finding(finding: Finding) -> None:
    severity, kind, problem = finding
    if severity == "note":
        say(f"{problem.source}: note: {problem.cause}")
    elif severity == "warning":
        say_problems([replace(problem, cause=f"warning: {problem.cause} [{kind}]")])
    else:
        say_problems([problem])


def _as_json(finding: Finding) -> dict[str, object]:
    severity, kind, problem = finding
    words = {"cause": problem.cause, "fix": problem.fix}
    return {"severity": severity, "kind": kind, **asdict(problem.source), **words}


def _annotate(finding: Finding) -> None:
    """A GitHub workflow command. It finds its line only if the file is spelt as in the repository."""
    severity, kind, problem = finding
    source = problem.source
    file, root = (Path(os.path.realpath(name)) for name in (source.file, os.getenv("GITHUB_WORKSPACE", ".")))
    name = (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()
    place = f"file={name.translate(_GITHUB_PROPERTY)},line={source.line},col={source.column}"
    message = f"{problem.cause}\n{problem.fix}".rstrip().translate(_GITHUB_DATA)
    say(f"::{'notice' if severity == 'note' else severity} {place},title=callgate {kind}::{message}")
