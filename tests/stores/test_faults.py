"""A short run of the fault benchmark."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "faults.py"


def bombard(store, effects):
    command = [sys.executable, BENCHMARK, store, "--effects", str(effects)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stderr == ""
    rows = (line.strip().rsplit(maxsplit=1) for line in done.stdout.splitlines()[1:])
    return done.returncode, {name: int(count) for name, count in rows}


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_no_side_effect_runs_twice_or_goes_unrecorded(request, store):
    if store == "redis":
        request.getfixturevalue("redis_server")  # to skip where there is none
    status, counts = bombard(store, 300)
    assert (status, counts["ran twice"], counts["started, yet not recorded"]) == (0, 0, 0)
    assert counts["recorded done"] + counts["recorded unknown"] == 300
    assert counts["workers killed"] > 0
    assert counts["store outages"] == 1
    assert store == "sqlite" or counts["Redis killed"] == 2


def test_the_benchmark_catches_a_store_that_is_not_shared():
    status, counts = bombard("memory", 25)
    assert status == 1
    assert counts["ran twice"] > 0
