import subprocess
import sys
from pathlib import Path


def test_four_workers_keep_one_key_and_one_budget():
    script = Path(__file__).parents[1] / "examples" / "workers" / "run.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, check=True)
    one_refund, many = (line.partition(": ")[2].split(", ") for line in done.stdout.splitlines())
    assert "1 ok" in one_refund
    assert {count.split()[1] for count in one_refund} <= {"ok", "in_progress", "replayed"}
    assert many == ["36 budget_exhausted", "4 ok"]
