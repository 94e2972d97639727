"""Changes to rates and budgets. An edited limit is compared with its old self."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import compress, product
from math import ceil

from msgspec.structs import replace

from callgate.errors import Source
from callgate.policy.model import Limit, Policy
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change, Direction, Finding
from callgate.review.diff.edits import edit_text
from callgate.review.diff.scopes import scope_findings
from callgate.review.meaning import Meaning, fingerprint
from callgate.review.proof import satisfiable
from callgate.review.wording import rule_text

# Which of a limit's traits two versions may agree in: the fewest differences first, then the slightest.
_NEAREST_FIRST = sorted(product((True, False), repeat=6), key=sum, reverse=True)


def fits_within(most: float, every: float, other_most: float, other_every: float) -> bool:
    """Whether traffic that keeps to the first window always keeps to the second."""
    windows = ceil(Fraction(str(other_every)) / Fraction(str(every)))
    return Fraction(str(most)) * windows <= Fraction(str(other_most))


class Limits:
    def __init__(self, old: Policy, new: Policy) -> None:
        self._lasting = old.tools.keys() & new.tools.keys()
        self._forms: dict[int, tuple[bytes, int]] = {}
        self._groups: dict[frozenset[str], int] = {}  # numbered, since one may hold every tool

    def form(self, limit: Limit) -> tuple[bytes, int]:
        """What it says, and the tools in both policies that share it."""
        if id(limit) not in self._forms:
            group = self._groups.setdefault(limit.tools & self._lasting, len(self._groups))
            self._forms[id(limit)] = _terms(limit), group
        return self._forms[id(limit)]

    def changes(self, old: Meaning, new: Meaning) -> Iterator[Change]:
        name = new.tool.name
        before, after = self._enforced(old), self._enforced(new)
        left = {id(limit) for limit in (*before, *after)}
        for one, other in self._pairs(before, after, left):
            for direction, summary in self._edited(old, one, new, other):
                yield Change(name, direction, summary, other.source)
            if one.max and not _keeps_count(one, other) and _counts_any_call(old, one):
                yield Change(name, WIDER, _describe_restart(one, other), other.source)
        for direction, state, side, limits in (
            (WIDER, "removed", old, before),
            (NARROWER, "new", new, after),
        ):
            for limit in limits:
                if id(limit) in left and _counts_any_call(side, limit):
                    summary = f"{_get_label(limit)} is {state}: {rule_text(limit)}"
                    yield Change(name, direction, summary, limit.source)

    def _enforced(self, meaning: Meaning) -> list[Limit]:
        """One that is written twice stops no more than it does once."""
        return list({self.form(limit): limit for limit in meaning.tool.limits if not limit.shadow}.values())

    def _pairs(
        self, before: list[Limit], after: list[Limit], left: set[int]
    ) -> Iterator[tuple[Limit, Limit]]:
        """Each limit with its nearest other version. Those that are paired are taken out of `left`."""
        traits = {id(limit): self._traits(limit) for limit in (*before, *after)}
        # By id first. Then those that keep their count, so that no restart is reported where there is none.
        for attribute, agreeing in product(("id", "key", "sum"), _NEAREST_FIRST):
            before, after = ([limit for limit in side if id(limit) in left] for side in (before, after))
            if not (before and after):
                return
            waiting: defaultdict[object, list[Limit]] = defaultdict(list)
            for other in reversed(after):
                waiting[getattr(other, attribute), *compress(traits[id(other)], agreeing)].append(other)
            for one in (one for one in before if one.id or attribute != "id"):
                if alike := waiting[getattr(one, attribute), *compress(traits[id(one)], agreeing)]:
                    left -= {id(one), id(alike[-1])}
                    yield one, alike.pop()

    def _traits(self, limit: Limit) -> tuple[object, ...]:
        """The weightiest first."""
        conditions = fingerprint((limit.when, limit.unless))
        return self.form(limit)[1], conditions, limit.per, limit.every, limit.then, limit.max

    def _edited(self, old: Meaning, before: Limit, new: Meaning, after: Limit) -> Iterator[Finding]:
        directions = {direction for direction, _ in scope_findings("", before.per, after.per)}
        directions |= {
            *_loosened(old, before, new, after, WIDER),
            *_loosened(new, after, old, before, NARROWER),
        }
        was, now = rule_text(before), rule_text(after)
        for direction in sorted(directions):
            edit = (
                f"{_get_label(after)} {edit_text(was, now)}"
                if was != now
                else f"other calls count in [{now}]"
            )
            yield direction, edit
        if self.form(before)[1] != self.form(after)[1]:
            if (before.tools - after.tools) & self._lasting:
                yield WIDER, f"fewer tools share the limit [{now}]"
            if (after.tools - before.tools) & self._lasting:
                yield NARROWER, f"more tools share the limit [{now}]"


def _terms(limit: Limit) -> bytes:
    return fingerprint(replace(limit, tools=frozenset(), source=Source("")))


def _get_label(limit: Limit) -> str:
    return f"limit {limit.id}" if limit.id else "a limit"


def _counts_any_call(meaning: Meaning, limit: Limit) -> bool:
    return satisfiable(meaning.counted, [meaning.passes(limit)], meaning.definitions) is not False


def _keeps_count(before: Limit, after: Limit) -> bool:
    return before.id_key == after.id_key if before.id else before.key == after.key


def _describe_restart(before: Limit, after: Limit) -> str:
    if (before.per, before.sum) != (after.per, after.sum):
        cause = "its per or sum changed; add the new limit beside the old one, and remove that later"
    elif before.id is None:
        cause = "it had no id; to keep the count, add an id in an earlier change"
    elif before.id == after.id:
        cause = "it moved between a tool and the top level"
    else:
        cause = f"its id is now {after.id}" if after.id else "its id is removed"
    return f"{_get_label(before)} [{rule_text(before)}] restarts its count from zero: {cause}"


def _loosened(
    one: Meaning, limit: Limit, other: Meaning, edited: Limit, direction: Direction
) -> Iterator[Direction]:
    """`direction`, if `edited` lets through something that `limit` stops."""
    if limit.sum != edited.sum or not fits_within(edited.max, edited.every, limit.max, limit.every):
        yield direction
    if (limit.then, edited.then) == ("deny", "approve"):
        yield direction
    exempt, now_exempt = one.passes(limit), other.passes(edited)
    if fingerprint(exempt) != fingerprint(now_exempt):
        definitions = one.definitions | other.definitions
        escapes = satisfiable([*one.counted, *other.counted, now_exempt], [exempt], definitions)
        if escapes is not False:
            yield direction if escapes else UNDECIDED
