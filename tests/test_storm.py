import importlib
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "storm")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return importlib.import_module


def test_a_seed_fixes_the_schedule(example):
    def starts(seed):
        return [(task.start, task.agent) for task in example("crowd").schedule(seed, 2)]

    assert starts(1) == starts(1) != starts(2)


def test_a_blind_retry_pays_again_only_without_the_engine(example, tmp_path, capsys):
    tasks = example("crowd").schedule(seed=1, seconds=0.1)
    bare, guarded = (example("storm").storm(tasks, guarded=flag, timeout=0.3) for flag in (False, True))

    assert (bare["duplicates"], guarded["duplicates"]) == (2, 0)
    assert guarded["refunded"] >= 1
    assert guarded["requests"] < bare["requests"]
    assert bare["good_tasks"] == guarded["good_tasks"] == 4
    assert bare["refused"] == 0
    assert list(tmp_path.iterdir()) == []

    example("report").print_table({"without": bare, "with": guarded})
    assert "Duplicate refunds paid 2 0" in " ".join(capsys.readouterr().out.split())
