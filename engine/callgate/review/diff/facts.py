"""Changes to what a tool tells its session, judged by the rules and limits that read it."""

from collections.abc import Iterator
from functools import cached_property

from callgate.policy.model import Clause, Condition, Not, Policy, Tool
from callgate.policy.paths import ValuePath
from callgate.policy.reads import clause_paths, conditionals, key_paths, paths_read
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change, Direction
from callgate.review.meaning import is_item_test, truth_of

_MARKS = ValuePath(("session", "marks"))
_OPPOSITE: dict[Direction, Direction] = {WIDER: NARROWER, NARROWER: WIDER, UNDECIDED: UNDECIDED}


class Readers:
    def __init__(self, new: Policy) -> None:
        self._new = new

    @cached_property
    def names(self) -> set[tuple[str, ...]]:
        """What the new policy reads of a session. The empty tuple is all of it."""
        paths = (path for tool in self._new.tools.values() for path in paths_read(tool, shadow=False))
        return {path.steps[1:2] for path in paths if path.root == "session"}

    def read(self, name: str) -> bool:
        return not self.names.isdisjoint({(name,), ()})

    def changes(self, old: Tool, new: Tool) -> Iterator[Change]:
        for mark in sorted(old.marks ^ new.marks):
            added = mark in new.marks
            summary = f"it {'now marks' if added else 'no longer marks'} the session {mark}"
            for direction in sorted(set(self._effects_of_marking(mark))):
                source = (new if new.marks else old).source_of("marks")
                yield Change(new.name, direction if added else _OPPOSITE[direction], summary, source)
        for name in new.remember | old.remember:
            before, after = old.remember.get(name), new.remember.get(name)
            if before != after and self.read(name):
                summary = (
                    f"session.{name} came from {before or 'elsewhere'}, and comes from {after or 'elsewhere'}"
                )
                yield Change(new.name, UNDECIDED, summary, new.source_of("remember"))

    def _effects_of_marking(self, mark: str) -> Iterator[Direction]:
        """Rules that only the old policy has are reported as removed."""
        for tool in self._new.tools.values():
            if any(map(_MARKS.overlaps, key_paths(tool, shadow=False))):
                yield UNDECIDED
            for owner in (owner for owner in conditionals(tool) if not owner.shadow):
                yield from _effects(owner.when, mark, NARROWER)
                yield from _effects(owner.unless, mark, WIDER)


def _effects(condition: Condition | None, mark: str, if_truer: Direction) -> Iterator[Direction]:
    if isinstance(condition, Not):
        yield from _effects(condition.part, mark, _OPPOSITE[if_truer])
    elif isinstance(condition, Clause):
        if condition.path == _MARKS and is_item_test(condition):
            is_each = condition.test.name == "each"
            if truth_of(condition, {"session": {"marks": [mark]}}) is not is_each:
                yield _OPPOSITE[if_truer] if is_each else if_truer
        elif any(map(_MARKS.overlaps, clause_paths(condition))):
            yield UNDECIDED
    elif condition is not None:
        for part in condition.parts:
            yield from _effects(part, mark, if_truer)
