"""`callgate diff`: what does this change allow?"""

import sys
from pathlib import Path

import click
from msgspec.structs import replace

from callgate.cli.collector import rare_collections
from callgate.cli.console import EXISTING_PATH, FINDING, CouldNotRun, say, say_problems
from callgate.cli.options import format_option
from callgate.errors import PolicyError
from callgate.policy.loader import load_policy
from callgate.policy.model import Policy
from callgate.review.diff import compare, report
from callgate.review.diff.base import load_at
from callgate.review.diff.checkout import GitError

_COLOURS = {"wider": "red", "undecided": "yellow", "narrower": "green", None: None}
_CAUGHT = {"wider": ("wider", "undecided"), "any": ("wider", "undecided", "narrower"), None: ()}


@click.command("diff")
@click.argument("paths", metavar="[OLD] NEW", nargs=-1, required=True, type=EXISTING_PATH)
@click.option("--base", metavar="REF", help="Compare NEW with what stood there at this git revision.")
@format_option("markdown", "json")
@click.option(
    "--fail-on", type=click.Choice(["wider", "any"]), help="Exit 1 on such a change, or an undecided one."
)
@rare_collections()
def command(paths: tuple[Path, ...], base: str | None, style: str, fail_on: str | None) -> None:
    """Show what a policy change allows.

    Give two policies, or one and --base. Each change is wider, narrower or undecided.
    """
    if len(paths) != (2 if base is None else 1):
        raise click.UsageError("give OLD and NEW, or --base REF and one policy")
    new = load_policy(paths[-1])
    changes = compare(load_policy(paths[0]) if base is None else _at_base(base, paths[0], new), new)
    if style == "text":
        for direction, line in report.as_lines(changes):
            say(line, _COLOURS[direction])
        say(report.tally(changes))
    else:
        click.echo((report.as_json if style == "json" else report.as_markdown)(changes).encode())
    if any(change.direction in _CAUGHT[fail_on] for change in changes):
        sys.exit(FINDING)


def _at_base(revision: str, path: Path, new: Policy) -> Policy:
    try:
        old = load_at(revision, path, new)
    except GitError as error:
        raise CouldNotRun(str(error)) from error
    except PolicyError as error:
        say_problems(error.problems, err=True)
        cause = f"the policy does not load at {revision}, so there is nothing to compare with"
        raise CouldNotRun("; ".join([cause, *getattr(error, "__notes__", ())])) from error
    if old is None:
        moved = "If it was moved, check out the old one and give OLD and NEW."
        say(f"note: {path} held no policy at {revision}, so all of it is new. {moved}", err=True)
    return old or replace(new, tools={})
