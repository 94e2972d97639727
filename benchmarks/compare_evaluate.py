"""One decision, from JSON text to a settled verdict, as tools and sessions grow."""

from itertools import islice

import contenders
from timing import print_table, race
from workload import make_tools, requests

CONTENDERS = {
    "callgate": contenders.callgate,
    "Pydantic and limits, by hand": contenders.hand_written,
    "Microsoft PolicyEvaluator": contenders.policy_evaluator,
    "Edictum": contenders.edictum,
}


def measure() -> dict[str, dict[str, float]]:
    columns = {}
    for number in (10, 100, 1000):
        tools = make_tools(number)
        judges = {name: set_up(tools) for name, set_up in CONTENDERS.items()}
        columns[f"{number:,} tools"] = race(judges, requests(tools))
    return columns


def main() -> None:
    print_table("Median µs a call", measure())

    tools = make_tools(100)
    crowded = contenders.callgate(tools)
    for number, request in enumerate(islice(requests(tools), 100_000)):
        crowded(request.tool, request.text, request.user, f"earlier{number}")
    judges = {"callgate": contenders.callgate(tools), "with 100,000 live sessions": crowded}
    print()
    print_table("Median µs a call", {"100 tools": race(judges, requests(tools))})
