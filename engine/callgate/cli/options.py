"""Options that several verbs share."""

from collections.abc import Callable
from typing import Any

import click
import msgspec


def format_option[Verb: Callable[..., Any]](*others: str) -> Callable[[Verb], Verb]:
    """`--format`, which reaches the command as `style`."""
    choice = click.Choice(["text", *others])
    return click.option("--format", "style", type=choice, default="text", show_default=True)


def pairs(items: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{item!r} is not NAME=VALUE")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice")
        found[name] = value
    return found


def _json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return text


def _attrs(_context: click.Context, _option: click.Parameter, items: tuple[str, ...]) -> dict[str, Any]:
    return {name: _json_or_text(text) for name, text in pairs(items).items()}


attr_option = click.option(
    "--attr",
    "attrs",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_attrs,
    help="An attribute of the caller: JSON if it parses as JSON, else text. Repeatable.",
)
