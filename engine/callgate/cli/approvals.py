"""`callgate approvals`: see and decide the calls that wait for a person."""

from collections.abc import Callable
from pathlib import Path

import click

from callgate.calls import Caller
from callgate.cli import desk
from callgate.cli.console import say
from callgate.runtime.desks import Approvals


@click.group("approvals")
def command() -> None:
    """List, approve or deny the calls that wait for a person."""


@command.command("list")
@desk.listing_options
def list_pending(store: str, tenant: str, style: str) -> None:
    """Show the pending approvals, oldest first."""
    with desk.connected(store) as driver:
        pending = Approvals(driver).pending(tenant)
    items = [
        desk.describe(
            item, reasons=item.reasons, approvers=item.approvers, expires=desk.moment(item.expires_at)
        )
        for item in pending
    ]
    desk.print_listing(items, style, "No approvals are pending.")


def _as_someone(verb: Callable[..., None]) -> Callable[..., None]:
    for option in (
        desk.audit_option,
        click.option("--tenant", callback=desk.not_blank, help="Your tenant; needed if the call has one."),
        click.option("--role", "roles", multiple=True, help="A role of yours; may be repeated."),
        click.option("--by", metavar="NAME", required=True, callback=desk.not_blank, help="Your caller id."),
        desk.store_option,
        click.argument("id"),
    ):
        verb = option(verb)
    return verb


@command.command()
@_as_someone
def approve(id: str, store: str, by: str, roles: list[str], tenant: str | None, audit: Path | None) -> None:
    """Let the call run once."""
    with desk.connected(store, audit) as driver:
        approvals = Approvals(driver)
        approvals.approve(id, Caller(by, roles, tenant))
        approval = approvals.get(id)
    waits = approval is not None and approval.state == "pending"
    say("Recorded. It still needs other approvers." if waits else "Approved.")


@command.command()
@_as_someone
def deny(id: str, store: str, by: str, roles: list[str], tenant: str | None, audit: Path | None) -> None:
    """Refuse the call until its approval expires."""
    with desk.connected(store, audit) as driver:
        Approvals(driver).deny(id, Caller(by, roles, tenant))
    say("Denied.")
