"""A gap in plain words: who, which values, and what was edited."""

from bisect import bisect_left
from math import ceil, floor

from callgate.policy.model import Rule
from callgate.policy.paths import ValuePath
from callgate.policy.reads import clauses_of
from callgate.policy.schema import Shape
from callgate.policy.schema.keywords import BOUNDS
from callgate.review.diff.approvers import approvers_of, approvers_text
from callgate.review.diff.changes import Example
from callgate.review.diff.edits import json_text, rule_edit, schema_edits
from callgate.review.diff.gaps import Gap
from callgate.review.meaning import Meaning, at
from callgate.review.roles import inclusions, reads_roles
from callgate.review.wording import rule_text

_MOST_ROLES = 8
_MOST_DEMANDS = 24  # finding a range takes a dozen questions, each about all of them
_MAYBE = {True: "some calls may get further", False: "some calls may be stopped sooner"}
_COMPARISONS = ("gt", "gte", "lt", "lte")


def shown(gap: Gap, is_wider: bool, example: Example | None) -> str:
    if gap.kind == "approvers":
        assert gap.worse and gap.demand
        strict = approvers_text(approvers_of(gap.worse, gap.demand.rule))
        since = "no longer" if is_wider else "now"
        return f"some calls {since} need approval by {strict}: {_edit(gap, is_wider)}"
    amounts = _amounts(gap)
    call = f"call {gap.better.tool.name}{amounts}"
    if gap.kind == "approval":
        does = f"can now {call} without approval" if is_wider else f"now needs approval to {call}"
    else:
        does = f"can now {call}" if is_wider else f"can no longer {call}"
        if gap.demand and gap.demand.kind != "roles" and not amounts:
            does = f"can now {call} in {'more' if is_wider else 'fewer'} cases"
    return f"{_who(gap, example)} {does}: {_edit(gap, is_wider)}"


def suspected(gap: Gap, is_wider: bool) -> str:
    return f"{_MAYBE[is_wider]}: {_edit(gap, is_wider)}"


def unexamined(count: int, is_wider: bool) -> str:
    return f"{_MAYBE[is_wider]}: too much changed at once, and {count} of the edits went unexamined"


def _who(gap: Gap, example: Example | None) -> str:
    callers = gap.better.callers
    if callers is None:
        return "anyone" if gap.holds(at(["caller", "roles"], {"const": []})) else "a caller"
    if gap.demand and gap.demand.kind == "roles" and gap.worse and gap.worse.callers:
        callers -= gap.worse.callers
    roles = sorted(callers)
    if gap.worse and gap.worse.callers is not None and gap.kind == "approval":
        roles = [role for role in roles if role in gap.worse.callers]
    if len(roles) > _MOST_ROLES:
        return "a caller"
    if any(side and reads_roles(side.tool) for side in (gap.better, gap.worse)):
        seen = example and example.caller["roles"]
        roles = [r for r in roles if seen == [r] or gap.holds(at(["caller", "roles"], {"const": [r]}))]
    return " or ".join(roles) or "a caller with several roles"


def is_by_inclusion(gap: Gap) -> bool:
    """Whether the demand reads as it did, and changed because roles include others."""
    if not (gap.worse and gap.demand and gap.twin) or inclusions(gap.better.policy) == inclusions(
        gap.worse.policy
    ):
        return False
    if gap.demand.kind == "roles":
        return gap.better.tool.roles == gap.worse.tool.roles
    rule, twin = gap.demand.rule, gap.twin.rule
    return bool(
        rule and twin and rule_text(rule) == rule_text(twin) and not schema_edits(gap.better, gap.worse)
    )


