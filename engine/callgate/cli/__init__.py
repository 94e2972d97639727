"""The `callgate` command. Each verb is the `command` of the module that bears its name."""

from importlib import import_module
from typing import Any, cast

import click

from callgate.cli.console import escape_unencodable, exit_status_for_errors

VERBS = ("check", "eval", "test", "diff", "replay", "init", "show", "schema", "approvals", "effects", "audit")


def _plugin_verbs() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="callgate.commands")}


class Verbs(click.Group):
    """Imports a verb only when it is used, so that none pays for another's libraries."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand $NAME, %NAME% and wildcards, even inside a call's JSON.
        return super().main(*args, windows_expand_args=False, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*VERBS, *_plugin_verbs()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in VERBS:
            return cast(click.Command, import_module(f"{__name__}.{cmd_name}").command)
        if entry := _plugin_verbs().get(cmd_name):
            return cast(click.Command, entry.load())
        raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)

    def invoke(self, ctx: click.Context) -> Any:
        escape_unencodable()
        with exit_status_for_errors():
            return super().invoke(ctx)


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="callgate", prog_name="callgate")
def main() -> None:
    """Check, try and test policies for LLM tool calls.

    Exit status: 0 fine; 1 a finding (an invalid policy, a refusal, a failed test); 2 could not run.
    """
