"""`callgate test`: run policy tests."""

import os
import sys
from collections import Counter
from pathlib import Path

import click

from callgate.cli.console import EXISTING_PATH, FINDING, CouldNotRun, counted, say, say_problems, say_verdicts
from callgate.errors import PolicyError, Problem
from callgate.review.testing.coverage import Coverage, identity
from callgate.review.testing.reader import find_test_files, read_suite
from callgate.review.testing.runner import Failure, run_suite


@click.command("test")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=EXISTING_PATH)
@click.option(
    "--coverage", is_flag=True, help="Name the tools, rules and limits not seen to pass and refuse."
)
@click.option(
    "--fail-under",
    metavar="PERCENT",
    type=click.FloatRange(0, 100),
    help="Fail if a policy's coverage is lower. Implies --coverage.",
)
def command(paths: tuple[Path, ...], coverage: bool, fail_under: float | None) -> None:
    """Run policy tests.

    Each PATH is a test file, or a folder with *.test.yaml or *.test.yml files at any depth.
    """
    files: dict[str, Path] = {}
    for path in paths:
        if not (found := find_test_files(path)):
            raise CouldNotRun(f"no tests found: {path} holds no *.test.yaml or *.test.yml file")
        files |= {os.path.realpath(file): file for file in found}

    tally: Counter[str] = Counter()
    reported: set[Problem] = set()  # test files may share one faulty policy
    policies: dict[frozenset[str], Coverage] = {}
    for file in files.values():
        try:
            suite, observe = read_suite(file), None
            if coverage or fail_under is not None:
                measure = policies.setdefault(identity(suite.policy), Coverage(suite.policy))
                observe = measure.observer(suite.policy)
            for test, failure in run_suite(suite, observe=observe):
                tally["failed" if failure else "passed"] += 1
                if failure:
                    _say_failure(test.name, failure)
        except PolicyError as error:
            say_problems(problem for problem in error.problems if problem not in reported)
            reported.update(error.problems)
            tally["not run"] += 1

    enough = [_say_coverage(measure, fail_under or 0) for measure in policies.values()]
    summary = f"{tally['passed']} passed, {tally['failed']} failed"
    if reported:
        summary += (
            f"; {counted(len(reported), 'problem')}, so {counted(tally['not run'], 'file')} did not run"
        )
    say(summary, "red" if reported or tally["failed"] else "green")
    if reported or tally["failed"] or not all(enough):
        sys.exit(FINDING)


def _say_coverage(coverage: Coverage, least: float) -> bool:
    """Returns whether it is enough."""
    parts = coverage.parts
    gaps = [part for part in parts if part.missing]
    for part in gaps:
        say(f"{part.source}: {part.label} never {' or '.join(part.missing)}", "yellow")
    covered = len(parts) - len(gaps)
    percent = covered * 1000 // len(parts) / 10  # rounded down, so that 100% means all
    enough = covered * 100 >= least * len(parts)
    line = f"{coverage.name}: {percent:g}% covered ({covered} of {len(parts)} tools, rules and limits)"
    say(line if enough else f"{line}, under the {least:g}% required", None if enough else "red")
    return enough


def _say_failure(name: str, failure: Failure) -> None:
    say(f"{failure.source}: FAILED {name}", "red")
    say(f"  expected: {failure.expected}")
    say(f"  actual:   {failure.actual}")
    say_verdicts(failure.verdicts, indent="    ")
    say()
