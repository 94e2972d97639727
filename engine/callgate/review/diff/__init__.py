"""What one policy allows that another does not."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from callgate.errors import Source
from callgate.policy.model import Policy, Tool
from callgate.review.diff.calls import call_changes
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change, Example
from callgate.review.diff.facts import Readers
from callgate.review.diff.limits import Limits
from callgate.review.diff.settings import session_changes, setting_changes
from callgate.review.diff.stored_state import find_lost_state, find_removal_effects, has_explicit_concurrency
from callgate.review.diff.values import value_changes
from callgate.review.meaning import Meaning, fingerprint
from callgate.review.roles import inclusions, reads_roles, role_lists

__all__ = ["Change", "Example", "compare"]

_NOWHERE = Source("")


def compare(old: Policy, new: Policy) -> list[Change]:
    """Every change, the wider ones first. An empty list is a proof that the two allow the same."""
    comparison = _Comparison(old, new)
    changes = [change for name in new.tools | old.tools for change in comparison.of_tool(name)]
    changes += find_removal_effects(old, new)
    changes += session_changes(old.session, new.session, comparison.readers)
    distinct = {(change.tool, change.direction, change.summary): change for change in changes}
    return sorted(distinct.values(), key=lambda change: (WIDER, UNDECIDED, NARROWER).index(change.direction))


class _Comparison:
    def __init__(self, old: Policy, new: Policy) -> None:
        self.old, self.new = old, new
        self.readers = Readers(new)
        self._limits = Limits(old, new)
        self._includes_differ = inclusions(old) != inclusions(new)

    def of_tool(self, name: str) -> Iterator[Change]:
        before, after = self.old.tools.get(name), self.new.tools.get(name)
        if before and after and not self._feels_roles(after) and self._form(before) == self._form(after):
            return
        old, new = Meaning(before, self.old) if before else None, Meaning(after, self.new) if after else None
        yield from call_changes(old, new)
        if old and new:
            yield from value_changes(old, new, self.readers)
            yield from setting_changes(old, new)
            yield from find_lost_state(old, new)
            yield from self._limits.changes(old, new)
            yield from self.readers.changes(old.tool, new.tool)

    def _feels_roles(self, tool: Tool) -> bool:
        """Whether a change to what roles include can reach it."""
        if not self._includes_differ:
            return False
        return reads_roles(tool) or any(
            self.old.holders(roles) != self.new.holders(roles) for roles in role_lists(tool)
        )

    def _form(self, tool: Tool) -> tuple[Any, ...]:
        """All of the tool but where it stands."""
        placeless = replace(
            tool,
            source=_NOWHERE,
            sources={},
            rules=tuple(replace(rule, source=_NOWHERE) for rule in tool.rules),
            checks=tuple(replace(check, source=_NOWHERE) for check in tool.checks),
            limits=(),
        )
        return fingerprint(placeless), has_explicit_concurrency(tool), *map(self._limits.form, tool.limits)
