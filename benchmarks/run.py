"""Run the named comparisons, or all. Each is a `compare_NAME.py` in this folder, with a `main()`."""

import importlib
import os
import platform
import sys
from pathlib import Path


def main() -> None:
    known = sorted(path.stem.removeprefix("compare_") for path in Path(__file__).parent.glob("compare_*.py"))
    names = sys.argv[1:] or known
    if not set(names) <= set(known):
        raise SystemExit(f"Choose from: {', '.join(known)}")
    print(
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    )
    for name in names:
        comparison = importlib.import_module(f"compare_{name}")
        print(f"\n{comparison.__doc__}\n", flush=True)
        comparison.main()


if __name__ == "__main__":
    main()
