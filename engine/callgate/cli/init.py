"""`callgate init`: write a starter policy."""

import json
import os
import re
import shlex
import subprocess
from collections import Counter
from importlib.metadata import entry_points
from pathlib import Path
from typing import BinaryIO

import click
from msgspec.structs import replace

from callgate.cli.collector import rare_collections
from callgate.cli.console import CouldNotRun, counted, say
from callgate.review import drafting
from callgate.review.drafting import POLICY_FILE, DraftError

_RECORD = ".offered.json"


@click.command("init")
@click.option(
    "--from",
    "source",
    metavar="TOOLS.json",
    type=click.File("rb"),
    help="Tool definitions in a provider's format, an MCP tools/list, or OpenAPI 3; - is standard input.",
)
@click.option(
    "--out",
    "folder",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    default="policy",
    show_default=True,
    help="Where to write. No policy is overwritten.",
)
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="May call every tool. Repeatable.")
@click.option("--mcp", is_flag=True, help="Ask the MCP server that COMMAND starts for its tools.")
@click.option("--record", is_flag=True, help="With --mcp: only note what it offers now, beside a policy.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=30,
    show_default=True,
    help="With --mcp: how long to wait for it.",
)
@click.argument("server", metavar="[-- COMMAND...]", nargs=-1)
@rare_collections()
def command(
    source: BinaryIO | None,
    folder: Path,
    roles: tuple[str, ...],
    mcp: bool,
    record: bool,
    timeout: float,
    server: tuple[str, ...],
) -> None:
    """Write a starter policy from tool definitions or a live MCP server, or a small example.

    An imported tool is side-effecting unless its server says otherwise, and no one may call it
    unless --role is given.
    """
    if mcp != bool(server) or (record and not mcp):
        raise click.UsageError("to ask an MCP server, write: callgate init --mcp [--record] -- COMMAND...")
    if mcp and source:
        raise click.UsageError("give either --from or --mcp")
    try:
        if record:
            _write_record(server, timeout, folder)
        elif mcp:
            name, text = _ask_server(server, timeout)
            definitions, notes = drafting.read_definitions(text.encode())
            draft = drafting.draft_policy(definitions, roles, notes)
            _write_draft(replace(draft, files={**draft.files, name: text}), folder, roles)
        elif source is None:
            _write_example(folder, roles)
        else:
            _write_draft(_draft(source, roles), folder, roles)
    except DraftError as error:
        raise CouldNotRun(str(error)) from error


def _draft(source: BinaryIO, roles: tuple[str, ...]) -> drafting.Draft:
    drafting.declared_roles(roles)  # a bad role is no fault of the source
    try:
        data = source.read(drafting.MAX_SOURCE_BYTES + 1)
        if document := drafting.read_openapi(data):
            return drafting.draft_openapi(document, roles)
        definitions, notes = drafting.read_definitions(data)
        return drafting.draft_policy(definitions, roles, notes)
    except DraftError as error:
        raise DraftError(f"cannot read {getattr(source, 'name', '<stdin>')}: {error}") from error


def _ask_server(server: tuple[str, ...], timeout: float) -> tuple[str, str]:
    """The name and text of a file that records what it offers, which the gateway compares it with."""
    try:
        list_tools = entry_points(group="callgate.importers")["mcp"].load()
    except ImportError as error:
        raise CouldNotRun(str(error)) from error
    offered = list_tools(server, timeout)
    stem = re.sub(r"[^a-z0-9]+", "-", offered["server"].lower()).strip("-")[:64] or "server"
    return stem + _RECORD, json.dumps(offered, indent=2) + "\n"


def _write_record(server: tuple[str, ...], timeout: float, folder: Path) -> None:
    if not folder.is_dir():
        raise DraftError(f"{folder} does not exist; give the policy's folder with --out")
    name, text = _ask_server(server, timeout)
    (folder / name).write_bytes(text.encode())
    say(f"Wrote {folder / name}; the policy is unchanged", "green")


def _write_draft(draft: drafting.Draft, folder: Path, roles: tuple[str, ...]) -> None:
    if draft.tools:
        drafting.write_files(draft.files, folder)
    for note in draft.notes:
        say(str(note), "yellow", err=not draft.tools)
    if not draft.tools:
        raise DraftError("the source holds no tool definition that can be imported, so nothing was written")
    classes = Counter(tool.retry for tool in draft.tools)
    summary = ", ".join(f"{count} {retry}" for retry, count in classes.items())
    say(f"Wrote {folder / POLICY_FILE}: {counted(len(draft.tools), 'tool')} ({summary})", "green")
    if schemas := sum(name.startswith("schemas/") for name in draft.files):
        say(f"Wrote {folder / 'schemas'}: {counted(schemas, 'long schema')}", "green")
    for name in draft.files:
        if name.endswith(_RECORD):
            say(f"Wrote {folder / name}: what the server offers today", "green")
    if gateway := draft.files.get(drafting.GATEWAY_FILE):
        variables = ", ".join(drafting.variables_in(gateway))
        say(f"Wrote {folder / drafting.GATEWAY_FILE}" + (variables and f", which needs {variables}"), "green")
    say()
    about_roles = "" if roles else ", and give it roles: no one may call it yet"
    say(f"Review each tool's retry class{about_roles}. Then:")
    _say_command("check", folder)
    _say_command("show", folder)
    if gateway:
        _say_command("serve", folder, drafting.GATEWAY_FILE)


def _write_example(folder: Path, roles: tuple[str, ...]) -> None:
    drafting.write_files(drafting.example_files(roles), folder)
    say(f"Wrote {folder / POLICY_FILE}, an example, and its tests", "green")
    say()
    say("Next:")
    _say_command("check", folder)
    _say_command("test", folder, "policy.test.yaml")
    _say_command("show", folder)


def _say_command(verb: str, folder: Path, file: str = POLICY_FILE) -> None:
    path = str(folder / file)
    words = ["callgate", verb, f"./{path}" if path.startswith("-") else path]
    say("  " + (subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)))
