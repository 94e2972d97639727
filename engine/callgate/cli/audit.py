"""`callgate audit`: what does the log say of each tool, or of one session?"""

import io
import json
from collections import Counter
from datetime import UTC
from typing import Any

import click
from msgspec.structs import asdict

from callgate.audit.report_events import Reader, ReportError
from callgate.audit.report_session import Entry, Timeline, timeline
from callgate.audit.report_tools import HEADROOM, ToolReport, summarise
from callgate.cli.console import CouldNotRun, counted, printable, say
from callgate.cli.options import format_option
from callgate.policy.text import decode_stream

_WIDEST_PADDING = 40  # one long name must not stretch every row
_REPEATS = {
    "model": "the model repeated #{}",
    "redelivery": "redelivery of #{}",
    "approval": "#{} again, now approved",
    "unclear": "repeat of #{}; its ids prove nothing",
    "retry": "retried by callgate",
}


@click.command("audit")
@click.argument("file", type=click.File("rb"))
@click.option("--session", metavar="ID", help="Show this session's timeline; '' for calls without an id.")
@click.option("--tenant", help="Whose session, where the id is ambiguous.")
@click.option("--caller", help="Whose session, where the id is ambiguous.")
@format_option("json")
def command(file: Any, session: str | None, tenant: str | None, caller: str | None, style: str) -> None:
    """Summarise an audit log by tool, or show one session.

    FILE is a JSON Lines audit log, or - for standard input.
    """
    if session is None and (tenant is not None or caller is not None):
        raise click.UsageError("--tenant and --caller say whose session to show, so they need --session")
    reader = Reader(decode_stream(io.BufferedReader(file), errors="replace"))
    try:
        report = summarise(reader) if session is None else timeline(reader, session, tenant, caller)
    except ReportError as error:
        raise CouldNotRun(str(error)) from error

    if style == "json":
        body = asdict(report) if isinstance(report, Timeline) else {"tools": report}
        click.echo(json.dumps(body | {"lines": reader.lines}, default=_as_json, indent=2))
        return
    if isinstance(report, Timeline):
        _say_timeline(report)
    else:
        _say_tools(report)
    _say_lines(reader.lines)


def _as_json(item: Entry | ToolReport) -> dict[str, Any]:
    fields = asdict(item)
    if isinstance(item, Entry):
        fields |= asdict(item.event) | {"time": item.event.time.isoformat()}
    return fields


def _say_table(rows: list[list[str]]) -> None:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    say()


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items() if count)


def _latency(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    return f"{milliseconds:.3g}ms" if milliseconds < 999.5 else f"{round(milliseconds / 1000, 2):g}s"


def _say_tools(tools: list[ToolReport]) -> None:
    rows = [["tool", "calls", "retries", "late", "p50", "p99", "suggested timeout", "codes"]]
    for tool in tools:
        name = "(unknown tools)" if tool.tool is None else tool.tool
        suggestion = tool.suggested_timeout or (tool.samples and tool.why_not) or "-"
        counts = map(str, (tool.calls, tool.retries, tool.late))
        rows.append(
            [name, *counts, _latency(tool.p50_ms), _latency(tool.p99_ms), suggestion, _counts(tool.codes)]
        )
    _say_table(rows)
    say(f"A suggestion is {HEADROOM} x p99, rounded up. A run that timed out counts at its late finish,")
    say("or else as slower than all others; past 1% of those, p99 is unknown.")


def _notes(entry: Entry) -> str:
    event = entry.event
    notes = [
        entry.repeat and _REPEATS[entry.repeat].format(entry.repeat_of),
        event.rule and f"rule {event.rule}",
        event.by and f"by {event.by}",
        event.attempt and (event.attempt > 1 or entry.repeat) and f"attempt {event.attempt}",
        event.error,
        event.event == "outcome" and _latency(event.latency_ms),
    ]
    return ", ".join(str(note) for note in notes if note)


def _say_timeline(report: Timeline) -> None:
    say(f"session {report.session or '-'}, caller {report.caller}, tenant {report.tenant or '-'}")
    rows = [["time (UTC)", "call", "tool", "call id", "digest", "event", "code", ""]]
    for entry in report.entries:
        event = entry.event
        rows.append(
            [
                event.time.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds"),
                f"#{entry.call or '?'}",
                event.tool or "-",
                event.call_id or "-",
                (event.args_digest or "-")[:8],
                "late" if event.late else event.event,
                event.code,
                _notes(entry),
            ]
        )
    _say_table(rows)
    say(f"repeats: {_counts(report.repeats) or 'none'}")
    if report.keys_may_differ:
        say("Several processes served this session: repeats across them show only if they share a key")
        say("(CALLGATE_AUDIT_KEY).")


def _say_lines(lines: Counter[str]) -> None:
    skipped = _counts({kind: count for kind, count in lines.items() if kind != "events"})
    say(f"{counted(lines['events'], 'event')} read" + (f"; lines skipped: {skipped}" if skipped else ""))
