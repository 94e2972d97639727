"""The scenarios, and the tests of every ready policy, on every store."""

from pathlib import Path

import pytest

from callgate.review.testing.reader import find_test_files, read_suite
from callgate.review.testing.runner import run_suite

ROOT = Path(__file__).parents[1]
POLICIES = sorted(folder for folder in (ROOT / "policies").iterdir() if folder.is_dir())


@pytest.mark.parametrize(
    "path", [*find_test_files(ROOT / "tests" / "scenarios"), *POLICIES], ids=lambda path: path.name
)
def test_policy_tests_pass(path, new_store_url):
    suites = map(read_suite, find_test_files(path))
    outcomes = [outcome for suite in suites for outcome in run_suite(suite, new_store=new_store_url)]
    assert outcomes, f"{path.name} has no tests"
    assert {test.name: failure for test, failure in outcomes if failure} == {}
