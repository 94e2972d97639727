"""`callgate eval`: what would the policy say to this call, and why?"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from callgate.calls import Call, Caller
from callgate.cli.console import EXISTING_PATH, FINDING, CouldNotRun, say, say_verdicts
from callgate.cli.options import attr_option, format_option, pairs
from callgate.policy.loader import load_policy
from callgate.policy.text import NotText, decode
from callgate.review.sandbox import Sandbox
from callgate.runtime.decision import Decision


def _standard_input() -> str:
    try:
        return decode(sys.stdin.buffer.read())
    except NotText as error:
        raise CouldNotRun(f"standard input: {error}") from error


def _answers(context: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, bool]:
    word = click.Choice(["true", "false"], case_sensitive=False)
    return {name: word.convert(value, option, context) == "true" for name, value in pairs(items).items()}


@click.command("eval")
@click.argument("path", metavar="POLICY", type=EXISTING_PATH)
@click.argument("tool")
@click.argument("arguments", metavar="[ARGS]", default="")
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="A role of the caller. Repeatable.")
@click.option("--caller", "caller_id", metavar="ID", default="caller", help="The caller's id.")
@click.option("--tenant", metavar="TENANT", help="The caller's tenant.")
@attr_option
@click.option("--mark", "marks", metavar="MARK", multiple=True, help="A mark on the session. Repeatable.")
@click.option(
    "--check",
    "answers",
    metavar="NAME=true|false",
    multiple=True,
    callback=_answers,
    help="The answer of a Python check, in place of running it. Repeatable.",
)
@format_option("json")
def command(
    path: Path,
    tool: str,
    arguments: str,
    roles: tuple[str, ...],
    caller_id: str,
    tenant: str | None,
    attrs: dict[str, Any],
    marks: tuple[str, ...],
    answers: dict[str, bool],
    style: str,
) -> None:
    """Judge one call, and show each check's verdict.

    ARGS is JSON text, or - to read it from standard input; without it the call has no arguments.
    The call is the first of a new session, and no tool runs.

    \b
    Example:
      callgate eval policies/orders lookup_order '{"order_id": "ORD-000001"}' --role support
    """
    sandbox = Sandbox(load_policy(path))
    if unused := sorted(answers.keys() - sandbox.checks.keys()):
        raise CouldNotRun(f"--check: the policy uses no Python check called {unused[0]!r}")
    sandbox.answer(answers)
    caller = Caller(caller_id, roles, tenant, attrs)
    sent = _standard_input() if arguments == "-" else arguments

    with sandbox.engine.evaluate(Call(tool, sent, session="eval", marks=marks), caller) as decision:
        if name := sandbox.unanswered:
            raise CouldNotRun(
                f"the Python check {name!r} is not installed; "
                f"give its answer with --check {name}=true or --check {name}=false"
            )
        if style == "json":
            click.echo(json.dumps(_as_json(decision), indent=2))
        else:
            say_verdicts(decision.verdicts)
            say()
            answer = f"{decision.code}: {decision.message}" if decision.message else decision.code
            say(answer, "green" if decision.allowed else "red")
    if not decision.allowed:
        sys.exit(FINDING)


def _as_json(decision: Decision) -> dict[str, Any]:
    return {
        "allowed": decision.allowed,
        "code": decision.code,
        "message": decision.message,
        "arguments": decision.arguments if decision.allowed else None,
        "rule": decision.rule,
        "source": decision.source,
        "retry_after": decision.retry_after,
        "verdicts": [
            {
                "check": verdict.check,
                "outcome": verdict.outcome,
                "source": str(verdict.source) if verdict.source else None,
                "detail": verdict.detail,
            }
            for verdict in decision.verdicts
        ],
    }
