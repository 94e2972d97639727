"""`callgate schema`: JSON Schema for an editor's completion."""

import json

import click

from callgate.review.editor import SCHEMAS


@click.command("schema")
@click.argument("kind", type=click.Choice(list(SCHEMAS)), default="policy")
def command(kind: str) -> None:
    """Print a JSON Schema for editor completion.

    It describes a policy file, unless another kind is named.
    """
    click.echo(json.dumps(SCHEMAS[kind](), indent=2))
