"""`callgate effects`: see and resolve the side effects whose outcome is unknown."""

from pathlib import Path

import click

from callgate.cli import desk
from callgate.cli.console import say
from callgate.runtime.desks import Effects


@click.group("effects")
def command() -> None:
    """List or resolve the side effects whose outcome is unknown."""


@command.command("list")
@desk.listing_options
def list_unknown(store: str, tenant: str, style: str) -> None:
    """Show the unknown outcomes, oldest first."""
    with desk.connected(store) as driver:
        unknown = Effects(driver).unknown(tenant)
    items = [
        desk.describe(item, started=desk.moment(item.started_at), running=item.running) for item in unknown
    ]
    desk.print_listing(items, style, "No outcomes are unknown.")


@command.command()
@click.argument("id")
@desk.store_option
@click.option("--happened", is_flag=True, help="The backend shows it, so it counts as done.")
@click.option("--did-not-happen", is_flag=True, help="The backend does not, so it may run again.")
@click.option("--by", metavar="NAME", callback=desk.not_blank, help="Who found out, for the audit log.")
@desk.audit_option
def resolve(
    id: str, store: str, happened: bool, did_not_happen: bool, by: str | None, audit: Path | None
) -> None:
    """Record whether the side effect happened."""
    if happened == did_not_happen:
        raise click.UsageError("Say either --happened or --did-not-happen.")
    with desk.connected(store, audit) as driver:
        Effects(driver).resolve(id, happened, by)
    say("Resolved. It counts as done." if happened else "Resolved. It may run again.")
