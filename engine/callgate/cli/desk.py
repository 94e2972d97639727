"""What `approvals` and `effects` share: a store opened without a policy, and listings."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from callgate.audit.log import AuditLog
from callgate.cli.console import CouldNotRun, printable, say
from callgate.cli.options import format_option
from callgate.errors import ApprovalError, EffectError
from callgate.runtime.desks import Approval, UnknownEffect
from callgate.runtime.driver import Driver
from callgate.runtime.listings import EVERY_TENANT
from callgate.state.urls import open_store

store_option = click.option(
    "--store",
    metavar="URL",
    envvar="CALLGATE_STORE",
    show_envvar=True,
    required=True,
    help="The app's store.",
)
audit_option = click.option(
    "--audit", type=click.Path(dir_okay=False, path_type=Path), help="An audit log to record this in."
)


def not_blank(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    """A shell variable that is not set must not stand for nobody, or for every tenant."""
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty")
    return text


def listing_options(command: Callable[..., None]) -> Callable[..., None]:
    tenant = click.option(
        "--tenant", callback=lambda *given: not_blank(*given) or EVERY_TENANT, help="Only this tenant's."
    )
    return store_option(tenant(format_option("json")(command)))


@contextmanager
def connected(url: str, audit: Path | None = None) -> Iterator[Driver]:
    store = open_store(url, create=False)  # a mistyped URL must not look like a store with nothing in it
    if not store.shared:
        raise CouldNotRun("a memory store is private to its process; name the app's SQLite or Redis store")
    log = AuditLog(audit or False, time.time, b"")
    try:
        yield Driver(store, log)
    except (ApprovalError, EffectError) as error:
        raise click.ClickException(printable(str(error))) from error
    finally:
        log.flush()
        store.close()


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def describe(item: Approval | UnknownEffect, **more: Any) -> dict[str, Any]:
    who = {"tenant": item.tenant, "caller": item.caller.id, "session": item.call.session}
    return {"id": item.id, **who, "tool": item.call.name, "arguments": item.call.arguments, **more}


def print_listing(items: list[dict[str, Any]], style: str, if_empty: str) -> None:
    if style == "json":
        click.echo(json.dumps(items, indent=2))
        return
    for item in items:
        say(item.pop("id"), "yellow")
        for name, value in item.items():
            # In full: a person is about to vouch for exactly this.
            if value is not None:
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                say(f"  {name:10} {text}")
    if not items:
        say(if_empty)