def _edit(gap: Gap, is_wider: bool) -> str:
    demand, twin = gap.demand, gap.twin
    if demand is None or gap.worse is None:
        return "the tool is new" if is_wider else "the tool is removed"
    old, new = (gap.worse, gap.better) if is_wider else (gap.better, gap.worse)
    if is_by_inclusion(gap):
        return "what roles include has changed"
    if demand.kind == "roles":
        return f"roles were {json_text(sorted(old.tool.roles))}, and are {json_text(sorted(new.tool.roles))}"
    if demand.kind == "value" and not (twin and schema_edits(old, new)):
        return f"{demand.name} is {'no longer' if is_wider else 'now'} needed to keep count by"
    before, after = (next((r for r in side.tool.rules if r.id == demand.name), None) for side in (old, new))
    if demand.rule and (edit := rule_edit(before, after)):
        return f"rule {demand.name} {edit}"
    return schema_edits(old, new) or ("other rules changed" if demand.rule else "the schema changed")


def _amounts(gap: Gap) -> str:
    """If the edit moved the bounds of one number, the least and the most of it that the gap holds."""
    if not (gap.worse and gap.demand) or len(gap.passed) > _MOST_DEMANDS:
        return ""
    sides = gap.better, gap.worse
    if gap.demand.kind == "schema":
        moved = _schema_bounds(gap.better) ^ _schema_bounds(gap.worse)
    else:
        moved = _rule_bounds(gap.demand.rule) ^ _rule_bounds(gap.twin.rule if gap.twin else None)
    paths = {path for path, _, _ in moved}
    if len(paths) != 1 or (path := paths.pop()).is_list or path.root != "args":
        return ""
    bounds = {bound for side in sides for bound in _schema_bounds(side)}
    bounds |= {bound for side in sides for rule in side.tool.rules for bound in _rule_bounds(rule)}
    bounds |= {(limit.sum, "", limit.max) for side in sides for limit in side.tool.limits if limit.sum}
    cuts = sorted({number for where, _, number in bounds if where == path})

    def holds(**bound: float) -> bool:
        return gap.may_hold(at(path.steps, {"type": "number", **bound}))

    # Between two cuts no demand changes its answer, so the ends of the range lie at cuts.
    first = bisect_left(cuts, True, key=lambda cut: holds(maximum=cut))
    last = bisect_left(cuts, True, key=lambda cut: not holds(minimum=cut)) - 1
    low = _end(cuts, first, -1, first < len(cuts) and not holds(exclusiveMaximum=cuts[first]))
    high = _end(cuts, last, 1, last >= 0 and not holds(exclusiveMinimum=cuts[last]))
    shape = Shape.of(gap.better.tool.schema).at(path.steps[1:])
    words = _range_text(low, high, is_whole=bool(shape and "integer" in shape.types))
    return f" with {path} {words}" if words and holds() else ""


def _end(cuts: list[float], index: int, outward: int, stops_there: bool) -> tuple[float, bool] | None:
    """A cut, and whether the range includes it."""
    if stops_there:
        return cuts[index], True
    return (cuts[index + outward], False) if 0 <= index + outward < len(cuts) else None


def _range_text(low: tuple[float, bool] | None, high: tuple[float, bool] | None, is_whole: bool) -> str:
    if is_whole:
        low = low and (ceil(low[0]) if low[1] else floor(low[0]) + 1, True)
        high = high and (floor(high[0]) if high[1] else ceil(high[0]) - 1, True)
    if low and high and low[1] and high[1]:
        return f"of {low[0]}" if low == high else f"from {low[0]} to {high[0]}"
    ends = [
        low and f"{'from' if low[1] else 'over'} {low[0]}",
        high and f"{'up to' if high[1] else 'under'} {high[0]}",
    ]
    return " and ".join(filter(None, ends))


def _rule_bounds(rule: Rule | None) -> set[tuple[ValuePath, str, float]]:
    found = clauses_of(rule) if rule else []
    return {(c.path, c.test.name, c.test.operand) for c in found if c.test.name in _COMPARISONS}


def _schema_bounds(meaning: Meaning) -> set[tuple[ValuePath, str, float]]:
    properties = meaning.tool.schema.get("properties", {})
    return {
        (ValuePath(("args", name)), key, schema[key])
        for name, schema in properties.items()
        for key in BOUNDS
        if isinstance(schema, dict) and key in schema
    }
