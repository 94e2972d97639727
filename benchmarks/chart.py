"""Runs two of the comparisons, prints their tables, and draws them as docs/performance.png."""

from pathlib import Path
from typing import Any

import compare_evaluate
import compare_run
from matplotlib.figure import Figure
from timing import print_table


def draw(axes: Any, title: str, times: dict[str, float]) -> None:
    colours = ["#1f6feb" if name.startswith("callgate") else "#9aa4ae" for name in times]
    axes.bar_label(axes.barh(list(times), list(times.values()), color=colours), fmt="%.1f", padding=3)
    axes.set_title(title, loc="left")
    axes.set_xlabel("median µs a call; shorter is faster")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    deciding, running = compare_evaluate.measure(), compare_run.measure()
    for columns in (deciding, running):
        print_table("Median µs a call", columns)
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw(left, "One decision, 100 tools", deciding["100 tools"])
    draw(right, "A guarded call, with an audit file", running["an audit file"])
    figure.savefig(Path(__file__).parents[1] / "docs" / "performance.png", dpi=90)


if __name__ == "__main__":
    main()
