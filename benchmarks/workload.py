"""The work that every contender is given: tools, callers, and a seeded stream of calls."""

import json
import random
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

ROLES = ("manager", "support", "billing", "sales", "audit")
USERS = {f"user{number}": ROLES[number % len(ROLES)] for number in range(50)}
CALLS_PER_SESSION = 100

ORDER_ID = "^ORD-[0-9]{6}$"
CURRENCIES = ["EUR", "GBP", "USD"]
MAX_AMOUNT = 100_000
MANAGERS_ABOVE = 50_000
MAX_NOTE = 200
MAX_REPEATS = 5
MAX_PER_MINUTE = 10_000  # for one caller and tool: counted on every call, and never reached

SCHEMA = {
    "type": "object",
    "properties": {
        "order_id": {"type": "string", "pattern": ORDER_ID},
        "amount": {"type": "integer", "minimum": 1, "maximum": MAX_AMOUNT},
        "currency": {"enum": CURRENCIES},
        "note": {"type": "string", "maxLength": MAX_NOTE},
    },
    "required": ["order_id", "amount", "currency"],
    "additionalProperties": False,
}

# Only faults that every contender can see.
_BAD_ARGUMENTS: list[dict[str, Any]] = [
    {"order_id": "ORD-12"},
    {"amount": 0},
    {"currency": "XXX"},
    {"note": "x" * (MAX_NOTE + 1)},
]


class Request(NamedTuple):
    tool: str
    text: str
    user: str
    session: str
    allowed: bool  # the right verdict


def make_tools(number: int) -> dict[str, list[str]]:
    """Each tool's name, with the two roles that may call it."""
    return {f"tool_{n}": [ROLES[n % len(ROLES)], ROLES[(n + 1) % len(ROLES)]] for n in range(number)}


def requests(tools: dict[str, list[str]]) -> Iterator[Request]:
    """Calls of which 80% are allowed, and 5% each fail on the tool, the role, the arguments and the rule."""
    rng = random.Random(0)
    serials = count()
    for session in count():
        user = f"user{session % len(USERS)}"
        role = USERS[user]
        open_tools = [name for name, roles in tools.items() if role in roles]
        closed_tools = [name for name, roles in tools.items() if role not in roles]
        # Managers, a fifth of the callers, cannot break the rule, so the others make up their share.
        against_rule = 0 if role == "manager" else 6.25
        faults = {None: 85 - against_rule, "tool": 5, "role": 5, "arguments": 5, "rule": against_rule}
        for fault in rng.choices(list(faults), list(faults.values()), k=CALLS_PER_SESSION):
            serial = next(serials)
            arguments = {
                "order_id": f"ORD-{serial % 1_000_000:06}",
                "amount": rng.randint(1, MAX_AMOUNT if role == "manager" else MANAGERS_ABOVE),
                "currency": rng.choice(CURRENCIES),
            }
            if serial % 2:
                arguments["note"] = "The parcel arrived damaged."
            if fault == "rule":
                arguments["amount"] = rng.randint(MANAGERS_ABOVE + 1, MAX_AMOUNT)
            elif fault == "arguments":
                arguments |= rng.choice(_BAD_ARGUMENTS)
            tool = rng.choice(closed_tools if fault == "role" else open_tools)
            tool = f"{tool}_v2" if fault == "tool" else tool
            yield Request(tool, json.dumps(arguments), user, f"session{session}", fault is None)
