"""`callgate replay`: what would this policy have done to recorded traffic?"""

import io
import json
import os
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import click
from msgspec.structs import asdict
lazy from rich.console import Console
lazy from rich.progress import Progress

from callgate.cli.console import EXISTING_PATH, FINDING, CouldNotRun, say
from callgate.cli.options import format_option
from callgate.policy.hints import quoted, suggestion
from callgate.policy.loader import load_policy
from callgate.policy.model import Policy
from callgate.review.replay.file import TrafficError
from callgate.review.replay.player import Answer
from callgate.review.replay.records import Recorded
from callgate.review.replay.report import Group, Report, replay
from callgate.review.replay.traffic import Traffic
from callgate.review.roles import roles_named


@click.command("replay")
@click.argument("path", metavar="POLICY", type=EXISTING_PATH)
@click.argument("file", metavar="TRAFFIC", type=click.File("rb"))
@click.option(
    "--against", metavar="OLD", type=EXISTING_PATH, help="Report only what changes from this policy."
)
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="For callers without any. Repeatable.")
@click.option("--tenant", metavar="TENANT", help="For callers without one.")
@format_option("json")
@click.option(
    "--fail-on",
    type=click.Choice(["wider", "narrower", "change"]),
    help="With --against: exit with 1 if a call fares so.",
)
def command(
    path: Path,
    file: Any,
    against: Path | None,
    roles: tuple[str, ...],
    tenant: str | None,
    style: str,
    fail_on: str | None,
) -> None:
    """Judge recorded traffic, and report what would be refused.

    TRAFFIC is JSON Lines of calls, conversations or provider transcripts, or one JSON document.
    It may be gzipped, or - for standard input. No tool runs.
    Without --against, a refusal gives exit status 1.
    """
    if fail_on and against is None:
        raise click.UsageError("--fail-on compares two policies, so it needs --against")
    policy, old = load_policy(path), load_policy(against) if against else None
    _vet_roles(roles, [policy, old] if old else [policy])
    traffic = Traffic(io.BufferedReader(file))
    try:
        with closing(_with_progress(traffic, file)) as calls:
            report = replay(calls, policy, old, roles or None, tenant)
    except TrafficError as error:
        raise CouldNotRun(str(error)) from error
    finally:
        for line, cause in traffic.bad:
            say(f"{getattr(file, 'name', '-')}:{line}: {cause}", "red", err=True)

    if not report.codes:
        raise CouldNotRun("no call could be read" if traffic.bad else "the traffic holds no tool calls")
    if style == "json":
        click.echo(json.dumps(_as_json(report, traffic), indent=2))
    else:
        _say_report(report)
    if traffic.bad:
        raise CouldNotRun("some of the traffic could not be read, so the report leaves it out")
    if any(old is None or fail_on in ("change", group.direction) for group in report.findings):
        sys.exit(FINDING)


def _vet_roles(roles: tuple[str, ...], policies: list[Policy]) -> None:
    known = set().union(*map(roles_named, policies))
    for role in roles if known else ():
        if role not in known:
            cause = f"--role: the policy has no role {quoted(role)}; {suggestion(role, known)}".rstrip("; ")
            if all(policy.roles for policy in policies):
                raise CouldNotRun(cause)
            say(cause, "yellow", err=True)  # where roles are not declared, a condition may still name it


def _with_progress(traffic: Traffic, file: IO[bytes]) -> Generator[Recorded]:
    if not sys.stderr.isatty():
        yield from traffic
        return
    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Replaying", total=size)
        for number, call in enumerate(traffic):
            if number % 1000 == 0:
                done = file.tell() if size and not file.closed else size
                progress.update(task, completed=done, description=f"{number:,} calls")
            yield call


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"


def _say_report(report: Report) -> None:
    compared, affected = bool(report.codes_before), sum(group.count for group in report.findings)
    verb = "change" if compared else "not run as made"
    say(f"{_calls(report.codes.total())}, of which {affected:,} would {verb}", "red" if affected else "green")
    for code, _ in (report.codes + report.codes_before).most_common():
        before = f"{report.codes_before[code]:9,} ->" if compared else ""
        say(f"{before}{report.codes[code]:9,}  {code}")
    for title, groups in (
        ("Changes" if compared else "Refusals", report.findings),
        ("In shadow mode", report.shadowed),
    ):
        if groups:
            say()
            say(title)
        for group in groups:
            before = f"{_described(group.before)} -> " if group.before else ""
            say(f"{group.count:9,}  {group.tool}: {before}{_described(group.answer)}")
            places = [f"{line}" if call == 1 else f"{line} (call {call})" for line, call in group.examples]
            more = ", ..." if group.count > len(places) else ""
            say(f"{'':11}line {', '.join(places)}{more}")
    if report.notes:
        say()
    for count, note in report.notes:
        say(f"note: {_calls(count)} {note}", "yellow")


def _described(answer: Answer) -> str:
    rule = f" by {answer.rule}" if answer.rule else ""
    return answer.code + rule + (f" ({answer.source})" if answer.source else "")


def _as_json(report: Report, traffic: Traffic) -> dict[str, Any]:
    body: dict[str, Any] = {"calls": report.codes.total(), "codes": dict(report.codes.most_common())}
    if report.codes_before:
        body["codes_before"] = dict(report.codes_before.most_common())
    return body | {
        "changes" if report.codes_before else "refusals": list(map(_group_as_json, report.findings)),
        "shadow": list(map(_group_as_json, report.shadowed)),
        "notes": [f"{_calls(count)} {note}" for count, note in report.notes],
        "bad_lines": [{"line": line, "cause": cause} for line, cause in traffic.bad],
    }


def _group_as_json(group: Group) -> dict[str, Any]:
    answers = (
        {"direction": group.direction, "before": asdict(group.before), "after": asdict(group.answer)}
        if group.before
        else asdict(group.answer)
    )
    examples = [{"line": line, "call": call} for line, call in group.examples]
    return {"tool": group.tool, **answers, "count": group.count, "examples": examples}
