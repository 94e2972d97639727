"""What the cases share."""

import json
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from workload import SCHEMA

from callgate import Caller, Engine

Work = Callable[[], object]
"""What is timed. It returns something true if every result was right."""

SAM = Caller("sam", ["support"], "acme")
_serials = count()


class Case(NamedTuple):
    label: str  # with {} for the usual size
    usual: int
    prepare: Callable[[int], Work]  # given a size, in an empty working folder

    @property
    def name(self) -> str:
        return self.label.format(f"{self.usual:,}")


def unique() -> str:
    return f"n{next(_serials)}"


def order(**changes: Any) -> dict[str, Any]:
    """Valid arguments for `tool()`, unlike any before them."""
    return {"order_id": f"ORD-{next(_serials) % 1_000_000:06}", "amount": 5, "currency": "EUR"} | changes


def tool(**keys: Any) -> dict[str, Any]:
    return {"schema": SCHEMA, "roles": ["support"], "retry": "read_only"} | keys


def saved(text: str, suffix: str) -> str:
    path = Path(unique() + suffix)
    path.write_text(text, encoding="utf-8")
    return str(path)


def policy_file(tools: dict[str, Any], **top: Any) -> str:
    policy = {"version": 1, "session": {"max_calls": 1_000_000}, "tools": tools} | top
    return saved(json.dumps(policy, indent=1), ".yaml")


def engine_for(tools: dict[str, Any], store: str = "memory://", **top: Any) -> Engine:
    return Engine.load(policy_file(tools, **top), store=store, audit=False)


def lookup(order_id: str, amount: int, currency: str) -> str:
    """Look an order up."""
    return "shipped"
