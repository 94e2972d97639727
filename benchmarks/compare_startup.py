"""Importing the package, and loading 1,000 tools that each have a schema and a rule of their own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import workload
import yaml
from contenders import callgate_policy
from timing import print_table

ROUNDS = 7
TIMED = "from time import perf_counter as now; a = now(); {}; b = now(); {}; print(b - a, now() - b)"
PROGRAMS = {
    "callgate": ("from callgate import Engine", "Engine.load('callgate.yaml', store='memory://')"),
    "Edictum": ("from edictum import Edictum", "Edictum.from_yaml('edictum.yaml')"),
}


def policies() -> dict[str, Any]:
    tools = workload.make_tools(1000)
    ours = callgate_policy(tools)
    defaults, rules = ours.pop("defaults"), []
    for number, name in enumerate(tools):
        tool = ours["tools"][name] = json.loads(json.dumps(defaults | ours["tools"][name]))
        pattern = tool["schema"]["properties"]["order_id"]["pattern"] = f"^O{number}-[0-9]{{6}}$"
        bound = tool["rules"][0]["when"]["args.amount"]["gt"] = workload.MANAGERS_ABOVE + number
        faults = [
            {"principal.role": {"not_in": tools[name]}},
            {"not": {"args.order_id": {"matches": pattern}}},
            {"not": {"args.amount": {"gte": 1}}},
            {"args.amount": {"gt": workload.MAX_AMOUNT}},
            {"not": {"args.currency": {"in": list(workload.CURRENCIES)}}},
            {"all": [{"principal.role": {"not_equals": "manager"}}, {"args.amount": {"gt": bound}}]},
        ]
        block = {"action": "block", "message": "Refused."}
        rules.append({"id": name, "type": "pre", "tool": name, "when": {"any": faults}, "then": block})
    theirs = {"apiVersion": "edictum/v1", "kind": "Ruleset", "metadata": {"name": "orders"}}
    return {"callgate.yaml": ours, "edictum.yaml": theirs | {"defaults": {"mode": "enforce"}, "rules": rules}}


def main() -> None:
    times: dict[str, list[list[float]]] = {name: [] for name in PROGRAMS}
    with tempfile.TemporaryDirectory() as folder:
        for name, policy in policies().items():
            Path(folder, name).write_text(yaml.safe_dump(policy), encoding="utf-8")
        # Both run from compiled bytecode, as an installed package does.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/compiled"}
        for _ in range(1 + ROUNDS):
            for name, program in PROGRAMS.items():
                output = subprocess.check_output(
                    [sys.executable, "-c", TIMED.format(*program)], cwd=folder, env=env
                )
                times[name].append([float(word) * 1000 for word in output.split()])
    columns = {
        title: {name: median(run[index] for run in runs[1:]) for name, runs in times.items()}
        for index, title in enumerate(("import", "load"))
    }
    print_table("Median ms, in a new process", columns)
