"""Indexes by tenant of pending approvals and unsettled side effects.

An entry has the name of its record, and holds only the record's sort key, so a listing reads no arguments
but its own tenant's.
"""

from typing import Any

from callgate.calls import get_tenant_key
from callgate.state.plan import Address, Step, put

INDEXED = "indexed"
"""A key in each record that was written with its entry. Records from release 0.1 lack it."""


def get_index_group(group: str, tenant: str | None) -> str:
    return f"{group}:{get_tenant_key(tenant)}"


def get_sort_key(value: dict[str, Any]) -> list[Any]:
    """Oldest first. Run ids count up, which orders the calls that share an instant."""
    run_id = value.get("ticket") or value["id"]
    return [value["at"], len(run_id), run_id]


def build_entry(address: Address, tenant: str | None, value: dict[str, Any], ttl: float) -> Step:
    """Return the step that indexes the record `value`, which is at `address`."""
    group, name = address
    return put(get_index_group(group, tenant), name, ttl, value["id"], get_sort_key(value))
