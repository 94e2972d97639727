"""Changes as JSON, as lines of text, and as Markdown for a pull request."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from callgate.policy.hints import harmless
from callgate.review import markdown
from callgate.review.diff.changes import Change, Direction, Example

_MOST_NAMES = 5
_LONGEST_COMMENT = 60_000  # GitHub takes 65,536 characters


def as_json(changes: list[Change]) -> str:
    return json.dumps({"changes": list(map(_as_data, changes))}, indent=2)


def _as_data(change: Change) -> dict[str, Any]:
    data = {**to_builtins(change), "source": change.source and str(change.source)}
    # A program replays an example in a new session, where one that needs marks would not show the change.
    return data | {"example": None} if change.example and change.example.marks else data


def tally(changes: list[Change]) -> str:
    counts = Counter(change.direction for change in changes)
    return ", ".join(f"{count} {direction}" for direction, count in counts.items()) or "no change"


def as_lines(changes: list[Change]) -> Iterator[tuple[Direction | None, str]]:
    """Each line, with the direction that it opens with."""
    for change, tools in _grouped(changes):
        yield change.direction, f"{change.direction:9}  {tools}: {change.summary}"
        yield None, f"{'':9}  at {change.source}"
        if change.example:
            yield None, f"{'':9}  example: {_example_text(change.example, change.tool)}"


def as_markdown(changes: list[Change]) -> str:
    lines = [f"### callgate diff: {tally(changes)}", ""]
    if changes:
        lines += ["| Direction | Tool | Change | Where | Example |", "|---|---|---|---|---|"]
    rows, size = _grouped(changes), 0
    for shown, (change, tools) in enumerate(rows):
        example = _example_text(change.example, change.tool) if change.example else ""
        cells = map(markdown.text, (tools, change.summary, str(change.source), example))
        direction = change.direction if change.direction == "narrower" else f"**{change.direction}**"
        lines.append(f"| {direction} | {' | '.join(cells)} |")
        size += len(lines[-1])
        if size > _LONGEST_COMMENT:
            lines[-1:] = ["", f"{len(rows) - shown} more do not fit here. Run `callgate diff` to see them."]
            break
    return "\n".join(lines).rstrip()


def _grouped(changes: list[Change]) -> list[tuple[Change, str]]:
    """One edit to a default or a shared limit is one entry, with the tools that it reaches."""
    groups: dict[Any, list[Change]] = {}
    for change in changes:
        summary = change.summary.replace(f" call {change.tool}", " call", 1)
        groups.setdefault((change.direction, summary, change.source), []).append(change)
    return [(_for_all(group), _names([one.tool or "session" for one in group])) for group in groups.values()]


def _for_all(group: list[Change]) -> Change:
    """Its tool is kept only to say which of several the example calls."""
    first = group[0]
    if len(group) == 1:
        return replace(first, tool=None)
    return replace(first, summary=first.summary.replace(f" call {first.tool}", " call these", 1))


def _names(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _example_text(example: Example, tool: str | None) -> str:
    caller = example.caller
    known = {"id": caller["id"]} if caller["id"] != "someone" else {}
    known |= {"tenant": caller["tenant"]} if caller["tenant"] is not None else {}
    known |= caller["attrs"]
    who = " and ".join(caller["roles"]) or "a caller with no role"
    about, arguments = (harmless(json.dumps(part, ensure_ascii=False)) for part in (known, example.arguments))
    sends = f"{who}{f' {about}' * bool(known)} sends {arguments}{f' to {tool}' * bool(tool)}"
    where = harmless(f" in a session marked {' and '.join(example.marks)}") * bool(example.marks)
    return f"{sends}{where}: was {example.before}, now {example.after}"
