"""Changes to what one call gets: roles, schema and rules.

A call fares better under one version only if that version admits it, and it fails a demand that only the
other makes. So each such demand is one question to the prover, and an unchanged one costs nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from callgate.errors import Source
from callgate.review.diff import phrases
from callgate.review.diff.approvers import approvers_of, is_as_strict
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change
from callgate.review.diff.gaps import Gap
from callgate.review.diff.lines import edit_source
from callgate.review.diff.witnesses import Witnesses
from callgate.review.meaning import ANY_CALL, Demand, Meaning, fingerprint
from callgate.review.proof import satisfiable

# For one tool, each way. A question costs about the square of the number of the tool's demands.
_MOST_WORK: Final = 250_000


def call_changes(old: Meaning | None, new: Meaning | None) -> Iterator[Change]:
    """None stands for a policy that lacks the tool."""
    witnesses = Witnesses(old, new)
    opened = list(_changes(witnesses, new, old, is_wider=True)) if new else []
    yield from opened
    if old:
        for change in _changes(witnesses, old, new, is_wider=False):
            # With nothing opened, it is proved that no call fares better.
            if change.direction == NARROWER or not opened:
                yield replace(change, direction=NARROWER)


def _changes(
    witnesses: Witnesses, better: Meaning, worse: Meaning | None, *, is_wider: bool
) -> Iterator[Change]:
    name = better.tool.name
    if worse is None:
        gaps = [Gap("tool", better, None, None, better.admitted)]
    else:
        unmet = _unmet(better, worse)
        size = max(len(side.refusing) + len(side.asking) for side in (better, worse))
        most = 1 + _MOST_WORK // size**2
        gaps = [_gap(better, worse, demand) for demand in unmet[:most]]
        if left := len(unmet[most:]):
            source = (better if is_wider else worse).tool.source
            yield Change(name, UNDECIDED, phrases.unexamined(left, is_wider), source)
    for gap in (gap for gap in gaps if gap.is_open is not False):
        seen, example = (gap.is_open, None) if gap.kind == "approvers" else witnesses.find(gap, is_wider)
        source = _source(gap, is_wider)
        if seen:
            summary = phrases.shown(gap, is_wider, example)
            yield Change(name, WIDER if is_wider else NARROWER, summary, source, example)
        else:
            yield Change(name, UNDECIDED, phrases.suspected(gap, is_wider), source)


def _unmet(better: Meaning, worse: Meaning) -> list[Demand]:
    """The demands of `worse`, less those that one demand of `better` is seen to meet."""
    refusing = _Demands(better, worse, better.refusing)
    asking = _Demands(better, worse, better.asking)
    lets_in_none = (
        better.callers is not None and worse.callers is not None and better.callers <= worse.callers
    )
    return [
        *(d for d in worse.refusing if not (refusing.meet(d) or (d.kind == "roles" and lets_in_none))),
        *(d for d in worse.asking if not asking.meet(d)),
    ]


class _Demands:
    """Those of `better` that refuse, or those that ask."""

    def __init__(self, better: Meaning, worse: Meaning, demands: list[Demand]) -> None:
        self._better, self._worse = better, worse
        self._by_id = {demand.name: demand for demand in demands if demand.rule}
        self._by_form: defaultdict[bytes, list[Demand]] = defaultdict(list)
        for demand in demands:
            self._by_form[fingerprint(demand.passes)].append(demand)

    def meet(self, demand: Demand) -> bool:
        """Whether one of them is the same, or is its other version and stops all that it stops."""
        if any(self._will_do(same, demand) for same in self._by_form[fingerprint(demand.passes)]):
            return True
        twin = self._by_id.get(demand.name) if demand.rule else None
        if twin is None or not self._will_do(twin, demand):
            return False
        passed = [ANY_CALL, *self._better.well_formed, twin.passes]
        return satisfiable(passed, [demand.passes], self._better.definitions) is False

    def _will_do(self, ours: Demand, demand: Demand) -> bool:
        return not demand.asks or _is_as_strict(self._better, ours, self._worse, demand)


def _gap(better: Meaning, worse: Meaning, demand: Demand) -> Gap:
    if not demand.asks:
        return Gap("refusal", better, worse, demand, better.admitted)
    admitted = [*better.admitted, *worse.admitted]
    gap = Gap("approval", better, worse, demand, admitted + [ask.passes for ask in better.asking])
    strict = [ask.passes for ask in better.asking if _is_as_strict(better, ask, worse, demand)]
    if len(strict) < len(better.asking) and gap.is_open is False:
        return Gap("approvers", better, worse, demand, admitted + strict)
    return gap


def _is_as_strict(one: Meaning, ask: Demand, other: Meaning, demand: Demand) -> bool:
    assert ask.rule and demand.rule
    if not ask.rule.approvers and not demand.rule.approvers:
        return True  # the tool's own approvers are compared as a setting
    return is_as_strict(approvers_of(one, ask.rule), approvers_of(other, demand.rule))


def _source(gap: Gap, is_wider: bool) -> Source:
    """The line to look at: in the new version, unless what it said is gone."""
    if gap.demand is None or gap.worse is None:
        return gap.better.tool.source
    new, old = (gap.better, gap.worse) if is_wider else (gap.worse, gap.better)
    if gap.demand.kind == "schema":
        return edit_source(old, new)
    if phrases.is_by_inclusion(gap):
        for role, source in new.policy.role_sources.items():
            if new.policy.roles[role] != old.policy.roles.get(role, {role}):
                return source
    if is_wider and gap.demand.rule:  # it may still stand, in shadow mode
        return next((r for r in gap.better.tool.rules if r.id == gap.demand.name), gap.demand).source
    return (gap.twin or gap.demand).source if is_wider else gap.demand.source
