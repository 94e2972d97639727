"""The storms side by side, as a table and as a plot."""

from pathlib import Path
from typing import Any

Storms = dict[str, dict[str, Any]]

# A figure's key, label and decimal places.
PLOTTED = [
    ("duplicates", "Duplicate refunds paid", 0),
    ("refused", "Good calls wrongly refused", 0),
    ("overruns", "Requests running after a timeout", 0),
    ("peak", "Backend peak concurrency", 0),
    ("cpu_seconds", "Backend CPU (s)", 1),
    ("p50", "Good calls, p50 (ms)", 1),
    ("p99", "Good calls, p99 (ms)", 0),
    ("success", "Good tasks that succeeded (%)", 1),
]
PRINTED = [
    *PLOTTED,
    ("overrun_seconds", "Time run after timeouts (s)", 1),
    ("requests", "Requests that reached the backend", 0),
    ("agent_cpu_seconds", "CPU of agents and engine (s)", 1),
    ("good_tasks", "Good tasks", 0),
    ("good_calls", "Good calls", 0),
]
COLOURS = ["#d55e00", "#0072b2"]


def print_table(storms: Storms) -> None:
    print(" " * 34 + "".join(f"{name:>18}" for name in storms))
    for key, label, places in PRINTED:
        print(f"{label:34}" + "".join(f"{figures[key]:18.{places}f}" for figures in storms.values()))
    for name, figures in storms.items():
        for code, count in figures["refusals"].items():
            print(f"Good calls refused as {code}, {name}: {count}")


def plot(storms: Storms, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    keys: list[Any] = [key for key, _, _ in PLOTTED]
    panels = figure.subplot_mosaic([["timeline"] * 4, keys[:4], keys[4:]], height_ratios=[1.4, 1, 1])
    timeline = panels["timeline"]
    for (name, figures), colour in zip(storms.items(), COLOURS, strict=True):
        timeline.step(*zip(*figures["timeline"], strict=True), where="post", label=name, color=colour, lw=1)
    timeline.set_title("Requests in flight at the backend", fontsize=11)
    timeline.set(xlabel="seconds", xlim=0, ylim=0)
    timeline.legend(frameon=False)
    timeline.spines[["top", "right"]].set_visible(False)
    for key, label, places in PLOTTED:
        panel, values = panels[key], [figures[key] for figures in storms.values()]
        bars = panel.bar([name.split()[0] for name in storms], values, color=COLOURS, width=0.6)
        panel.bar_label(bars, fmt=f"%.{places}f", padding=2)
        panel.set_title(label, fontsize=11)
        panel.set(yticks=[], ylim=(0, 1.25 * max(values) or 1))
        panel.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=90)
