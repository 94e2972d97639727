"""Sends the same agents at a real backend, without callgate and then with it."""

from importlib.util import find_spec
from pathlib import Path

import click
from crowd import schedule
from report import plot, print_table
from storm import storm


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True, help="Decides when each task starts.")
@click.option("--seconds", type=click.IntRange(1, 20), default=6, show_default=True, help="Of each storm.")
@click.option("--calm", is_flag=True, help="Sends only the good agents, to show what the engine costs.")
@click.option(
    "--plot",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="storm.png",
    show_default=True,
    help="A PNG, SVG or PDF file.",
)
def main(seed: int, seconds: int, calm: bool, path: Path) -> None:
    tasks = [task for task in schedule(seed, seconds) if task.good or not calm]
    storms = {}
    for name, guarded in (("without callgate", False), ("with callgate", True)):
        click.echo(f"Running {len(tasks)} tasks {name}...", err=True)
        storms[name] = storm(tasks, guarded=guarded)
    print_table(storms)
    if not find_spec("matplotlib"):
        print("No plot was drawn, since matplotlib is not installed: pip install matplotlib")
        return
    try:
        plot(storms, path)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write the plot: {error}") from None
    print(f"The plot is in {path}")


if __name__ == "__main__":
    main()
