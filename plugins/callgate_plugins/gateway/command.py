"""`callgate serve`. It imports the gateway only when it runs, so that `callgate --help` needs no extra."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from callgate import Caller, Engine
from callgate.plugin import UnnamedStoreError, needs_extra
from callgate.plugin.commands import EXISTING_PATH, CouldNotRun, attr_option
from callgate_plugins.gateway.config.settings import Settings, inline_server


@click.command("serve", options_metavar="")
@click.argument("words", metavar="GATEWAY.yaml | --policy POLICY [OPTIONS] -- COMMAND...", nargs=-1)
@click.option("--policy", metavar="POLICY", type=EXISTING_PATH, help="The policy's file or folder.")
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="A role of the caller. Repeatable.")
@click.option("--store", metavar="URL", help="sqlite:///PATH, redis://HOST or memory://; or CALLGATE_STORE.")
@click.option("--caller", metavar="ID", help="The caller's id; local by default.")
@click.option("--tenant", metavar="TENANT", help="The caller's tenant.")
@attr_option
@click.option("--audit", metavar="FILE", type=click.Path(path_type=Path), help="Where the audit log goes.")
def serve(words: tuple[str, ...], **options: Any) -> None:
    """Run the engine as a gateway between agents and their backends.

    \b
    As a gateway file says:
      callgate serve gateway.yaml
    Or on standard input, in front of one MCP server:
      callgate serve --policy policy.yaml --role dev -- mcp-server-git
    """
    if options["policy"]:
        _run(_in_front_of(words, **options), "pass --store")
    elif len(words) != 1:
        raise click.UsageError("give a gateway file, or --policy POLICY and then -- COMMAND...")
    elif any(options.values()):
        raise click.UsageError("these options go with --policy; a gateway file has its own keys for them")
    else:
        with _gateway_extra():
            from callgate_plugins.gateway.config.reader import read_settings

        _run(read_settings(EXISTING_PATH(words[0])), "add store:")


def _in_front_of(
    command: tuple[str, ...],
    policy: Path,
    roles: tuple[str, ...],
    store: str | None,
    caller: str | None,
    tenant: str | None,
    attrs: dict[str, Any],
    audit: Path | None,
) -> Settings:
    if not command:
        raise click.UsageError("give the MCP server's command after --")
    return Settings(
        policy=policy.absolute(),
        store=store,
        audit=audit and audit.absolute(),
        mcp=(inline_server(command),),
        stdio=Caller(caller or "local", roles, tenant, attrs),
    )


@contextmanager
def _gateway_extra() -> Iterator[None]:
    try:
        with needs_extra("gateway"):
            import mcp  # noqa: F401 - first, so that no other plugin names its own extra

            yield
    except ModuleNotFoundError as error:
        raise CouldNotRun(str(error)) from error


def _run(settings: Settings, how_to_name_a_store: str) -> None:
    import asyncio
    from logging.config import dictConfig

    with _gateway_extra():
        from callgate_plugins.gateway import core, errors, sessions
        from callgate_plugins.gateway.serving import logs

        if settings.stdio:
            from uvicorn.loops.auto import auto_loop_factory

            from callgate_plugins.gateway.serving.stdio import serve_stdio
        else:
            import opentelemetry.metrics  # noqa: F401 - before the plugin that would name its own extra

            from callgate_plugins.gateway.serving.http import serve_http

    dictConfig(logs.CONFIG)
    try:
        if settings.stdio:
            with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:  # uvloop, as over HTTP
                runner.run(serve_stdio(core.Gateway(settings), settings.stdio))
        else:
            # Here, so that a fault is told once, and as the other verbs tell it.
            with closing(Engine.load(settings.policy, store=settings.store, audit=settings.audit)) as engine:
                sessions.require_sessions(settings, engine)
            serve_http(settings)
    except errors.BackendError as error:
        raise CouldNotRun(str(error)) from error
    except UnnamedStoreError as error:
        choices = "sqlite:///PATH or redis://HOST, or memory:// to forget it at exit"
        raise CouldNotRun(f"this policy keeps state: {how_to_name_a_store} {choices}") from error
