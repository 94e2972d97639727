"""Which tools exist, and for whom."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from callgate.checks.chain import Chain
from callgate.checks.names import NameIndex
from callgate.checks.refusal import Refusal
from callgate.policy.model import ANYONE, Policy

_MOST_LISTED = 12


class Standing:
    """A set of roles, with all that they include."""

    def __init__(self, given: list[str], roles: frozenset[str]) -> None:
        self.given = given
        self.lacks_all = (roles | {ANYONE}).isdisjoint  # of a tool's roles
        self.role_list = sorted(roles)
        self.unknown_tool: Refusal | None = None


class Allowlist:
    def __init__(self, policy: Policy, chains: Mapping[str, Chain]) -> None:
        self._included = policy.roles
        self._chains = chains
        self._names = NameIndex(chains)
        self.standing: Callable[[Any], Standing] = lru_cache(maxsize=4096)(self._standing)
        self._cached_unknown = lru_cache(maxsize=1024)(self._unknown)

    def _standing(self, roles: Collection[str]) -> Standing:
        names = [str.__str__(role) for role in roles if isinstance(role, str)]
        return Standing(names, frozenset(names).union(*(self._included.get(name, ()) for name in names)))

    def usable(self, standing: Standing) -> list[Chain]:
        return [chain for chain in self._chains.values() if not standing.lacks_all(chain.tool.roles)]

    def unknown(self, name: object, standing: Standing) -> Refusal:
        """Suggests only tools that this caller may use, and never repeats the name that it was given."""
        return self._cached_unknown(name if isinstance(name, str) and len(name) < 256 else "", standing)

    def _unknown(self, name: str, standing: Standing) -> Refusal:
        for near in self._names.near(name):
            if not standing.lacks_all(self._chains[near].tool.roles):
                return _unknown_tool(f"Did you mean {near}?")
        if standing.unknown_tool is None:
            names = [chain.tool.name for chain in self.usable(standing)]
            if not names:
                advice = "You may use no tools."
            elif len(names) <= _MOST_LISTED:
                advice = f"You may use: {', '.join(names)}."
            else:
                advice = "Use a name from your list of tools."
            standing.unknown_tool = _unknown_tool(advice)
        return standing.unknown_tool


def _unknown_tool(advice: str) -> Refusal:
    return Refusal("unknown_tool", f"There is no such tool. {advice}", "allowlist")
