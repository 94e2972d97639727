"""`callgate show`: who may call what, and under which rules and limits?"""

from pathlib import Path

import click
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

from callgate.cli.console import EXISTING_PATH, CouldNotRun, printable, say
from callgate.cli.options import format_option
from callgate.policy.hints import quoted, suggestion
from callgate.policy.loader import load_policy
from callgate.review import markdown
from callgate.review.overview import HEADINGS, Row, overview, session_text


@click.command("show")
@click.argument("path", metavar="POLICY", type=EXISTING_PATH)
@click.option(
    "--role", "roles", metavar="ROLE", multiple=True, help="Only what this role may call. Repeatable."
)
@format_option("markdown")
def command(path: Path, roles: tuple[str, ...], style: str) -> None:
    """Show who may call what, and under which rules and limits.

    POLICY is a YAML file, or a folder of them.
    """
    policy = load_policy(path)
    for role in roles:
        if policy.roles and role not in policy.roles:
            raise CouldNotRun(f"unknown role {quoted(role)}; {suggestion(role, policy.roles)}")
    if rows := overview(policy, roles):
        (_say_table if style == "text" else _say_markdown)(rows)
        say(session_text(policy))
    else:
        say("A caller with these roles may call no tool.")


def _say_table(rows: list[Row]) -> None:
    console = Console()
    widths = (console.width * 3 // 10, console.width // 5, None)  # long names fold, and leave room for rules
    columns = (Column(name, overflow="fold", max_width=w) for name, w in zip(HEADINGS, widths, strict=True))
    table = Table(*columns, box=box.SQUARE, show_lines=True)
    for tool, callers, terms in rows:
        cells = (tool, callers, [f"- {term}" for term in terms])
        table.add_row(*(Text("\n".join(map(printable, lines))) for lines in cells))
    console.print(table)


def _say_markdown(rows: list[Row]) -> None:
    say(f"| {' | '.join(HEADINGS)} |")
    say("|---" * len(HEADINGS) + "|")
    for row in rows:
        say(f"| {' | '.join('<br>'.join(map(markdown.text, lines)) for lines in row)} |")
    say()
