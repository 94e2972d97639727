"""Calls made straight to the engine: running, refusals, large arguments and large results."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from callgate import Call
from growth.cases import SAM, Case, Work, engine_for, lookup, order, tool, unique

KIB = 1024
LEVELS = 30
ROW = {"type": "object", "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}}}
TREE = {"type": "object", "properties": {"count": {"type": "integer"}, "child": {"$ref": "#/$defs/tree"}}}
LARGE = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "pattern": "^[a-z ]*$"},
        "rows": {"type": "array", "items": ROW},
        "trees": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
    },
    "$defs": {"tree": TREE},
}
LARGE_AMOUNT = {"id": "large", "when": {"args.amount": {"gt": 1}}}
SAME = json.dumps(order())
TOO_LARGE = json.dumps(order(note="x" * 1024 * KIB))

# Each code, with the tool's keys and the arguments that bring it about from the second call on.
REFUSALS: dict[str, tuple[dict[str, Any], Callable[[], Any]]] = {
    "forbidden": ({"roles": []}, order),
    "too_large": ({}, lambda: unique() + TOO_LARGE),
    "malformed_arguments": ({}, lambda: "{" + unique()),
    "invalid_arguments": ({}, lambda: order(amount=0)),
    "denied": ({"rules": [LARGE_AMOUNT | {"then": "deny"}]}, order),
    "approval_required": ({"rules": [LARGE_AMOUNT | {"then": "approve"}]}, lambda: SAME),
    "repeat_limit": ({"repeat": 1}, lambda: SAME),
    "duplicate_call": ({"retry": "side_effecting"}, lambda: SAME),
    "replayed": ({"retry": "side_effecting", "idempotency": {"key": ["args.order_id"]}}, lambda: SAME),
    "idempotency_conflict": ({"retry": "side_effecting", "idempotency": {"key": ["args.amount"]}}, order),
    "rate_limited": ({"limits": [{"max": 1, "every": "1h"}]}, order),
    "budget_exhausted": ({"limits": [{"max": 5, "sum": "args.amount", "every": "1h"}]}, order),
    "concurrency_limit": ({"concurrency": 1}, order),
    "in_progress": ({"retry": "side_effecting"}, lambda: SAME),
    "outcome_unknown": ({"retry": "side_effecting"}, lambda: SAME),
    "circuit_open": ({"breaker": {"failures": 1, "cooldown": "1h"}}, order),
    "unknown_tool": ({}, order),
    "session_limit": ({}, order),
}


def refusals(code: str, number: int) -> Work:
    keys, arguments = REFUSALS[code]
    session = {"max_calls": 1 if code == "session_limit" else 1_000_000}
    engine = engine_for({"lookup": tool(**keys)}, session=session)
    name = "look_up" if code == "unknown_tool" else "lookup"

    def work() -> bool:
        fresh = engine.fresh()
        with fresh.evaluate(Call(name, arguments()), SAM) as first:
            if code in ("outcome_unknown", "circuit_open"):
                first.fail(TimeoutError())
            elif first and code not in ("concurrency_limit", "in_progress"):
                first.succeed("shipped")
            return all(fresh.evaluate(Call(name, arguments()), SAM).code == code for _ in range(number))

    return work


def run(number: int) -> Work:
    engine = engine_for({"lookup": tool()})
    return lambda: all(engine.run(Call("lookup", order()), SAM, lookup).ok for _ in range(number))


def run_all(number: int) -> Work:
    engine = engine_for({"lookup": tool()})

    def work() -> bool:
        results = engine.run_all([Call("lookup", order()) for _ in range(number)], SAM, lookup)
        return [result.value for result in results] == ["shipped"] * number

    return work


def listing(number: int) -> Work:
    engine = engine_for({f"tool_{n}": tool() for n in range(number)})
    return lambda: len(engine.tools(SAM)) == number


def long_string(size: int, wrong: bool) -> dict[str, Any]:
    return {"text": "some words " * (size // 11) + "!" * wrong}


def many_items(size: int, wrong: bool) -> dict[str, Any]:
    return {"rows": [{"sku": f"{n:06}", "count": "7" if wrong else 777} for n in range(size // 33)]}


def deep(size: int, wrong: bool) -> dict[str, Any]:
    tree: dict[str, Any] = {"count": "7" if wrong else 777}
    for _ in range(LEVELS):
        tree = {"count": 777, "child": tree}
    return {"trees": [tree] * (size // (len(json.dumps(tree)) + 2))}


def large(shape: Callable[[int, bool], Any], form: str, fate: str, kib: int) -> Work:
    engine = engine_for({"save": tool(schema=LARGE, coerce=fate == "coerced")})
    arguments = shape(kib * KIB, fate != "valid")
    sent = json.dumps(arguments) if form == "text" else arguments
    code = "invalid_arguments" if fate == "invalid" else "ok"

    def work() -> bool:
        with engine.evaluate(Call("save", sent, session=unique()), SAM) as decision:
            return decision.code == code

    return work


def redaction(output: dict[str, Any], number: int) -> Work:
    engine = engine_for({"lookup": tool(output=output)})
    rows = [{"id": n, "name": f"Customer {n}", "card": f"{n:016}", "paid": True} for n in range(number)]
    shown = [row | {"card": "[redacted]"} for row in rows]
    return lambda: engine.run(Call("lookup", order()), SAM, lambda **_: rows).value == shown


def cases() -> Iterator[Case]:
    yield Case("`run`, {} calls", 100, run)
    yield Case("`run_all`, {} calls", 10, run_all)
    yield Case("`tools()`, {} tools", 100, listing)
    for code in REFUSALS:
        yield Case(f"`{code}`, {{}} calls", 3 if code == "too_large" else 100, partial(refusals, code))
    for shape in (long_string, many_items, deep):
        for form in ("text", "mapping"):
            for fate in ("valid", "invalid") if shape is long_string else ("valid", "invalid", "coerced"):
                label = f"{shape.__name__.replace('_', ' ')}, {fate}, {{}} KiB of {form}"
                yield Case(label, 102, partial(large, shape, form, fate))
    yield Case("redacting a field, {} rows", 1000, partial(redaction, {"redact": ["card"]}))
    yield Case("redacting a pattern, {} rows", 1000, partial(redaction, {"patterns": ["[0-9]{16}"]}))
