"""What every verb shares: safe output, and errors turned into exit statuses."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from callgate.errors import PolicyError, Problem, StoreError
from callgate.policy.hints import harmless
lazy from callgate.calls import Verdict

FINDING = 1
EXISTING_PATH = click.Path(exists=True, path_type=Path)

_COLOURS = {"pass": "green", "fail": "red", "approve": "yellow", "shadow": "yellow"}


class CouldNotRun(click.ClickException):
    exit_code = 2

    def format_message(self) -> str:
        return printable(self.message)


@contextmanager
def exit_status_for_errors() -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        say_problems(error.problems, err=True)
        sys.exit(FINDING)
    except BrokenPipeError:
        raise  # as in `callgate test | head`, which click ends quietly
    except (OSError, StoreError) as error:
        raise CouldNotRun(str(error)) from error


def escape_unencodable() -> None:
    """Write an escape, rather than fail, for a character that the console's encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """The text as one line, with all that could drive a terminal spelt out."""
    return harmless(text, limit=len(text))


def say(line: str = "", colour: str | None = None, *, err: bool = False) -> None:
    click.secho(printable(line), fg=colour, err=err)


def say_problems(problems: Iterable[Problem], *, err: bool = False) -> None:
    for problem in problems:
        for line in str(problem).split("\n"):
            say(line, err=err)


def say_verdicts(verdicts: Sequence[Verdict], indent: str = "") -> None:
    rows = [(verdict, printable(verdict.check), printable(str(verdict.source or ""))) for verdict in verdicts]
    check_width = max((len(check) for _, check, _ in rows), default=0)
    source_width = max((len(source) for _, _, source in rows), default=0)
    for verdict, check, source in rows:
        line = f"{verdict.outcome:7}  {check:{check_width}}  {source:{source_width}}  {verdict.detail}"
        say(indent + line.rstrip(), _COLOURS.get(verdict.outcome))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
